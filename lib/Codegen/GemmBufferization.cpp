// Tells one-shot bufferization about the GEMM op.

#include "baton/Codegen/Passes.h"
#include "baton/Dialect/BatonOps.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::bufferization;

namespace {
struct GemmBufferization
    : DstBufferizableOpInterfaceExternalModel<GemmBufferization, GemmOp> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const AnalysisState &) const {
    return !cast<GemmOp>(op).isDpsInit(&operand);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value> buffers;
    for (Value operand : op->getOperands()) {
      FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
      if (failed(buffer))
        return failure();
      buffers.push_back(*buffer);
    }
    // The kernel loads whole vectors from rhs. `out` is a buffer of its own.
    auto rhs = cast<MemRefType>(buffers[1].getType());
    if (cast<GemmOp>(op).isPacked() ? !rhs.getLayout().isIdentity()
                                    : !rhs.isLastDimUnitStride()) {
      Value dense = memref::AllocOp::create(
          rewriter, op->getLoc(),
          memref::getMixedSizes(rewriter, op->getLoc(), buffers[1]),
          rhs.getElementType());
      memref::CopyOp::create(rewriter, op->getLoc(), buffers[1], dense);
      buffers[1] = dense;
    }
    GemmOp::create(rewriter, op->getLoc(), TypeRange(), buffers);
    replaceOpWithBufferizedValues(rewriter, op, buffers[2]);
    return success();
  }
};
} // namespace

void baton::registerCodegenExternalModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, BatonDialect *) {
    GemmOp::attachInterface<GemmBufferization>(*context);
  });
}
