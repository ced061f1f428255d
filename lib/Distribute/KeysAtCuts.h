// What offloads and reloads mean for the cuts between stages.

#ifndef BATON_LIB_DISTRIBUTE_KEYSATCUTS_H
#define BATON_LIB_DISTRIBUTE_KEYSATCUTS_H

#include "mlir/IR/Operation.h"

namespace mlir::baton {

/// The positions among `ops` of each reload and of the earliest offload that it
/// may see. No cut can lie between them.
SmallVector<std::pair<size_t, size_t>> findKeySpans(ArrayRef<Operation *> ops);

/// Keeps a stage from capturing a key that a later one certainly offloads
/// again, so that the latest wins however the program is cut. Stage s holds the
/// ops from bounds[s] up to bounds[s + 1].
void hideSupersededKeys(ArrayRef<Operation *> ops, ArrayRef<size_t> bounds);

} // namespace mlir::baton

#endif // BATON_LIB_DISTRIBUTE_KEYSATCUTS_H
