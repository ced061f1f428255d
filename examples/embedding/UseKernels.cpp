// A pass that hands math.erf to the toy's own kernel.

#include "UseKernels.h"
#include "baton/PassCache/FingerprintedPass.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;

static func::FuncOp declareKernel(ModuleOp module) {
  if (auto known = module.lookupSymbol<func::FuncOp>("toy_erf"))
    return known;
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  Type matrix = RankedTensorType::get(
      {ShapedType::kDynamic, ShapedType::kDynamic}, builder.getF32Type());
  auto kernel = func::FuncOp::create(builder, module.getLoc(), "toy_erf",
                                     builder.getFunctionType(matrix, matrix));
  kernel.setPrivate();
  // The promise that lets Baton call it on a micro-batch's rows.
  kernel->setAttr("baton.rowwise", builder.getUnitAttr());
  return kernel;
}

namespace {
class UseKernelsPass
    : public baton::FingerprintedPass<
          PassWrapper<UseKernelsPass, OperationPass<ModuleOp>>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(UseKernelsPass)

  explicit UseKernelsPass(int64_t leastColumns) : leastColumns(leastColumns) {}

  StringRef getArgument() const override { return "toy-use-kernels"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<func::FuncDialect, tensor::TensorDialect>();
  }
  /// The cache knows this file's source, but not the constructor's argument.
  void describe(baton::PassInputs &inputs) const override {
    inputs.values = {{"least-columns", std::to_string(leastColumns)}};
    inputs.readsLocations = false;
  }

protected:
  void transform() override {
    getOperation().walk([&](math::ErfOp erf) {
      auto type = dyn_cast<RankedTensorType>(erf.getType());
      if (!type || type.getRank() != 2 || !type.getElementType().isF32() ||
          type.getDimSize(1) < leastColumns)
        return;
      func::FuncOp kernel = declareKernel(getOperation());
      IRRewriter rewriter(erf);
      Value input = tensor::CastOp::create(
          rewriter, erf.getLoc(), kernel.getResultTypes()[0], erf.getOperand());
      auto call = func::CallOp::create(rewriter, erf.getLoc(), kernel, input);
      rewriter.replaceOpWithNewOp<tensor::CastOp>(erf, type, call.getResult(0));
    });
  }

private:
  int64_t leastColumns;
};
} // namespace

std::unique_ptr<Pass> toy::createUseKernelsPass(int64_t leastColumns) {
  return std::make_unique<UseKernelsPass>(leastColumns);
}
