// What later phases need to know of stages and the batch.

#ifndef BATON_DISTRIBUTE_STAGING_H
#define BATON_DISTRIBUTE_STAGING_H

#include "baton/Analysis/SymbolicSizes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::baton {

/// A pipeline that brings any program to the form with one function per stage,
/// for the passes that need that form.
OpPassManager buildStagingPipeline();
bool isStaged(ModuleOp module);
/// Whether it has a collective or a shard, and so the types of one rank. A
/// weight's `baton.shard` shows that only if it `countsWeights`.
bool isSplitOverRanks(ModuleOp module, bool countsWeights = true);

/// Reads INPUT:DIMENSION. Emits an error if the program has no such size.
FailureOr<InputDim> findBatch(ModuleOp module, StringRef option);

} // namespace mlir::baton

#endif // BATON_DISTRIBUTE_STAGING_H
