// Refuses the ops and types that Baton cannot compile.

#include "CheckSupported.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Keys.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Dialect/Utils.h"
#include "baton/Import/Import.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::baton;

constexpr int kMaxElementsLog2 = 40;

static bool isSupportedScalar(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    return isa<Float32Type, Float64Type>(complex.getElementType());
  return isa<IndexType, Float8E4M3FNType, Float8E5M2Type, Float16Type,
             BFloat16Type, Float32Type, Float64Type>(type) ||
         (type.isInteger() && type.getIntOrFloatBitWidth() > 0 &&
          type.getIntOrFloatBitWidth() <= 64);
}

static LogicalResult checkType(Type type, Location loc) {
  if (auto ticket = dyn_cast<TicketType>(type))
    return ticket.getPayload() ? checkType(ticket.getPayload(), loc)
                               : success();
  if (isSupportedScalar(type) || type.getDialect().getNamespace() == "tosa")
    return success();
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() ||
      !isSupportedScalar(tensor.getElementType()))
    return emitError(loc) << "values must be scalars or dense ranked tensors "
                             "of f8E4M3FN, f8E5M2, f16, bf16, "
                             "f32, f64, complex<f32>, complex<f64> or integers "
                             "of up to 64 bits, but this has type "
                          << type;
  double elements = 1;
  for (int64_t size : tensor.getShape())
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  if (elements > std::ldexp(1.0, kMaxElementsLog2))
    return emitError(loc) << "a tensor may have at most 2^" << kMaxElementsLog2
                          << " elements, but this has type " << type;
  return success();
}

static bool isSupportedOp(Operation *op, ImportPhase phase) {
  if (!op->isRegistered() ||
      isa<func::CallIndirectOp, func::ConstantOp,
          linalg::WinogradFilterTransformOp, linalg::WinogradInputTransformOp,
          linalg::WinogradOutputTransformOp>(op))
    return false;
  StringRef dialect = op->getName().getDialectNamespace();
  if (dialect == "tosa" || dialect == "complex")
    return phase == ImportPhase::AsWritten;
  // Upstream's lowering of TOSA makes these.
  if (dialect == "index")
    return phase == ImportPhase::Normalized;
  if (dialect == "baton")
    return !op->getName().stripDialect().starts_with("internal.") ||
           (isa<ExternalOp>(op) && phase == ImportPhase::Normalized);
  if (dialect == "ml_program")
    return op->getName().stripDialect().starts_with("global") &&
           !op->getName().stripDialect().ends_with("graph");
  return isa<cf::AssertOp>(op) ||
         llvm::is_contained({"affine", "arith", "baton_ext", "func", "linalg",
                             "math", "scf", "tensor", "ub"},
                            dialect);
}

StringRef baton::getExportAdvice(StringRef text) {
  if (text.contains("torch.aten") || text.contains("!torch."))
    return "this is the torch dialect; export with "
           "output_type=\"linalg-on-tensors\"";
  if (text.contains("stablehlo."))
    return "this is StableHLO; lower it with stablehlo-legalize-to-linalg";
  return "";
}

static LogicalResult refuse(Operation *op) {
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "'" << op->getName() << "' is not supported";
  StringRef advice = getExportAdvice(op->getName().getStringRef());
  if (!advice.empty()) {
    error.attachNote() << advice;
    return error;
  }
  error.attachNote()
      << "Baton compiles func, linalg, tensor, arith, math, complex, "
         "affine, scf, cf.assert, ml_program globals and "
         "tosa; export or lower the model to linalg on tensors"
      << (isForeign(op)
              ? ", or compile this op yourself after baton-outline-segments"
              : "");
  return error;
}

LogicalResult baton::refuseForeignOps(ModuleOp module) {
  return failure(module
                     .walk<WalkOrder::PreOrder>([](Operation *op) {
                       return WalkResult(isForeign(op) ? refuse(op)
                                                       : success());
                     })
                     .wasInterrupted());
}

