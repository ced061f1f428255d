// Parses a program, however its file was saved.

#include "ReadSource.h"
#include "baton/Import/Import.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;
using namespace mlir::baton;

/// MLIR's parser recurses on brackets, and has no limit of its own.
constexpr int kMaxNesting = 200;

Location baton::getFileLoc(StringRef path, MLIRContext *context) {
  return FileLineColLoc::get(context, path == "-" ? "<stdin>" : path, 0, 0);
}

static LogicalResult checkNesting(const llvm::MemoryBuffer &buffer,
                                  MLIRContext *context) {
  StringRef text = buffer.getBuffer();
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    StringRef pair = text.substr(i, 2);
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i)
        i += text[i] == '\\';
    } else if (pair == "//") {
      i = std::min(text.find('\n', i), text.size());
    } else if (pair == "->" || pair == "<=" || pair == ">=") {
      ++i;
    } else if (StringRef(")]}>").contains(c)) {
      depth = std::max(depth - 1, 0);
    } else if (StringRef("([{<").contains(c) && ++depth > kMaxNesting) {
      StringRef before = text.take_front(i);
      return emitError(FileLineColLoc::get(
                 context, buffer.getBufferIdentifier(), before.count('\n') + 1,
                 i - before.rfind('\n')))
             << "brackets may nest at most " << kMaxNesting << " deep";
    }
  }
  return success();
}

/// Editors on Windows add a byte-order mark, and its shell writes UTF-16.
static std::unique_ptr<llvm::MemoryBuffer>
toPlainUtf8(std::unique_ptr<llvm::MemoryBuffer> buffer) {
  StringRef text = buffer->getBuffer();
  ArrayRef<char> bytes(text.data(), text.size());
  std::string converted;
  if (llvm::hasUTF16ByteOrderMark(bytes) && text.size() % 2 == 0 &&
      llvm::convertUTF16ToUTF8String(bytes, converted))
    text = converted;
  else if (!text.consume_front("\xEF\xBB\xBF"))
    return buffer;
  return llvm::MemoryBuffer::getMemBufferCopy(text,
                                              buffer->getBufferIdentifier());
}

static StringRef getAdvice(StringRef text) {
  StringRef advice = getExportAdvice(text);
  return !advice.empty() ? advice
                         : "Baton reads the syntax of MLIR 22; if an older "
                           "MLIR wrote this file, export the model again";
}

OwningOpRef<ModuleOp> baton::readSource(StringRef path,
                                        llvm::SourceMgr &sources,
                                        MLIRContext *context) {
  Location file = getFileLoc(path, context);
  llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> opened =
      llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!opened) {
    emitError(file) << "cannot read the program: "
                    << opened.getError().message();
    return nullptr;
  }
  const llvm::MemoryBuffer &buffer = *sources.getMemoryBuffer(
      sources.AddNewSourceBuffer(toPlainUtf8(std::move(*opened)), SMLoc()));
  if (!isBytecode(buffer) && failed(checkNesting(buffer, context)))
    return nullptr;
  auto module = parseSourceFile<ModuleOp>(sources, ParserConfig(context));
  if (!module)
    emitRemark(file) << getAdvice(buffer.getBuffer());
  else if (isa<UnknownLoc>(module->getLoc()))
    (*module)->setLoc(file);
  return module;
}
