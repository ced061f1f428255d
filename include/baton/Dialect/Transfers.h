// What the dialect's asynchronous ops have in common.

#ifndef BATON_DIALECT_TRANSFERS_H
#define BATON_DIALECT_TRANSFERS_H

#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// Any of the collectives, on tensors or on buffers. Each rank's operand is cut
/// along `split`, if there is one; then the ranks' parts are reduced, or else
/// joined along `concat`.
struct Collective {
  static std::optional<Collective> of(Operation *op);

  StringRef getName() const;
  bool changes(int64_t dim) const { return split == dim || concat == dim; }

  std::optional<Reduction> reduction;
  std::optional<int64_t> split;
  std::optional<int64_t> concat;
  /// With these, `split` and `concat` give only the room for what arrives.
  Value counts{};
};

/// A send or a receive.
bool isMessage(Operation *op);
/// Either of those, or a collective.
bool isPost(Operation *op);
/// A send, a collective or an offload, on buffers.
bool readsMessageBuffers(Operation *op);
/// Whether another micro-batch may run at `op`.
bool isTurn(Operation *op);
/// Whether two ops of one block have no transfer, wait or turn between them, so
/// that their work can be joined without changing what hides what.
bool isInOneStep(Operation *first, Operation *last);
/// Whether `op` or any op in it passes the `test`.
bool containsAny(Operation *op, function_ref<bool(Operation *)> test);

} // namespace mlir::baton

#endif // BATON_DIALECT_TRANSFERS_H
