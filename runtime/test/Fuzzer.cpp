// Gives libFuzzer's bytes to each of the runtime's parsers. All that they may
// throw is an Error.

#include "common/Error.h"
#include "common/Manifest.h"
#include "common/Simulation.h"
#include "io/Npy.h"
#include "io/Safetensors.h"

#include <fstream>
#include <sys/mman.h>

using namespace baton;

static void attempt(auto parse) {
  try {
    parse();
  } catch (const Error &) {
    return;
  }
}

static void playWorkload(std::string_view text) {
  if (std::optional<Workload> workload = Workload::parse(text))
    drawTimeline(predict(*workload, {4, 3, 2, 2}, Profile()).spans, "");
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const std::string kPath =
      concat("/proc/self/fd/", memfd_create("input", 0));
  std::string_view bytes(data, size);
  std::ofstream(kPath, std::ios::binary) << bytes;
  attempt([&] {
    Tensor tensor = readNpy(kPath);
    for (const char *element : {"f32", "i32"})
      attempt([&] {
        conform(tensor, {*ElementType::parse(element), tensor.type.shape}, "");
      });
  });
  attempt([&] { Checkpoint(kPath).get("w", {{}, {kDynamic, kDynamic}}); });
  attempt([&] { playWorkload(Manifest::read(kPath).workload); });
  playWorkload(bytes);
  std::string error;
  readProfile(kPath, error);
  return 0;
}
