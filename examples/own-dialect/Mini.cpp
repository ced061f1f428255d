// Mini's dialect and its code generator.

#include "Mini.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"

using namespace mlir;

#include "MiniDialect.cpp.inc"
#define GET_OP_CLASSES
#include "MiniOps.cpp.inc"

void mini::MiniDialect::initialize() {
  addOperations<DenseOp, NormalizeOp, AddOp>();
}

LogicalResult mini::emitC(Block &block, function_ref<std::string(Value)> name,
                          raw_ostream &os) {
  for (Operation &op : block.without_terminator()) {
    StringRef kernel = TypeSwitch<Operation *, StringRef>(&op)
                           .Case([](DenseOp dense) {
                             return dense.getRelu() ? "MiniRelu" : "MiniDense";
                           })
                           .Case([](NormalizeOp) { return "MiniNormalize"; })
                           .Case([](AddOp) { return "MiniAdd"; })
                           .Default(StringRef());
    if (kernel.empty())
      return op.emitOpError("has no kernel in Mini");
    os << "  if (!miniLaunch(stream, " << kernel << ", &"
       << name(op.getOperands().front()) << ", &"
       << name(op.getOperands().back()) << ", &" << name(op.getResult(0))
       << "))\n    return \"a launch failed\";\n";
  }
  return success();
}

LogicalResult mini::compileC(StringRef text, bool forGpu, StringRef library) {
  std::string source = (library + ".c").str();
  llvm::FileRemover remover(source);
  if (llvm::sys::writeFileWithEncoding(source, text))
    return failure();
  SmallVector<StringRef> command = {MINI_CC,     "-shared",  "-fPIC",   "-O2",
                                    "-o",        library,    source,    "-I",
                                    MINI_SOURCE, "-include", "launch.h"};
  StringRef(MINI_FLAGS).split(command, '|');
  StringRef(forGpu ? MINI_GPU_KERNELS : MINI_HOST_KERNELS).split(command, '|');
  return success(llvm::sys::ExecuteAndWait(MINI_CC, command) == 0);
}
