// The kinds of device that code is generated for.

#ifndef BATON_ANALYSIS_DEVICE_H
#define BATON_ANALYSIS_DEVICE_H

#include "llvm/Support/CommandLine.h"

namespace mlir::baton {

enum class Device : uint8_t { Host, Cuda };

/// The spellings of a `device` option.
inline llvm::cl::ValuesClass getDeviceNames() {
  return llvm::cl::values(clEnumValN(Device::Host, "host", "CPUs"),
                          clEnumValN(Device::Cuda, "cuda", "NVIDIA GPUs"));
}

} // namespace mlir::baton

#endif // BATON_ANALYSIS_DEVICE_H
