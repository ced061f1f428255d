// How values cross between generated code and the runtime; see abi.h.

#include "CallingConvention.h"
#include "baton/Dialect/Program.h"
#include "baton/runtime/abi.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::baton;

static_assert(sizeof(void *) == kWordBytes);

constexpr StringLiteral kServiceCheck = "baton.service";

bool baton::isServiceCheck(StringRef message) {
  return message == kServiceCheck;
}

Type AbiBuilder::getPointerType() { return getType<LLVM::LLVMPointerType>(); }

Value AbiBuilder::constant(int64_t value) {
  return LLVM::ConstantOp::create(*this, getI64Type(), value);
}

Value AbiBuilder::offset(Value pointer, size_t bytes) {
  return LLVM::GEPOp::create(*this, getPointerType(), getI8Type(), pointer,
                             LLVM::GEPArg(static_cast<int32_t>(bytes)));
}

Value AbiBuilder::loadWord(Value pointer, size_t bytes) {
  return LLVM::LoadOp::create(*this, getI64Type(), offset(pointer, bytes));
}

Value AbiBuilder::loadPointer(Value pointer, size_t bytes) {
  return LLVM::LoadOp::create(*this, getPointerType(), offset(pointer, bytes));
}

Value AbiBuilder::getCall() { return getBlock()->getParent()->getArgument(0); }

Value AbiBuilder::spill(ValueRange words) {
  Value frame;
  {
    InsertionGuard guard(*this);
    setInsertionPointToStart(&getBlock()->getParent()->front());
    frame = LLVM::AllocaOp::create(*this, getPointerType(), getI64Type(),
                                   constant(std::ssize(words)));
  }
  for (auto [position, word] : llvm::enumerate(words)) {
    Value slot = offset(frame, position * kWordBytes);
    // The runtime compares whole words to recognise a launch.
    if (word.getType().isIntOrFloat() &&
        word.getType().getIntOrFloatBitWidth() < 64)
      LLVM::StoreOp::create(*this, constant(0), slot);
    LLVM::StoreOp::create(*this, word, slot);
  }
  return frame;
}

Value AbiBuilder::callService(size_t byteOffset, Type result,
                              ValueRange arguments) {
  Value services = loadPointer(getCall(), offsetof(BatonCall, services));
  SmallVector<Value> operands = {loadPointer(services, byteOffset), getCall()};
  llvm::append_range(operands, arguments);
  auto type = LLVM::LLVMFunctionType::get(
      result, llvm::to_vector(ValueRange(operands).drop_front().getTypes()));
  Value returned = LLVM::CallOp::create(*this, type, operands).getResult();
  Value succeeded = LLVM::ICmpOp::create(
      *this,
      result.isInteger() ? LLVM::ICmpPredicate::sge : LLVM::ICmpPredicate::ne,
      returned, LLVM::ZeroOp::create(*this, result));
  cf::AssertOp::create(*this, succeeded, kServiceCheck);
  return returned;
}

SmallVector<Value> AbiBuilder::getSizes(ShapedType type,
                                        ValueRange dynamicSizes) {
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(type.getRank()))
    sizes.push_back(type.isDynamicDim(dim)
                        ? dynamicSizes[type.getDynamicDimIndex(dim)]
                        : constant(type.getDimSize(dim)));
  return sizes;
}

Value AbiBuilder::getByteSize(Type elementType, ValueRange sizes) {
  Value bytes = constant(getElementBytes(elementType));
  for (Value size : sizes)
    bytes = LLVM::MulOp::create(*this, bytes, size);
  return bytes;
}

Value AbiBuilder::describe(MemRefType type, Value data, ValueRange sizes) {
  auto descriptor =
      MemRefDescriptor::poison(*this, getLoc(), converter.convertType(type));
  descriptor.setAllocatedPtr(*this, getLoc(), data);
  descriptor.setAlignedPtr(*this, getLoc(), data);
  descriptor.setConstantOffset(*this, getLoc(), 0);
  Value stride = constant(1);
  for (unsigned dim = sizes.size(); dim-- > 0;) {
    descriptor.setSize(*this, getLoc(), dim, sizes[dim]);
    descriptor.setStride(*this, getLoc(), dim, stride);
    stride = LLVM::MulOp::create(*this, stride, sizes[dim]);
  }
  return descriptor;
}

Value AbiBuilder::describe(MemRefType type, Value tensor) {
  SmallVector<Value> dynamicSizes;
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dim))
      dynamicSizes.push_back(loadWord(
          loadPointer(tensor, offsetof(BatonTensor, sizes)), dim * kWordBytes));
  return describe(type, loadPointer(tensor, offsetof(BatonTensor, data)),
                  getSizes(type, dynamicSizes));
}

