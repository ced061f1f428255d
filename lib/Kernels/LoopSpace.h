// Follows an element of a tensor back through views, as indices of some loops.

#ifndef BATON_LIB_KERNELS_LOOPSPACE_H
#define BATON_LIB_KERNELS_LOOPSPACE_H

#include "baton/Dialect/TensorBuilder.h"

namespace mlir::baton {

using Access = TensorBuilder::Access;
using Indices = SmallVector<AffineExpr>;

bool dependsOn(ArrayRef<AffineExpr> indices, unsigned loop);

/// A cast counts as one.
bool isReshape(Operation *op);

/// The index of `access`'s last dimension that is longer than 1, or null.
AffineExpr getInnermostIndex(const Access &access);

/// Loops from 0 to sizes that may be `?`.
class LoopSpace {
public:
  LoopSpace(MLIRContext *context, ArrayRef<int64_t> sizes)
      : context(context), sizes(sizes) {}

  ArrayRef<int64_t> getSizes() const { return sizes; }
  /// A loop of size 1 has the counter 0.
  AffineExpr getCounter(unsigned loop) const;
  /// Those of the first `count` loops.
  Indices getCounters(size_t count) const;
  AffineMap getMap(ArrayRef<AffineExpr> indices) const {
    return AffineMap::get(sizes.size(), 0, indices, context);
  }

  /// Removes the divisions that the sizes make needless.
  AffineExpr simplify(AffineExpr index) const;
  /// `indices` are those of other loops, which have these `counters`.
  Indices compose(ArrayRef<AffineExpr> indices,
                  ArrayRef<AffineExpr> counters) const;
  bool isSurelyBelow(AffineExpr index, int64_t size) const;

  /// Between the indices into a row-major `shape` and one position. Both fail
  /// if a size is `?` that is not the outermost.
  std::optional<AffineExpr> join(ArrayRef<AffineExpr> indices,
                                 ArrayRef<int64_t> shape) const;
  std::optional<Indices> split(AffineExpr position,
                               ArrayRef<int64_t> shape) const;

  /// The counters of `result`'s op at which it writes these `indices`. Those of
  /// its reduction loops are null. Fails unless the op's reads are surely
  /// inside its operands, so that a copy of them needs no check, and an element
  /// does not depend on those before it.
  std::optional<Indices> findCounters(OpResult result,
                                      ArrayRef<AffineExpr> indices) const;

  /// Each of these moves `access` on to the source of its tensor, and returns
  /// whether it could. A reshape may also be a cast.
  bool skipReshape(Access &access) const;
  bool skipSlice(Access &access) const;
  bool skipRearrangement(Access &access) const;

private:
  /// The least and the most that `index` can be.
  std::pair<double, double> bound(AffineExpr index) const;
  AffineExpr divide(AffineExpr index, int64_t divisor,
                    AffineExprKind kind) const;

  MLIRContext *context;
  SmallVector<int64_t> sizes;
};

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_LOOPSPACE_H
