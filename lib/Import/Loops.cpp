// Leaves scf's sequential loops and branches as the only control flow.

#include "Loops.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

/// Iterations write parts that no other reads, so they may run in order.
static void lowerForall(scf::ForallOp op) {
  IRRewriter rewriter(op);
  scf::LoopNest loops = scf::buildLoopNest(
      rewriter, op.getLoc(), op.getLowerBound(rewriter),
      op.getUpperBound(rewriter), op.getStep(rewriter), op.getOutputs(),
      [&](OpBuilder &body, Location, ValueRange counters, ValueRange outputs) {
        IRMapping mapping;
        mapping.map(op.getInductionVars(), counters);
        mapping.map(op.getRegionOutArgs(), outputs);
        for (Operation &step : op.getBody()->without_terminator())
          body.clone(step, mapping);
        for (Operation &step : op.getTerminator().getYieldingOps()) {
          Value whole = cast<tensor::ParallelInsertSliceOp>(step).getDest();
          auto operands = llvm::map_to_vector(step.getOperands(), [&](Value v) {
            return mapping.lookupOrDefault(v);
          });
          mapping.map(whole, tensor::InsertSliceOp::create(
                                 body, step.getLoc(), whole.getType(), operands,
                                 step.getAttrs()));
        }
        scf::ValueVector results;
        for (Value whole : op.getRegionOutArgs())
          results.push_back(mapping.lookup(whole));
        return results;
      });
  rewriter.replaceOp(op, loops.results);
}

LogicalResult baton::lowerLoops(ModuleOp module) {
  module.walk(lowerForall);
  ConversionTarget target(*module.getContext());
  target.addLegalDialect<arith::ArithDialect, scf::SCFDialect>();
  target.addLegalOp<affine::AffineApplyOp, affine::AffineMinOp,
                    affine::AffineMaxOp>();
  target.addIllegalOp<affine::AffineForOp, affine::AffineIfOp,
                      affine::AffineParallelOp>();
  RewritePatternSet patterns(module.getContext());
  populateAffineToStdConversionPatterns(patterns);
  return applyPartialConversion(module, target, std::move(patterns));
}
