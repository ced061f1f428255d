// The device memory that a bufferized stage needs beside its weights.

#ifndef BATON_LIB_MEMORY_FOOTPRINT_H
#define BATON_LIB_MEMORY_FOOTPRINT_H

#include "BufferSizes.h"
#include "baton/Analysis/Device.h"

namespace mlir::baton {

struct Activations {
  /// The host's inputs and outputs.
  int64_t whole = 0;
  /// What the micro-batches take.
  int64_t working = 0;
};

/// The most that the runtime takes for the stage's inputs, outputs, arenas and
/// transfers, with every micro-batch that can be in flight.
Activations measureActivations(func::FuncOp stage, Device device,
                               BufferSizes &sizes);

/// The same for one call of a prepare function, without its arguments and its
/// result.
int64_t measureScratch(func::FuncOp prepare, BufferSizes &sizes);

} // namespace mlir::baton

#endif // BATON_LIB_MEMORY_FOOTPRINT_H
