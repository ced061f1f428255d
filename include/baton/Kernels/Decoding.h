// Turns the words of a packed weight back into weights.

#ifndef BATON_KERNELS_DECODING_H
#define BATON_KERNELS_DECODING_H

#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/TensorBuilder.h"

namespace mlir::baton {

/// The tensors or buffers that a GEMM reads a packed weight from.
struct PackedWeight {
  static PackedWeight of(GemmOp op);

  /// A weight of floats, in f32 or in its own type.
  Value read(TensorBuilder &b, Value batch, Value step, Value column) const;
  SmallVector<Value> getExtras() const;

  Value words = {};
  /// These four may be null.
  EncodingAttr encoding = {};
  Value scales = {};
  Value offsets = {};
  Value groups = {};
};

/// What the levels of a group share, in f32. Each value, here and below, is a
/// scalar or a vector.
struct Scaling {
  /// `storedOffset` is null if the encoding has none.
  Scaling(ImplicitLocOpBuilder &b, EncodingAttr encoding, Value storedScale,
          Value storedOffset);

  /// The weight for a level.
  Value apply(ImplicitLocOpBuilder &b, Value level) const;

  Value scale;
  /// It includes the encoding's zero, and is null if it is always 0.
  Value offset;
  Type rounded;
};

/// The level at `position` in a word, as an f32.
Value decodeLevel(ImplicitLocOpBuilder &b, EncodingAttr encoding, Value word,
                  int64_t position);

/// A constant that has the type of `other`.
Value buildConstantLike(ImplicitLocOpBuilder &b, Value other, double value);

} // namespace mlir::baton

#endif // BATON_KERNELS_DECODING_H
