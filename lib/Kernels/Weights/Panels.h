// Packs a weight into the panels that a GEMM reads.

#ifndef BATON_LIB_KERNELS_WEIGHTS_PANELS_H
#define BATON_LIB_KERNELS_WEIGHTS_PANELS_H

#include "Weights/ScaledLevels.h"
#include "baton/Kernels/Decoding.h"

namespace mlir::baton {

/// The batch, the depth and the columns.
using MatrixSizes = std::array<int64_t, 3>;

struct Panels : PackedWeight {
  MatrixSizes sizes;
  /// The depth is padded to a multiple of this.
  int64_t depthUnit = 1;
};

/// A batch of matrices that is computed from weights alone.
class WeightMatrix {
public:
  /// `trace` gives the element at the counters of the three loops.
  WeightMatrix(Location loc, MatrixSizes sizes,
               function_ref<Value(Element &)> trace);
  /// The last two of `tensor`'s dimensions are the columns and the depth.
  explicit WeightMatrix(Value tensor);

  MatrixSizes getSizes() const { return sizes; }
  bool hasScales() const { return scaled.has_value(); }
  /// The narrowest type that holds the weights. Integers get 8, 16 or 32 bits.
  Type getLevelType();

  /// Packs in one pass from the layout that the weight has in its file, so that
  /// loading never holds a third copy. The padding repeats the last column.
  /// Weights without scales go two to a word if `inPairs`.
  Panels pack(TensorBuilder &b, int64_t width, bool inPairs,
              int64_t depthUnit = 1);

private:
  bool isDepthContiguous(Value root);
  Value buildWord(TensorBuilder &b, const Panels &panels, Value level,
                  ValueRange place);
  Value buildGroups(TensorBuilder &b, int64_t depth);
  Value buildPanels(TensorBuilder &b, int64_t rows, int64_t width, Value root,
                    Type type, function_ref<Value(ValueRange)> compute);

  MatrixSizes sizes;
  Element element;
  Value weight;
  std::optional<ScaledLevels> scaled;
};

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_WEIGHTS_PANELS_H
