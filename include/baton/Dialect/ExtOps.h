// The tensor ops that models need and upstream MLIR lacks.

#ifndef BATON_DIALECT_EXTOPS_H
#define BATON_DIALECT_EXTOPS_H

#include "baton/Dialect/AxisInterface.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "baton/Dialect/ExtDialect.h.inc"

namespace mlir::baton::ext {
class YieldOp;
/// The positions that one page of `paged_attention` holds.
constexpr int64_t kPageSlots = 16;
} // namespace mlir::baton::ext

#define GET_OP_CLASSES
#include "baton/Dialect/ExtOps.h.inc"

#endif // BATON_DIALECT_EXTOPS_H
