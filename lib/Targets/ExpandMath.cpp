// Rewrites math and bf16 ops into arithmetic that vectorises.

#include "baton/Targets/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::baton {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "baton/Targets/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;

/// Upstream's sine and cosine lose accuracy at the large arguments that
/// position encodings have.
static bool hasAccuratePolynomial(StringRef name) {
  return llvm::is_contained({"math.exp", "math.expm1", "math.tanh", "math.erf",
                             "math.log", "math.log2", "math.log1p"},
                            name);
}

// Upstream expands bf16 conversions only to and from f32.
template <typename CastOp>
static LogicalResult convertThroughF32(CastOp op, PatternRewriter &rewriter) {
  Type from = getElementTypeOrSelf(op.getIn());
  Type to = getElementTypeOrSelf(op.getOut());
  if (!(from.isBF16() && to.isF64()) && !(from.isF64() && to.isBF16()))
    return failure();
  Type middle = rewriter.getF32Type();
  if (auto vector = dyn_cast<VectorType>(op.getType()))
    middle = vector.clone(middle);
  Value half = CastOp::create(rewriter, op.getLoc(), middle, op.getIn());
  rewriter.replaceOpWithNewOp<CastOp>(op, op.getType(), half);
  return success();
}

/// LLVM takes only 32-bit exponents, and then calls a library for them.
static LogicalResult expandIntegerPower(math::FPowIOp op,
                                        PatternRewriter &rewriter) {
  Value exponent =
      arith::SIToFPOp::create(rewriter, op.getLoc(), op.getType(), op.getRhs());
  rewriter.replaceOpWithNewOp<math::PowFOp>(op, op.getLhs(), exponent);
  return success();
}

namespace {
struct ExpandMathPass : baton::impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    auto apply = [&](function_ref<void(RewritePatternSet &)> populate) {
      RewritePatternSet patterns(&getContext());
      populate(patterns);
      if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
        signalPassFailure();
    };
    apply(populateMathAlgebraicSimplificationPatterns);
    apply([](RewritePatternSet &patterns) {
      populateMathPolynomialApproximationPatterns(patterns,
                                                  hasAccuratePolynomial);
      math::populateExpansionPatterns(patterns, {"clampf"});
      patterns.add(expandIntegerPower);
      patterns.add(convertThroughF32<arith::ExtFOp>);
      patterns.add(convertThroughF32<arith::TruncFOp>);
      arith::populateCeilFloorDivExpandOpsPatterns(patterns);
      arith::populateExpandBFloat16Patterns(patterns);
    });
  }
};
} // namespace