/// Baton does not look into its regions, so they must keep to themselves.
static LogicalResult checkForeignOp(Operation *op) {
  auto fail = [&] {
    return emitError(op->getLoc()) << "'" << op->getName() << "' ";
  };
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  for (Type type : types) {
    Type element = getElementTypeOrSelf(type);
    if (isa<ComplexType>(element) ||
        (element.isInteger() && !element.isSignlessInteger()))
      return fail() << "uses a " << type
                    << ", but Baton takes the signs out of integers and splits "
                       "complex numbers; use signless integers or real floats";
    if (isa<TicketType>(type))
      return fail() << "uses a ticket; wait for it first";
    // Such a value is made and used within one stage.
    bool isOwn =
        isa<OpaqueType>(type) || !isa<BuiltinDialect>(type.getDialect());
    if (!isOwn && failed(checkType(type, op->getLoc())))
      return failure();
  }
  if (containsAny(op, [](Operation *inner) {
        return isa_and_present<BatonDialect>(inner->getDialect());
      }))
    return fail() << "holds an op of Baton's, which cannot be scheduled there; "
                     "move that out, or use an scf op";
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  for (Value value : captured)
    if (isa<TensorType>(value.getType()) &&
        !matchPattern(value, m_Constant()) &&
        !value.getDefiningOp<ml_program::GlobalLoadConstOp>())
      return fail() << "reads a " << value.getType()
                    << " from within its region; pass it as an operand";
  return verifyAxisRule(op);
}

static LogicalResult checkOp(Operation *op, ImportPhase phase) {
  if (!isSupportedOp(op, phase))
    return refuse(op);
  if (op->getParentOfType<linalg::LinalgOp>() &&
      (isa_and_present<BatonDialect>(op->getDialect()) ||
       llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>)) &&
      !op->hasTrait<OpTrait::ConstantLike>() &&
      phase == ImportPhase::Normalized)
    return emitError(op->getLoc())
           << "the body of a linalg op must compute scalars; move this '"
           << op->getName() << "' out of it";
  if (isa_and_present<ext::ExtDialect>(op->getDialect()) &&
      containsAny(op, [&](Operation *inner) {
        return inner != op && !inner->hasTrait<OpTrait::ConstantLike>() &&
               (isa_and_present<BatonDialect, linalg::LinalgDialect>(
                    inner->getDialect()) ||
                llvm::any_of(inner->getResultTypes(),
                             llvm::IsaPred<TensorType>));
      }))
    return emitError(op->getLoc())
           << "the body of a '" << op->getName() << "' must compute scalars";
  if (isa<AllReduceOp, ReduceScatterOp>(op) &&
      getElementTypeOrSelf(op->getOperand(0)).isFloat(8))
    return emitError(op->getLoc(), "a collective cannot reduce 8-bit floats; "
                                   "extend them to bf16 first");
  if (auto rounding = dyn_cast<arith::TruncFOp>(op);
      rounding && rounding.getRoundingmode().value_or(
                      arith::RoundingMode::to_nearest_even) !=
                      arith::RoundingMode::to_nearest_even)
    return emitError(op->getLoc(), "floats are rounded only to the nearest; "
                                   "remove this rounding mode");
  for (StringRef key : getKeys(op))
    if (key.starts_with(kInternalKeyPrefix) || key == "__metadata__")
      return emitError(op->getLoc())
             << "the key \"" << key
             << "\" is reserved, as are all that start with \""
             << kInternalKeyPrefix << "\"; choose another";
  for (Value result : op->getResults())
    if (failed(checkType(result.getType(), op->getLoc())))
      return failure();
  for (Region &region : op->getRegions()) {
    if (!region.empty() && !region.hasOneBlock())
      return emitError(op->getLoc())
             << "control flow must be structured, but this op has several "
                "blocks in one region; use scf ops instead of branches";
    if (region.empty())
      continue;
    for (Value argument : region.getArguments())
      if (failed(checkType(argument.getType(), argument.getLoc())))
        return failure();
  }
  return success();
}

LogicalResult baton::checkSupported(ModuleOp module, ImportPhase phase) {
  return failure(module.getBody()
                     ->walk<WalkOrder::PreOrder>([&](Operation *op) {
                       if (!isForeign(op))
                         return WalkResult(checkOp(op, phase));
                       return failed(checkForeignOp(op))
                                  ? WalkResult::interrupt()
                                  : WalkResult::skip();
                     })
                     .wasInterrupted());
}
