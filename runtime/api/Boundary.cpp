// What every function of the C interface needs.

#include "api/Boundary.h"
#include "hal/Plugins.h"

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

void baton::copyOptions(void *known, size_t knownBytes, const void *options,
                        size_t given) {
  std::string_view bytes(static_cast<const char *>(options),
                         options ? given : 0);
  require(bytes.find_first_not_of('\0', knownBytes) == std::string_view::npos,
          "the options set a member that this runtime does not have; update "
          "the runtime");
  bytes.copy(static_cast<char *>(known), knownBytes);
}

Clock::duration baton::toTimeout(double seconds) {
  require(seconds >= 0 && seconds <= 1e9, "a timeout is from 0 to 1e9 seconds");
  return std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(seconds == 0 ? 300 : seconds));
}

Runs baton::findRuns(const BatonView *tensor) {
  require(tensor && tensor->elementBytes > 0 && tensor->rank <= kMaxRank &&
              (tensor->sizes || tensor->rank == 0),
          "a tensor needs the size of an element, and up to 64 sizes");
  Runs runs;
  runs.data = static_cast<std::byte *>(tensor->data);
  runs.bytes = TensorType{{ElementType::Kind::Unsigned, tensor->elementBytes},
                          Shape(tensor->sizes, tensor->sizes + tensor->rank)}
                   .getBytes();
  require(runs.data || runs.bytes == 0,
          "a tensor that is not empty needs data");
  runs.runBytes =
      tensor->strides && runs.bytes > 0 ? tensor->elementBytes : runs.bytes;
  for (size_t dim = tensor->strides && runs.bytes > 0 ? tensor->rank : 0;
       dim-- > 0;) {
    ptrdiff_t stride =
        tensor->strides[dim] * static_cast<ptrdiff_t>(tensor->elementBytes);
    if (runs.outer.empty() && stride == static_cast<ptrdiff_t>(runs.runBytes))
      runs.runBytes *= tensor->sizes[dim];
    else if (tensor->sizes[dim] > 1)
      runs.outer.emplace(runs.outer.begin(), tensor->sizes[dim], stride);
  }
  return runs;
}

std::filesystem::path baton::findPluginDirectory() {
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(&getOutOfMemory), &self);
  return std::filesystem::absolute(self.dli_fname).parent_path();
}

void *baton::loadEntry(std::string_view plugin, const char *symbol) {
  return loadPlugin(findPluginDirectory() / concat("libbaton-", plugin, ".so"),
                    symbol, concat("the ", plugin, " plugin"),
                    "install its library, and build Baton's runtime again");
}
