// The axis rules of upstream's ops and of the baton dialect's.

#ifndef BATON_ANALYSIS_AXISRULES_H
#define BATON_ANALYSIS_AXISRULES_H

#include "baton/Dialect/AxisInterface.h"

namespace mlir::baton {

constexpr StringLiteral kPicksRows = "it picks out some of the rows";
constexpr StringLiteral kReadsOtherRows =
    "it reads rows other than the one that it writes";
constexpr StringLiteral kIndexesByMore =
    "it indexes an operand by more than the row itself";

/// A pass that follows axes does this when it declares its dialects. The first
/// factors of a linalg op are its loops.
void registerAxisRules(DialectRegistry &registry);

} // namespace mlir::baton

#endif // BATON_ANALYSIS_AXISRULES_H
