// Rewrites math and narrow floats into arithmetic that vectorises.

#include "NarrowFloats.h"
#include "ScalarBuilder.h"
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

#include <numbers>

using namespace mlir;
using namespace mlir::baton;
using Predicate = arith::CmpFPredicate;

/// Upstream's sine and cosine lose accuracy at the large arguments that
/// position encodings have.
static bool hasAccuratePolynomial(StringRef name) {
  return llvm::is_contained({"math.exp", "math.expm1", "math.tanh", "math.erf",
                             "math.log", "math.log2", "math.log1p"},
                            name);
}

/// The polynomials take only normal numbers, and give only those. So the others
/// are scaled on the way in, or out.
static void takeDenormals(Operation *op) {
  constexpr double kShift = 24;
  Value x = op->getOperand(0);
  if (!getElementTypeOrSelf(x).isF32())
    return;
  OpBuilder builder(op);
  ScalarBuilder b(op, builder);
  auto uses = llvm::to_vector(llvm::make_pointer_range(op->getUses()));
  Value result = op->getResult(0);
  if (isa<math::ExpOp>(op)) {
    Value isSmall = b.test(Predicate::OLT, x, -87);
    // Masks give many that vanish, and a product that underflows is slow.
    Value vanishes = b.test(Predicate::OLT, x, -104);
    Value factor =
        b.select(isSmall, b.real(x, std::exp(-kShift)), b.real(x, 1));
    factor = b.select(vanishes, b.real(x, 0), factor);
    Value moved =
        b.select(isSmall, b.make<arith::AddFOp>(x, b.real(x, kShift)), x);
    op->setOperand(0, b.select(vanishes, b.real(x, 0), moved));
    b.setInsertionPointAfter(op);
    result = b.make<arith::MulFOp>(result, factor);
  } else {
    Value isSmall =
        b.test(Predicate::OLT, x, std::numeric_limits<float>::min());
    op->setOperand(
        0, b.select(isSmall,
                    b.make<arith::MulFOp>(x, b.real(x, std::exp2(kShift))), x));
    double excess = isa<math::LogOp>(op) ? kShift * std::numbers::ln2 : kShift;
    b.setInsertionPointAfter(op);
    result = b.make<arith::SubFOp>(
        result, b.select(isSmall, b.real(x, excess), b.real(x, 0)));
  }
  for (OpOperand *use : uses)
    use->set(result);
}

/// Upstream's square roots get -0 and -inf wrong.
static LogicalResult expandRoot(math::PowFOp op, PatternRewriter &rewriter) {
  APFloat exponent(0.0);
  if (!matchPattern(op.getRhs(), m_ConstantFloat(&exponent)) ||
      !llvm::is_contained({0.5, -0.5, 0.75}, exponent.convertToDouble()))
    return failure();
  ScalarBuilder b(op, rewriter);
  Value x = op.getLhs();
  Value isInfinite = b.test(Predicate::OEQ, x, -INFINITY);
  Value root =
      b.make<math::AbsFOp>(b.select(isInfinite, x, b.make<math::SqrtOp>(x)));
  if (exponent.isNegative())
    root = b.make<arith::DivFOp>(b.real(x, 1), root);
  else if (exponent.convertToDouble() == 0.75)
    root = b.make<arith::MulFOp>(root, b.make<math::SqrtOp>(root));
  rewriter.replaceOp(op, root);
  return success();
}

/// LLVM takes only 32-bit exponents, and then calls a library for them. As a
/// float, a large exponent is always even.
static LogicalResult expandIntegerPower(math::FPowIOp op,
                                        PatternRewriter &rewriter) {
  ScalarBuilder b(op, rewriter);
  Value exponent = b.make<arith::SIToFPOp>(op.getType(), op.getRhs());
  Value size =
      b.make<math::PowFOp>(b.make<math::AbsFOp>(op.getLhs()), exponent);
  Value isOdd =
      b.createOrFold<arith::TruncIOp>(b.shaped(b.getI1Type()), op.getRhs());
  rewriter.replaceOp(
      op, b.select(isOdd, b.make<math::CopySignOp>(size, op.getLhs()), size));
  return success();
}

namespace {
struct ExpandMathPass : baton::impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    auto apply = [&](function_ref<void(RewritePatternSet &)> populate) {
      RewritePatternSet patterns(&getContext());
      populate(patterns);
      // Upstream's pattern for powers never settles on an exponent above 3.
      (void)applyPatternsGreedily(getOperation(), std::move(patterns));
    };
    // With the flag that the emulation of narrow floats sets, a rounding would
    // be dropped wherever two ops have been fused.
    getOperation().walk([](Operation *op) {
      if (isa<arith::ExtFOp, arith::TruncFOp>(op))
        op->setInherentAttr(StringAttr::get(op->getContext(), "fastmath"), {});
    });
    apply([](RewritePatternSet &patterns) { patterns.add(expandRoot); });
    apply(populateMathAlgebraicSimplificationPatterns);
    getOperation().walk([](Operation *op) {
      if (isa<math::ExpOp, math::LogOp, math::Log2Op>(op))
        takeDenormals(op);
    });
    apply([](RewritePatternSet &patterns) {
      populateMathPolynomialApproximationPatterns(patterns,
                                                  hasAccuratePolynomial);
      math::populateExpansionPatterns(patterns, {"clampf"});
      patterns.add(expandIntegerPower);
      arith::populateCeilFloorDivExpandOpsPatterns(patterns);
      populateNarrowFloatPatterns(patterns);
    });
  }
};
} // namespace