void AbiBuilder::pack(Type type, Value lowered, SmallVectorImpl<Value> &words) {
  auto memref = dyn_cast<MemRefType>(type);
  if (!memref)
    return words.push_back(lowered);
  MemRefDescriptor descriptor(lowered);
  auto [strides, start] = memref.getStridesAndOffset();
  words.push_back(descriptor.alignedPtr(*this, getLoc()));
  if (ShapedType::isDynamic(start))
    words.push_back(descriptor.offset(*this, getLoc()));
  for (unsigned dim : llvm::seq<unsigned>(memref.getRank())) {
    if (memref.isDynamicDim(dim))
      words.push_back(descriptor.size(*this, getLoc(), dim));
    if (ShapedType::isDynamic(strides[dim]))
      words.push_back(descriptor.stride(*this, getLoc(), dim));
  }
}

Value AbiBuilder::castTo(Type type, Value value) {
  return UnrealizedConversionCastOp::create(*this, type, value).getResult(0);
}

Value AbiBuilder::unpack(Type type, function_ref<Value(Type)> next) {
  auto known = [&](int64_t value) {
    return ShapedType::isDynamic(value) ? next(getI64Type()) : constant(value);
  };
  auto memref = dyn_cast<MemRefType>(type);
  if (!memref)
    return castTo(type, next(converter.convertType(type)));
  auto descriptor =
      MemRefDescriptor::poison(*this, getLoc(), converter.convertType(type));
  auto [strides, start] = memref.getStridesAndOffset();
  Value data = next(getPointerType());
  descriptor.setAllocatedPtr(*this, getLoc(), data);
  descriptor.setAlignedPtr(*this, getLoc(), data);
  descriptor.setOffset(*this, getLoc(), known(start));
  for (unsigned dim : llvm::seq<unsigned>(memref.getRank())) {
    descriptor.setSize(*this, getLoc(), dim, known(memref.getDimSize(dim)));
    descriptor.setStride(*this, getLoc(), dim, known(strides[dim]));
  }
  return castTo(type, descriptor);
}

static void returnStatus(func::FuncOp function) {
  Type status = IntegerType::get(function.getContext(), 32);
  function.walk([&](func::ReturnOp terminator) {
    OpBuilder builder(terminator);
    terminator->setOperands(
        LLVM::ConstantOp::create(builder, terminator.getLoc(), status,
                                 static_cast<int64_t>(BATON_CODE_OK))
            .getResult());
  });
  function.removeArgAttrsAttr();
  function->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  function.setFunctionType(FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(), status));
}

void baton::adaptFunction(func::FuncOp function,
                          const LLVMTypeConverter &converter) {
  Block &entry = function.front();
  AbiBuilder b(function.getLoc(), OpBuilder::atBlockBegin(&entry), converter);
  unsigned count = entry.getNumArguments();
  Value call = entry.addArgument(b.getPointerType(), b.getLoc());
  Value tensors = b.loadPointer(call, offsetof(BatonCall, arguments));
  for (BlockArgument argument : entry.getArguments().drop_back()) {
    auto type = cast<MemRefType>(argument.getType());
    Value tensor =
        b.offset(tensors, argument.getArgNumber() * sizeof(BatonTensor));
    argument.replaceAllUsesWith(b.castTo(type, b.describe(type, tensor)));
  }
  entry.eraseArguments(0, count);
  returnStatus(function);
}

void baton::makeKernelBody(func::FuncOp kernel) {
  returnStatus(kernel);
  kernel.setName((kernel.getName() + ".body").str());
}

StringAttr baton::adaptKernel(func::FuncOp kernel,
                              const LLVMTypeConverter &converter) {
  AbiBuilder b(kernel.getLoc(), OpBuilder(kernel), converter);
  auto entry = func::FuncOp::create(
      b, kernel.getName(),
      b.getFunctionType(
          {b.getPointerType(), b.getIndexType(), b.getIndexType()},
          b.getI32Type()));
  entry.setPrivate();
  makeKernelBody(kernel);
  b.setInsertionPointToStart(entry.addEntryBlock());
  SmallVector<Value> arguments(entry.getArguments().drop_front());
  size_t position = 0;
  auto loadNext = [&](Type type) -> Value {
    return LLVM::LoadOp::create(
        b, type, b.offset(entry.getArgument(0), position++ * kWordBytes));
  };
  for (Type type : kernel.getArgumentTypes().drop_front(2))
    arguments.push_back(b.unpack(type, loadNext));
  func::ReturnOp::create(
      b, func::CallOp::create(b, kernel, arguments).getResults());
  return kernel.getNameAttr();
}
