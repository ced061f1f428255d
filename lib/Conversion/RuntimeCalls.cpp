// Lowers the ops that need the runtime to calls of its services.

#include "RuntimeCalls.h"
#include "CallingConvention.h"
#include "baton/runtime/abi.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::baton;

namespace {
/// Each `lower` returns the values of the op's results.
struct Lowering {
  using Results = SmallVector<Value, 2>;

  Results lower(InputSizeOp op, ValueRange) {
    Value inputs = b.loadPointer(b.getCall(), offsetof(BatonCall, inputSizes));
    return {b.loadWord(b.loadPointer(inputs, op.getInput() * kWordBytes),
                       op.getDim() * kWordBytes)};
  }

  Results lower(MicrobatchOp, ValueRange) {
    return {b.loadWord(b.getCall(), offsetof(BatonCall, rowOffset)),
            b.loadWord(b.getCall(), offsetof(BatonCall, rows))};
  }

  Results allocate(size_t service, MemRefType type, ValueRange dynamicSizes) {
    SmallVector<Value> sizes = b.getSizes(type, dynamicSizes);
    Value data = b.callService(service, b.getPointerType(),
                               b.getByteSize(type.getElementType(), sizes));
    return {b.describe(type, data, sizes)};
  }

  Results lower(ArenaOp op, ValueRange sizes) {
    return allocate(offsetof(BatonServices, arena), op.getType(), sizes);
  }

  Results lower(MessageBufferOp op, ValueRange sizes) {
    return allocate(offsetof(BatonServices, allocate), op.getType(), sizes);
  }

  Results lower(memref::AllocOp op, ValueRange sizes) {
    return allocate(offsetof(BatonServices, allocate), op.getType(), sizes);
  }

  Results lower(memref::DeallocOp, ValueRange operands) {
    b.callService(offsetof(BatonServices, deallocate), b.getI64Type(),
                  MemRefDescriptor(operands[0]).allocatedPtr(b, b.getLoc()));
    return {};
  }

  Results lower(ResultBufferOp op, ValueRange dynamicSizes) {
    SmallVector<Value> sizes = b.getSizes(op.getType(), dynamicSizes);
    Value data =
        b.callService(offsetof(BatonServices, result), b.getPointerType(),
                      {b.constant(op.getIndexAttr().getInt()), b.spill(sizes)});
    return {b.describe(op.getType(), data, sizes)};
  }

  Results lower(LaunchOp op, ValueRange operands) {
    SmallVector<Value> words;
    for (auto [type, value] :
         llvm::zip(op.getArguments().getTypes(), operands.drop_front(2)))
      b.pack(type, value, words);
    Value kernel =
        LLVM::AddressOfOp::create(b, b.getPointerType(), op.getKernel());
    b.callService(offsetof(BatonServices, launch), b.getI64Type(),
                  {kernel, b.spill(words), operands[0], operands[1],
                   site(op.getKernel())});
    return {};
  }

  Results lower(SendBufferOp op, ValueRange operands) {
    MemRefDescriptor buffer(operands[0]);
    MemRefType type = op.getBuffer().getType();
    SmallVector<Value> sizes;
    for (unsigned dim : llvm::seq<unsigned>(type.getRank()))
      sizes.push_back(buffer.size(b, b.getLoc(), dim));
    return {b.callService(offsetof(BatonServices, send), b.getI64Type(),
                          {b.constant(op.getStageAttr().getInt()),
                           buffer.alignedPtr(b, b.getLoc()),
                           b.getByteSize(type.getElementType(), sizes),
                           site("send")})};
  }

  Results lower(RecvOp op, ValueRange dynamicSizes) {
    RankedTensorType type = op.getPayload();
    return {
        b.callService(offsetof(BatonServices, receive), b.getI64Type(),
                      {b.constant(op.getStageAttr().getInt()),
                       b.constant(getElementBytes(type.getElementType())),
                       b.constant(type.getRank()),
                       b.spill(b.getSizes(type, dynamicSizes)), site("recv")})};
  }

  Value wait(Value ticket) {
    return b.callService(offsetof(BatonServices, wait), b.getPointerType(),
                         {ticket, site("wait")});
  }

  Results lower(WaitOp, ValueRange operands) {
    wait(operands[0]);
    return {};
  }

  Results lower(WaitBufferOp op, ValueRange operands) {
    return {b.describe(op.getType(), wait(operands[0]))};
  }

  Results lower(ReleaseOp, ValueRange operands) {
    b.callService(offsetof(BatonServices, release), b.getI64Type(), operands);
    return {};
  }

  Value site(StringRef text) {
    return b.constant(manifest.addSite(b.getLoc(), text));
  }

  AbiBuilder b;
  Manifest &manifest;
};

template <typename Op>
class RuntimeCall : public ConvertOpToLLVMPattern<Op> {
public:
  // Ahead of upstream's patterns, which would allocate with malloc.
  RuntimeCall(const LLVMTypeConverter &converter, Manifest &manifest)
      : ConvertOpToLLVMPattern<Op>(converter, /*benefit=*/2),
        manifest(manifest) {}

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Lowering lowering{{op.getLoc(), rewriter, *this->getTypeConverter()},
                      manifest};
    rewriter.replaceOp(op, lowering.lower(op, adaptor.getOperands()));
    return success();
  }

private:
  Manifest &manifest;
};
} // namespace

void baton::populateRuntimeCallPatterns(const LLVMTypeConverter &converter,
                                        Manifest &manifest,
                                        RewritePatternSet &patterns) {
  patterns.add<
      RuntimeCall<InputSizeOp>, RuntimeCall<MicrobatchOp>, RuntimeCall<ArenaOp>,
      RuntimeCall<MessageBufferOp>, RuntimeCall<memref::AllocOp>,
      RuntimeCall<memref::DeallocOp>, RuntimeCall<ResultBufferOp>,
      RuntimeCall<LaunchOp>, RuntimeCall<SendBufferOp>, RuntimeCall<RecvOp>,
      RuntimeCall<WaitOp>, RuntimeCall<WaitBufferOp>, RuntimeCall<ReleaseOp>>(
      converter, manifest);
}
