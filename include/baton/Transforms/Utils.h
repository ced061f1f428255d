// Steps that several passes share.

#ifndef BATON_TRANSFORMS_UTILS_H
#define BATON_TRANSFORMS_UTILS_H

#include "baton/Analysis/SymbolicSizes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::baton {

/// Inlines every call but those to functions that `keep` accepts, and erases
/// the private functions that are left unused. Recursion is an error.
LogicalResult inlineCalls(ModuleOp module,
                          function_ref<bool(func::FuncOp)> keep = nullptr);

/// `op`'s operands, and the values from outside that its regions use.
SetVector<Value> getOperandsAndCaptures(Operation *op);

/// Whether the ops that compute the scalar `value` could all run before
/// `point`, which dominates its use.
bool canComputeBefore(Value value, Operation *point);
/// Moves those ops there.
void computeBefore(Value value, Operation *point);

/// Erases the arguments of `function` that nothing uses.
void eraseUnusedArguments(func::FuncOp function);

/// A pipeline that brings any program to the form with one function per stage,
/// for the passes that need that form.
OpPassManager buildStagingPipeline();
bool isStaged(ModuleOp module);

/// The two halves of `baton-import`. Only the first reads weights' values.
void addWeightExtraction(OpPassManager &pm, StringRef entry, unsigned width);
void addNormalization(OpPassManager &pm);

/// Reads INPUT:DIMENSION. Emits an error if the program has no such size.
FailureOr<InputDim> findBatch(ModuleOp module, StringRef option);

/// Adds the canonicalizer and CSE.
void addCleanup(OpPassManager &pm);

/// How to export instead, if `text` has ops of a front end's own dialect.
StringRef getExportAdvice(StringRef text);

} // namespace mlir::baton

#endif // BATON_TRANSFORMS_UTILS_H
