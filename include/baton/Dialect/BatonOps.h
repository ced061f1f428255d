// The baton dialect's types and ops.

#ifndef BATON_DIALECT_BATONOPS_H
#define BATON_DIALECT_BATONOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::baton {

/// The tanh form of GELU is x / 2 * (1 + tanh(linear * x + cubic * x^3)).
constexpr double kGeluLinear = 0.7978845608028654;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;
/// The order of a stage's cuts, transfers and waits.
struct ScheduleResource : SideEffects::Resource::Base<ScheduleResource> {
  StringRef getName() final { return "baton.schedule"; }
};
} // namespace mlir::baton

#include "baton/Dialect/BatonDialect.h.inc"
#include "baton/Dialect/BatonEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "baton/Dialect/BatonAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "baton/Dialect/BatonTypes.h.inc"

#define GET_OP_CLASSES
#include "baton/Dialect/BatonOps.h.inc"

#define GET_OP_CLASSES
#include "baton/Dialect/InternalOps.h.inc"

#endif // BATON_DIALECT_BATONOPS_H
