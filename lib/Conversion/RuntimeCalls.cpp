// Lowers the ops that need the runtime to calls of its services.

#include "RuntimeCalls.h"
#include "CallingConvention.h"
#include "baton/Dialect/Transfers.h"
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
    StringRef name = op.getKernel().getLeafReference();
    if (op.isOnGpu())
      b.callService(offsetof(BatonServices, launchThreads), b.getI64Type(),
                    {b.constant(manifest.addCudaKernel(name)), b.spill(words),
                     b.constant(std::ssize(words)), operands[0], site(name)});
    else
      b.callService(offsetof(BatonServices, launch), b.getI64Type(),
                    {LLVM::AddressOfOp::create(b, b.getPointerType(), name),
                     b.spill(words), operands[0], operands[1], site(name)});
    return {};
  }

  Value getFirstElement(Value buffer, Value lowered) {
    return MemRefDescriptor(lowered).bufferPtr(
        b, b.getLoc(), converter, cast<MemRefType>(buffer.getType()));
  }

  Results lower(GemmOp op, ValueRange operands) {
    Type element = op.getLhs().getType().getElementType();
    int64_t type = element.isF16()    ? BATON_GEMM_F16
                   : element.isBF16() ? BATON_GEMM_BF16
                   : element.isF64()  ? BATON_GEMM_F64
                                      : BATON_GEMM_F32;
    LibraryProductAttr library = op.getLibraryAttr();
    int64_t flags = 0;
    for (auto [holds, flag] :
         {std::pair(op.isLhsTransposed(), BATON_PRODUCT_LHS_TRANSPOSED),
          {op.getTransposed(), BATON_PRODUCT_RHS_TRANSPOSED},
          {getElementTypeOrSelf(op.getOut()).isFloat(16), BATON_PRODUCT_NARROW},
          {op.getBias() != Value(), BATON_PRODUCT_BIAS},
          {op.getAddend() != Value(), BATON_PRODUCT_ADDEND},
          {library && library.getRelu(), BATON_PRODUCT_RELU},
          {library && library.getGelu(), BATON_PRODUCT_GELU}})
      flags |= holds ? flag : 0;
    auto lower = [&](Value buffer) {
      return operands[llvm::find(op->getOperands(), buffer) -
                      op->operand_begin()];
    };
    // The words of a BatonProduct.
    SmallVector<Value> words = {b.constant(type)};
    Manifest::Gemm known = {type, 0, 0, 0, 0, flags};
    std::string name = "gemm";
    for (auto [matrix, dim] : {std::pair(op.getOut(), 0),
                               {op.getOut(), 1},
                               {op.getOut(), 2},
                               {op.getLhs(), op.isLhsTransposed() ? 1 : 2}}) {
      int64_t size = matrix.getType().getDimSize(dim);
      name += (words.size() == 1 ? "_" : "x") +
              (ShapedType::isDynamic(size) ? "N" : std::to_string(size));
      known[words.size()] = std::max<int64_t>(size, -1);
      words.push_back(MemRefDescriptor(lower(matrix)).size(b, b.getLoc(), dim));
    }
    auto addMatrices = [&](Value matrices) {
      if (!matrices)
        return words.append(3, b.constant(0));
      MemRefDescriptor descriptor(lower(matrices));
      bool shared = cast<MemRefType>(matrices.getType()).getDimSize(0) == 1;
      words.append(
          {getFirstElement(matrices, descriptor),
           shared ? b.constant(0) : descriptor.stride(b, b.getLoc(), 0),
           descriptor.stride(b, b.getLoc(), 1)});
    };
    llvm::for_each(std::array{op.getLhs(), op.getRhs(), op.getOut()},
                   addMatrices);
    Value bias = op.getBias();
    words.append({b.constant(flags),
                  bias ? getFirstElement(bias, lower(bias)) : b.constant(0)});
    addMatrices(op.getAddend());
    manifest.addGemm(known);
    b.callService(offsetof(BatonServices, multiplyAndFinish), b.getI64Type(),
                  {b.spill(words), site(name)});
    return {};
  }

  Results lower(LibraryCallOp op, ValueRange operands) {
    SmallVector<Value> words;
    for (auto [member, lowered] : llvm::zip(op.getMembers(), operands)) {
      auto type = dyn_cast<MemRefType>(member.getType());
      words.push_back(type ? getFirstElement(member, lowered) : lowered);
      if (!type)
        continue;
      words.append(getSizes(MemRefDescriptor(lowered), type));
      for (unsigned dim : llvm::seq<unsigned>(type.getRank()))
        words.push_back(MemRefDescriptor(lowered).stride(b, b.getLoc(), dim));
    }
    bool attends = op.getRoutine() == Routine::Attend;
    manifest.addLibraryCall();
    Value taken = b.callService(
        attends ? offsetof(BatonServices, attend)
                : offsetof(BatonServices, convolve),
        b.getI64Type(),
        {b.spill(words), site(attends ? "attention" : "convolution")});
    return {LLVM::TruncOp::create(b, b.getI1Type(), taken)};
  }

  Results lower(ReadOp op, ValueRange operands) {
    Value copy =
        b.callService(offsetof(BatonServices, read), b.getPointerType(),
                      {getFirstElement(op.getElement(), operands[0]),
                       b.getByteSize(op.getType(), {}), site("read")});
    return {LLVM::LoadOp::create(b, converter.convertType(op.getType()), copy)};
  }

  Results lower(MirrorOp op, ValueRange operands) {
    MemRefType type = op.getType();
    SmallVector<Value> sizes = b.getSizes(type, {});
    Value data =
        b.callService(offsetof(BatonServices, mirror), b.getPointerType(),
                      {getFirstElement(op.getConstant(), operands[0]),
                       b.getByteSize(type.getElementType(), sizes)});
    return {b.describe(type, data, sizes)};
  }

  SmallVector<Value> getSizes(MemRefDescriptor buffer, MemRefType type) {
    SmallVector<Value> sizes;
    for (unsigned dim : llvm::seq<unsigned>(type.getRank()))
      sizes.push_back(buffer.size(b, b.getLoc(), dim));
    return sizes;
  }

  Results lower(SendBufferOp op, ValueRange operands) {
    MemRefDescriptor buffer(operands[0]);
    MemRefType type = op.getBuffer().getType();
    SmallVector<Value> sizes = getSizes(buffer, type);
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

  Results lower(CollectiveBufferOp op, ValueRange operands) {
    MemRefDescriptor buffer(operands[0]);
    MemRefType type = op.getBuffer().getType();
    SmallVector<Value> sizes = getSizes(buffer, type);
    Type element = type.getElementType();
    Collective collective = *Collective::of(op);
    // The words of a BatonCollective.
    SmallVector<Value> words = {
        b.constant(collective.reduction
                       ? static_cast<int64_t>(*collective.reduction)
                       : BATON_REDUCE_NONE),
        b.constant(collective.split.value_or(-1)),
        b.constant(collective.concat.value_or(-1)),
        b.constant(element.isInteger(1) ? BATON_ELEMENT_BOOL
                   : element.isBF16()   ? BATON_ELEMENT_BFLOAT
                   : element.isFloat()  ? BATON_ELEMENT_FLOAT
                                        : BATON_ELEMENT_SIGNED),
        b.constant(getElementBytes(element)),
        b.constant(type.getRank()),
        b.spill(sizes),
        buffer.alignedPtr(b, b.getLoc())};
    manifest.addCollective(collective.counts != nullptr);
    SmallVector<Value> arguments = {b.spill(words), site(collective.getName())};
    if (!collective.counts)
      return {b.callService(offsetof(BatonServices, collective), b.getI64Type(),
                            arguments)};
    arguments.push_back(
        MemRefDescriptor(operands[1]).alignedPtr(b, b.getLoc()));
    return {b.callService(offsetof(BatonServices, exchangeRows), b.getI64Type(),
                          arguments)};
  }

  Results lower(OffloadBufferOp op, ValueRange operands) {
    auto axes = op->getAttrOfType<ArrayAttr>(attr::kBatch);
    // The words of a BatonOffload for each tensor.
    SmallVector<Value> words;
    for (auto [i, key] :
         llvm::enumerate(op.getKeys().getAsRange<StringAttr>())) {
      MemRefDescriptor buffer(operands[i]);
      auto type = cast<MemRefType>(op->getOperand(i).getType());
      words.append(
          {b.constant(manifest.addKey(op, key, type, axes ? axes[i] : nullptr)),
           b.constant(llvm::is_contained(op.getAwaited(), key)),
           buffer.alignedPtr(b, b.getLoc()), b.spill(getSizes(buffer, type))});
    }
    return {b.callService(
        offsetof(BatonServices, offload), b.getI64Type(),
        {b.spill(words), b.constant(std::ssize(operands)), site("offload")})};
  }

  Results lower(ReloadBufferOp op, ValueRange) {
    int64_t key =
        manifest.addKey(op, op.getKeyAttr(), op.getType().getPayload(), {});
    return {b.callService(
        offsetof(BatonServices, reload), b.getI64Type(),
        {b.constant(key), b.constant(op.getLast()), site("reload")})};
  }

  Results lower(ExternalOp op, ValueRange operands) {
    // The words of a BatonTensor for each operand.
    SmallVector<Value> words;
    for (auto [type, lowered] : llvm::zip(op.getOperandTypes(), operands)) {
      MemRefDescriptor buffer(lowered);
      words.append({buffer.alignedPtr(b, b.getLoc()),
                    b.spill(getSizes(buffer, cast<MemRefType>(type)))});
    }
    b.callService(offsetof(BatonServices, callExternal), b.getI64Type(),
                  {b.constant(manifest.addExternalCall(op)), b.spill(words)});
    return {};
  }

  Results lower(UseWeightsOp op, ValueRange) {
    b.callService(offsetof(BatonServices, useWeights), b.getI64Type(),
                  {b.constant(op.getGroupAttr().getInt()), site("weights")});
    return {};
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
  const LLVMTypeConverter &converter;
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
                      *this->getTypeConverter(),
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
      RuntimeCall<WaitOp>, RuntimeCall<WaitBufferOp>, RuntimeCall<ReleaseOp>,
      RuntimeCall<CollectiveBufferOp>, RuntimeCall<OffloadBufferOp>,
      RuntimeCall<ReloadBufferOp>, RuntimeCall<UseWeightsOp>,
      RuntimeCall<GemmOp>, RuntimeCall<LibraryCallOp>, RuntimeCall<ExternalOp>,
      RuntimeCall<ReadOp>, RuntimeCall<MirrorOp>>(converter, manifest);
}
