// Ops of other compilers' dialects, which Baton schedules but does not compile.

#ifndef BATON_DIALECT_FOREIGN_H
#define BATON_DIALECT_FOREIGN_H

#include "baton/Dialect/AxisInterface.h"

namespace mlir::baton {

bool isForeign(Operation *op);
/// Whether a foreign op is `op` or holds it.
bool isWithinForeign(Operation *op);

/// From the op's interface, or from a foreign op's attributes.
std::optional<AxisRule> findAxisRule(Operation *op, SizeFacts &facts);
std::optional<AxisRule> findAxisRule(Operation *op);

/// Checks that a foreign op's rule, if it has one, fits its types.
LogicalResult verifyAxisRule(Operation *op);

/// A foreign op promises this by having a rule.
bool actsOnlyThroughResults(Operation *op);

/// Upstream keeps a dead op that it does not know, and all that feeds it.
void eraseDeadForeignOps(Operation *root);

} // namespace mlir::baton

#endif // BATON_DIALECT_FOREIGN_H
