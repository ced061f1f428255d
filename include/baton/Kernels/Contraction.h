// Recognises the linalg ops that are matrix products in some layout.

#ifndef BATON_KERNELS_CONTRACTION_H
#define BATON_KERNELS_CONTRACTION_H

#include "baton/Dialect/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::baton {

using LoopGroup = SmallVector<unsigned, 4>;

/// out[batch, m, n] += f(lhs[batch, m, k]) * g(rhs[batch, k, n]), where each of
/// the four is a group of loops. Loops of size 1 are in none.
struct Contraction {
  struct Factor {
    /// The tensor from before any transposes and broadcasts.
    Value source;
    /// From the loops to `source`. For a convolution it slides a window.
    AffineMap map;
    /// The body's argument for an element, its ops for f or g, and their value.
    BlockArgument element;
    SmallVector<Operation *> ops;
    Value value;

    bool isOnlyWidened() const;
  };

  static std::optional<Contraction> match(linalg::GenericOp op);
  /// Finds only the factors, as the op reads them, and leaves the groups empty.
  static std::optional<Contraction> matchBody(linalg::GenericOp op);

  Factor lhs;
  Factor rhs;
  AffineMap outMap;
  LoopGroup batch;
  LoopGroup m;
  LoopGroup n;
  LoopGroup k;
};

/// Tensor cores want rows of whole 16 bytes, which so many factors fill.
constexpr int64_t kAlignedRow = 8;

/// Whether a GPU's product has long rows of results that are not aligned so,
/// as a vocabulary of 50,257 makes them. `baton-split-products` mends that.
bool hasSkewedRows(GemmOp gemm);

/// Contractions are matched on generic ops. Fills keep their name.
void generalizeNamedOps(Operation *root);

} // namespace mlir::baton

#endif // BATON_KERNELS_CONTRACTION_H
