// Tells one-shot bufferization about Baton's compute ops.

#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Memory/Passes.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::bufferization;

/// A CPU's kernel loads whole vectors from panels, and runs from the rows of
/// lhs. A GPU's library takes only contiguous rows.
static bool acceptsLayout(GemmOp op, unsigned operand, MemRefType type) {
  Value value = op->getOperand(operand);
  if (type.getRank() == 4)
    return type.getLayout().isIdentity();
  return (!op.getLibrary() && value != op.getLhs() && value != op.getRhs()) ||
         type.isLastDimUnitStride();
}

static bool acceptsLayout(TiledAttentionOp, unsigned, MemRefType) {
  return true;
}

static bool acceptsLayout(ext::PagedAttentionOp op, unsigned operand,
                          MemRefType type) {
  return operand != op.getPagesMutable().getOperandNumber() ||
         type.getLayout().isIdentity();
}

static bool isRead(OpOperand &operand) {
  auto paged = dyn_cast<ext::PagedAttentionOp>(operand.getOwner());
  return (paged && &operand == &paged.getPagesMutable()) ||
         !cast<DestinationStyleOpInterface>(operand.getOwner())
              .isDpsInit(&operand);
}

static bool acceptsLayout(Operation *, unsigned, MemRefType type) {
  return type.getLayout().isIdentity();
}

namespace {
/// For an op that overwrites its destinations, other than pages.
template <typename Op>
struct Overwrites
    : DstBufferizableOpInterfaceExternalModel<Overwrites<Op>, Op> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &operand,
                              const AnalysisState &) const {
    return isRead(operand);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    Location loc = op->getLoc();
    SmallVector<Value> places, buffers;
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isa<TensorType>(operand.get().getType())) {
        buffers.push_back(operand.get());
        continue;
      }
      FailureOr<Value> buffer =
          getBuffer(rewriter, operand.get(), options, state);
      if (failed(buffer))
        return failure();
      places.push_back(*buffer);
      buffers.push_back(*buffer);
      auto type = cast<MemRefType>(buffer->getType());
      if (acceptsLayout(cast<Op>(op), operand.getOperandNumber(), type))
        continue;
      buffers.back() = memref::AllocOp::create(
          rewriter, loc, memref::getMixedSizes(rewriter, loc, *buffer),
          type.getElementType());
      if (isRead(operand))
        memref::CopyOp::create(rewriter, loc, *buffer, buffers.back());
    }
    OperationState made(loc, op->getName(), buffers, {}, op->getAttrs());
    for (Region &region : op->getRegions())
      made.addRegion()->takeBody(region);
    rewriter.create(made);
    ArrayRef<Value> results = ArrayRef(places).take_back(op->getNumResults());
    for (auto [written, place] :
         llvm::zip(ArrayRef(buffers).take_back(results.size()), results))
      if (written != place)
        memref::CopyOp::create(rewriter, loc, written, place);
    replaceOpWithBufferizedValues(rewriter, op, results);
    return success();
  }
};
} // namespace

void baton::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, BatonDialect *) {
    GemmOp::attachInterface<Overwrites<GemmOp>>(*context);
    TiledAttentionOp::attachInterface<Overwrites<TiledAttentionOp>>(*context);
    ConvolutionOp::attachInterface<Overwrites<ConvolutionOp>>(*context);
    ExternalOp::attachInterface<Overwrites<ExternalOp>>(*context);
  });
  registry.addExtension(+[](MLIRContext *context, ext::ExtDialect *) {
    ext::PagedAttentionOp::attachInterface<Overwrites<ext::PagedAttentionOp>>(
        *context);
  });
}
