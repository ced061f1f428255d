// The ways in which baton-fit-libraries rewrites ops.

#ifndef BATON_LIB_KERNELS_LIBRARIES_LIBRARIES_H
#define BATON_LIB_KERNELS_LIBRARIES_LIBRARIES_H

#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// Moves into `gemm` the first steps of the op that reads it, as far as the
/// library can take them. Leaves `gemm` without readers if it does.
void takeFinish(GemmOp gemm);

/// Joins the neighbouring products in `block` that multiply one lhs by weights.
void joinSiblings(Block &block);

/// Gives `op` a `library` attribute, and a bias for its mask, if it can.
void restateAttention(TiledAttentionOp op);

/// Whether `result` is the tanh form of GELU of `x`, roundings aside.
bool isGelu(Value result, Value x);

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_LIBRARIES_LIBRARIES_H
