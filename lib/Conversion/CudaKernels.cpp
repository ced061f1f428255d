// Lowers the module of GPU kernels to the LLVM and NVVM dialects.

#include "CudaKernels.h"
#include "CallingConvention.h"
#include "ScalarLowering.h"
#include "baton/runtime/abi.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::baton;

/// LLVM would divide and multiply back, which is wrong for large quotients.
static void lowerRemainders(ModuleOp kernels) {
  SmallVector<LLVM::FRemOp> remainders;
  kernels.walk([&](LLVM::FRemOp op) { remainders.push_back(op); });
  for (LLVM::FRemOp op : remainders) {
    IRRewriter rewriter(op);
    Location loc = op.getLoc();
    bool widens = op.getType().isF16();
    Type type = widens ? rewriter.getF32Type() : op.getType();
    SmallVector<Value> operands(op->getOperands());
    if (widens)
      for (Value &operand : operands)
        operand = LLVM::FPExtOp::create(rewriter, loc, type, operand);
    LLVM::LLVMFuncOp fmod = *LLVM::lookupOrCreateFn(
        rewriter, kernels, type.isF32() ? "__nv_fmodf" : "__nv_fmod",
        {type, type}, type);
    Value result =
        LLVM::CallOp::create(rewriter, loc, fmod, operands).getResult();
    if (widens)
      result = LLVM::FPTruncOp::create(rewriter, loc, op.getType(), result);
    rewriter.replaceOp(op, result);
  }
}

/// Puts an entry point that calls `kernel` in its place, and returns its name.
static StringAttr addEntryPoint(func::FuncOp kernel,
                                const LLVMTypeConverter &converter) {
  AbiBuilder b(kernel.getLoc(), OpBuilder(kernel), converter);
  auto entry =
      func::FuncOp::create(b, kernel.getName(), b.getFunctionType({}, {}));
  makeKernelBody(kernel);
  Block *block = entry.addEntryBlock();
  b.setInsertionPointToStart(block);
  auto addParameter = [&](Type type) -> Value {
    return block->addArgument(type, b.getLoc());
  };
  Value failure = addParameter(b.getPointerType());
  SmallVector<Value> arguments;
  for (Type type : kernel.getArgumentTypes())
    arguments.push_back(b.unpack(type, addParameter));
  entry.setFunctionType(b.getFunctionType(block->getArgumentTypes(), {}));

  // Later kernels run on what a failed one left, so only the first may write.
  Value status = func::CallOp::create(b, kernel, arguments).getResult(0);
  Block *check = entry.addBlock();
  Block *report = entry.addBlock();
  Block *end = entry.addBlock();
  auto branchIfOk = [&](Value code, Block *ok, Block *failed) {
    LLVM::CondBrOp::create(
        b,
        LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, code,
                             LLVM::ZeroOp::create(b, code.getType())),
        ok, failed);
  };
  branchIfOk(status, end, check);
  b.setInsertionPointToStart(check);
  branchIfOk(LLVM::LoadOp::create(b, status.getType(), failure), report, end);
  b.setInsertionPointToStart(report);
  LLVM::StoreOp::create(b, status, failure);
  LLVM::BrOp::create(b, end);
  b.setInsertionPointToStart(end);
  func::ReturnOp::create(b);
  return entry.getNameAttr();
}

LogicalResult baton::lowerCudaKernels(ModuleOp kernels, Manifest &manifest) {
  MLIRContext *context = kernels.getContext();
  RewritePatternSet shuffles(context);
  populateGpuShufflePatterns(shuffles);
  walkAndApplyPatterns(kernels, std::move(shuffles));

  LLVMTypeConverter converter(context);
  DenseSet<StringAttr> entries;
  DenseSet<StringAttr> bodies;
  for (auto kernel : llvm::to_vector(kernels.getOps<func::FuncOp>())) {
    if (!kernel->hasAttr(attr::kKernel))
      continue;
    entries.insert(addEntryPoint(kernel, converter));
    bodies.insert(kernel.getNameAttr());
  }

  // What PTX has no instruction for comes from libdevice, which names its
  // functions like the C library's after a prefix.
  if (failed(lowerToLibraryCalls(kernels, [](Operation *op) {
        return isa<math::AcosOp, math::AsinOp, math::AtanOp, math::Atan2Op,
                   math::CosOp, math::CoshOp, math::ExpOp, math::Exp2Op,
                   math::LogOp, math::Log2Op, math::Log10Op, math::PowFOp,
                   math::SinOp, math::SinhOp, math::TanOp, math::TanhOp>(op);
      })))
    return failure();
  SymbolTable symbols(kernels);
  for (auto function : kernels.getOps<func::FuncOp>())
    if (function.isExternal() &&
        failed(symbols.rename(function, "__nv_" + function.getName().str())))
      return failure();

  // With the least benefit, since these would send all math to libdevice.
  RewritePatternSet patterns(context);
  populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/0);
  if (failed(lowerToLLVM(kernels, converter, std::move(patterns), manifest)))
    return failure();
  lowerRemainders(kernels);
  annotateKernelBodies(kernels, bodies);
  Builder builder(context);
  for (auto function : kernels.getOps<LLVM::LLVMFuncOp>()) {
    if (!entries.contains(function.getNameAttr()))
      continue;
    markPointersNoAlias(function);
    function->setAttr("nvvm.kernel", builder.getUnitAttr());
    function->setAttr("nvvm.maxntid",
                      builder.getDenseI32ArrayAttr(BATON_CUDA_BLOCK_THREADS));
    // Otherwise ptxas spills a few registers to fit one more block.
    function->setAttr("nvvm.minctasm", builder.getI32IntegerAttr(1));
  }
  return success();
}
