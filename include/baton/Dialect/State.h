// Finds the mutable globals of a program that has been imported.

#ifndef BATON_DIALECT_STATE_H
#define BATON_DIALECT_STATE_H

#include "baton/Dialect/ExtOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"

namespace mlir::baton {

/// A global whose value passes from one run to the next.
struct State {
  ml_program::GlobalOp global;
  ml_program::GlobalLoadOp load;
  ml_program::GlobalStoreOp store;
};

/// Those that are loaded and stored within `root`, in the order of the stores.
SmallVector<State> findState(Operation *root);

/// Null unless the op takes its pages from a global and puts them straight
/// back.
ml_program::GlobalStoreOp findStoreOfPages(ext::PagedAttentionOp op);

/// Whether `op` needs a stage's micro-batches to reach it in their order.
bool needsMicrobatchOrder(Operation *op);

} // namespace mlir::baton

#endif // BATON_DIALECT_STATE_H
