// The three ways in which baton-group-kernels joins ops.

#ifndef BATON_LIB_KERNELS_GROUPS_H
#define BATON_LIB_KERNELS_GROUPS_H

#include "baton/Dialect/BatonOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::baton {

// They leave the ops that they replace without uses.

/// Makes the elementwise op that alone reads `gemm` its epilogue, if there is
/// one.
void takeEpilogue(GemmOp gemm);

/// Makes the elementwise op that only `gemm` reads its prologue, likewise.
void takePrologue(GemmOp gemm);

/// Moves the reductions along its rows that only `op` needs into `op`.
void takeRowReductions(linalg::GenericOp op);

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_GROUPS_H
