// Steps that several passes share.

#ifndef BATON_DIALECT_UTILS_H
#define BATON_DIALECT_UTILS_H

#include "baton/Dialect/Program.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::baton {

/// `op`'s operands, and the values from outside that its regions use.
SetVector<Value> getOperandsAndCaptures(Operation *op);

/// The one op that uses `tensor` for more than its sizes, or null.
Operation *getOnlyReader(Value tensor);

/// Whether the ops that compute the scalar `value` could all run before
/// `point`, which dominates its use.
bool canComputeBefore(Value value, Operation *point);
/// Moves those ops there.
void computeBefore(Value value, Operation *point);

/// Computes `index` from loop counters, which are never negative. Where it can,
/// it divides without signs, which is faster and shows the result's range.
Value buildIndex(OpBuilder &builder, Location loc, AffineExpr index,
                 ValueRange counters);
SmallVector<Value> buildIndices(OpBuilder &builder, Location loc,
                                ArrayRef<AffineExpr> indices,
                                ValueRange counters);

/// Whether a sum into `init` has nothing to add to.
bool startsFromZero(Value init);

/// Erases the arguments of `function` that nothing uses.
void eraseUnusedArguments(func::FuncOp function);

/// Adds the canonicalizer and CSE.
void addCleanup(OpPassManager &pm);

/// The argument that `baton-shard` adds for a rank's place in its stage, or
/// null.
Value findRankIndex(func::FuncOp function);

} // namespace mlir::baton

#endif // BATON_DIALECT_UTILS_H
