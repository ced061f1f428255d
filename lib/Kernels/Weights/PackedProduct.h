// Chooses the instructions, and so the packing, of a CPU's product with a
// weight.

#ifndef BATON_LIB_KERNELS_WEIGHTS_PACKEDPRODUCT_H
#define BATON_LIB_KERNELS_WEIGHTS_PACKEDPRODUCT_H

#include "Weights/Panels.h"
#include "baton/Analysis/HostTarget.h"

namespace mlir::baton {

class PackedProduct {
public:
  /// `narrowLhs` is the narrowest type that holds the elements of lhs.
  PackedProduct(const HostTarget &target, WeightMatrix &weights, Type sumType,
                Type narrowLhs);

  Type getLhsType() const { return lhsType; }
  /// Whether lhs may be read as windows, in runs of this length.
  bool admitsRuns(int64_t run) const;
  /// A `run` that is not a whole number of pairs rules those out.
  Panels pack(TensorBuilder &b, int64_t run = 0);

private:
  WeightMatrix &weights;
  Type lhsType;
  bool inPairs;
  bool inAmxTiles = false;
  int64_t width;
};

GemmOp multiplyByPanels(TensorBuilder &b, Value lhs, const Panels &panels,
                        Value out, WindowsAttr windows = {}, Value routes = {});

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_WEIGHTS_PACKEDPRODUCT_H
