// What every function of the C interface needs.

#include "api/Boundary.h"
#include "core/Plugins.h"

#include <dlfcn.h>

using namespace baton;

struct BatonErrorData {
  std::string message;
};

/// For when there is no memory left for another.
static BatonErrorData &getOutOfMemory() {
  static BatonErrorData error{"out of memory"};
  return error;
}

BatonError batonErrorCreate(const char *message) {
  try {
    return new BatonErrorData{message ? message : ""};
  } catch (const std::bad_alloc &) {
    return &getOutOfMemory();
  }
}

const char *batonErrorGetMessage(BatonError error) {
  return error ? error->message.c_str() : "";
}

void batonErrorDestroy(BatonError error) {
  if (error != &getOutOfMemory())
    delete error;
}

Clock::duration baton::toTimeout(double seconds) {
  require(seconds >= 0 && seconds <= 1e9, "a timeout is from 0 to 1e9 seconds");
  return std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(seconds == 0 ? 300 : seconds));
}

void *baton::loadEntry(std::string_view plugin, const char *symbol) {
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(&getOutOfMemory), &self);
  return loadPlugin(std::filesystem::path(self.dli_fname)
                        .replace_filename(concat("libbaton-", plugin, ".so")),
                    symbol, concat("the ", plugin, " plugin"),
                    "install its library, and build Baton's runtime again");
}
