// Builds the ops that give one rank its parts of tensors.

#ifndef BATON_LIB_DISTRIBUTE_SHARD_PARTBUILDER_H
#define BATON_LIB_DISTRIBUTE_SHARD_PARTBUILDER_H

#include "Reach.h"
#include "baton/Dialect/TensorBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::baton::shard {

/// The rank's place in its stage. Only the body of a linalg op may ask, since
/// on a GPU the host does not have it.
Value readRankIndex(TensorBuilder &b, func::FuncOp function);

class PartBuilder {
public:
  PartBuilder(func::FuncOp entry, SymbolicSizes &sizes)
      : entry(entry), sizes(sizes) {}

  /// It stands right after the whole `value`. The `reach` has that wish.
  Value build(Value value, const Part &part, const Reach &reach);
  /// A copy of a part whose padding is zeros.
  Value clearPadding(TensorBuilder &b, Value local, const Part &part);
  /// Where this rank's elements start within the used ones. It reads the rank's
  /// index.
  Value getStart(TensorBuilder &b, const Part &part);

  /// Before `whole` is made from its parts, which must then not be cut from it.
  void forget(Value whole) { known.erase(whole); }

private:
  Value materialize(TensorBuilder &b, const Polynomial &size) {
    return sizes.materialize(b, b.getLoc(), size);
  }
  Value findWholeIndex(TensorBuilder &b, Value local, const Part &part);
  Value takeFromWeight(Value weight, const Part &part);
  Value cut(Value whole, const Part &part);
  void divideBody(linalg::LinalgOp op, const Part &loop,
                  const Division &division, const IRMapping &copies,
                  const Reach &reach);
  Value make(OpResult result, const Part &part, const Division &division,
             const Reach &reach);

  func::FuncOp entry;
  SymbolicSizes &sizes;
  DenseMap<Value, SmallVector<std::pair<Part, Value>, 0>> known;
};

} // namespace mlir::baton::shard

#endif // BATON_LIB_DISTRIBUTE_SHARD_PARTBUILDER_H
