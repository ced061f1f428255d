// Turns calls of declared functions into ops that own their results.

#include "ExternalCalls.h"
#include "CheckSupported.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Program.h"
#include "baton/Import/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::baton {
#define GEN_PASS_DEF_CALLSEGMENTSPASS
#include "baton/Import/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

static RankedTensorType asTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor : RankedTensorType::get({}, type);
}

static LogicalResult checkSignature(func::CallOp call, bool hasEffects) {
  auto refuse = [&] {
    return emitError(call.getLoc())
           << "@" << call.getCallee() << " is only declared, and ";
  };
  if (call->getParentOfType<linalg::LinalgOp>())
    return refuse() << "an external function takes whole tensors; call it "
                       "outside the linalg op, or define it in this file";
  if (call.getNumResults() == 0 && !hasEffects)
    return refuse() << "an external function acts only through its results, "
                       "but it has none; give it one, or remove the call";
  for (TypeRange types :
       {TypeRange(call.getOperandTypes()), TypeRange(call.getResultTypes())})
    for (Type type : types)
      if (!(isa<RankedTensorType>(type) || type.isIntOrIndexOrFloat()) ||
          !getRuntimeTypeName(asTensor(type).getElementType()))
        return refuse() << "an external function takes and gives floats and "
                           "integers of 1, 8, 16, 32 or 64 bits, not "
                        << type;
  return success();
}

/// Each `?` is that dimension of the first input that has a `?` there.
static FailureOr<Value> makeOutput(ImplicitLocOpBuilder &b, func::CallOp call,
                                   ValueRange inputs, RankedTensorType type) {
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(type.getRank())) {
    if (!type.isDynamicDim(dim))
      continue;
    auto source = llvm::find_if(inputs, [&](Value input) {
      RankedTensorType own = asTensor(input.getType());
      return dim < own.getRank() && own.isDynamicDim(dim);
    });
    if (source == inputs.end())
      return b.emitError()
             << "a '?' in a result of the external @" << call.getCallee()
             << " takes its size from an argument with a '?' in the same "
                "dimension, but none has one in dimension "
             << dim << "; pass such a tensor, or make the size static";
    sizes.push_back(tensor::DimOp::create(b, *source, dim));
  }
  return tensor::EmptyOp::create(b, type, sizes).getResult();
}

/// A segment says where its sizes are.
static Value makeOutput(ImplicitLocOpBuilder &b, func::CallOp call,
                        ArrayRef<int64_t> places, RankedTensorType type) {
  SmallVector<Value> sizes;
  for (; !places.empty(); places = places.drop_front(2)) {
    Value source = call.getOperand(places[0]);
    sizes.push_back(
        places[1] < 0 ? source : tensor::DimOp::create(b, source, places[1]));
  }
  return tensor::EmptyOp::create(b, type, sizes);
}

static LogicalResult convert(func::CallOp call, func::FuncOp callee) {
  bool hasEffects = callee->hasAttr(attr::kEffects);
  if (failed(checkSignature(call, hasEffects)))
    return failure();
  ImplicitLocOpBuilder b(call.getLoc(), call);
  SmallVector<Value> inputs, outputs;
  for (Value operand : call.getOperands())
    inputs.push_back(isa<TensorType>(operand.getType())
                         ? operand
                         : tensor::FromElementsOp::create(
                               b, asTensor(operand.getType()), operand));
  for (auto [number, type] : llvm::enumerate(call.getResultTypes())) {
    auto places =
        callee.getResultAttrOfType<DenseI64ArrayAttr>(number, attr::kSizes);
    FailureOr<Value> output =
        places ? makeOutput(b, call, places.asArrayRef(), asTensor(type))
               : makeOutput(b, call, inputs, asTensor(type));
    if (failed(output))
      return failure();
    outputs.push_back(*output);
  }
  // Kept apart from the types, which folding may make static.
  SmallVector<bool> rows =
      llvm::map_to_vector(llvm::concat<Value>(inputs, outputs), hasDynamicRows);
  auto external = ExternalOp::create(
      b, TypeRange(ValueRange(outputs)), call.getCallee(), inputs, outputs,
      callee->hasAttr(attr::kRowwise) ? b.getDenseBoolArrayAttr(rows) : nullptr,
      hasEffects);
  for (auto [old, made] : llvm::zip(call.getResults(), external.getResults()))
    old.replaceAllUsesWith(
        isa<TensorType>(old.getType())
            ? Value(made)
            : tensor::ExtractOp::create(b, made, ValueRange()));
  call.erase();
  return success();
}

LogicalResult baton::convertExternalCalls(ModuleOp module) {
  SymbolTable symbols(module);
  WalkResult walk = module.walk([&](func::CallOp call) -> WalkResult {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    return callee && callee.isExternal() ? convert(call, callee) : success();
  });
  return failure(walk.wasInterrupted());
}

namespace {
struct CallSegmentsPass : baton::impl::CallSegmentsPassBase<CallSegmentsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<Operation *> handedOver;
    for (Operation &op : module.getOps())
      if (op.hasAttr(attr::kSegment) || (isForeign(&op) && op.use_empty()))
        handedOver.push_back(&op);
    for (Operation *op : handedOver)
      if (auto segment = dyn_cast<func::FuncOp>(op))
        segment.eraseBody();
    if (!handedOver.empty() && failed(convertExternalCalls(module)))
      return signalPassFailure();
    for (Operation *op : handedOver)
      op->erase();
    if (failed(refuseForeignOps(module)))
      signalPassFailure();
  }
};
} // namespace
