// Lists of attributes as MLIR bytecode, with some left out and numbered.

#include "AttributeTable.h"
#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/Support/MemoryBuffer.h"

#include <thread>

using namespace mlir;
using namespace mlir::baton;

constexpr size_t kMaxInlineBytes = 1024;
constexpr StringLiteral kTableName = "table";

namespace {
/// Far above the codes of the builtin dialect's own attributes.
enum Code : uint16_t { PinCode = 1000, AffineMapCode, IntegerSetCode };
} // namespace

bool baton::isPin(Attribute attribute) {
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attribute))
    return dense.getRawData().size() > kMaxInlineBytes;
  return isa<FileLineColRange, DistinctAttr, DenseResourceElementsAttr>(
      attribute);
}

/// Upstream writes affine expressions as text, in which `a + (b + c)` and
/// `(a + b) + c` look the same, though they lower differently.
static void writeExpr(AffineExpr expr, DialectBytecodeWriter &writer) {
  writer.writeVarInt(static_cast<uint64_t>(expr.getKind()));
  if (auto binary = dyn_cast<AffineBinaryOpExpr>(expr)) {
    writeExpr(binary.getLHS(), writer);
    writeExpr(binary.getRHS(), writer);
  } else if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
    writer.writeSignedVarInt(dim.getPosition());
  } else if (auto symbol = dyn_cast<AffineSymbolExpr>(expr)) {
    writer.writeSignedVarInt(symbol.getPosition());
  } else {
    writer.writeSignedVarInt(cast<AffineConstantExpr>(expr).getValue());
  }
}

static LogicalResult readExpr(DialectBytecodeReader &reader, AffineExpr &expr) {
  uint64_t code = 0;
  if (failed(reader.readVarInt(code)))
    return failure();
  auto kind = static_cast<AffineExprKind>(code);
  if (kind <= AffineExprKind::LAST_AFFINE_BINARY_OP) {
    AffineExpr lhs, rhs;
    if (failed(readExpr(reader, lhs)) || failed(readExpr(reader, rhs)))
      return failure();
    expr = getAffineBinaryOpExpr(kind, lhs, rhs);
    return success();
  }
  int64_t value = 0;
  if (failed(reader.readSignedVarInt(value)))
    return failure();
  MLIRContext *context = reader.getContext();
  expr = kind == AffineExprKind::DimId ? getAffineDimExpr(value, context)
         : kind == AffineExprKind::SymbolId
             ? getAffineSymbolExpr(value, context)
             : getAffineConstantExpr(value, context);
  return success();
}

static void writeAffine(Code code, unsigned dims, unsigned symbols,
                        ArrayRef<AffineExpr> exprs, ArrayRef<bool> equalities,
                        DialectBytecodeWriter &writer) {
  writer.writeVarInt(code);
  writer.writeVarInt(dims);
  writer.writeVarInt(symbols);
  writer.writeList(exprs, [&](AffineExpr expr) { writeExpr(expr, writer); });
  writer.writeList(equalities, [&](bool flag) { writer.writeOwnedBool(flag); });
}

static LogicalResult readAffine(uint64_t code, DialectBytecodeReader &reader,
                                Attribute &attribute) {
  uint64_t dims = 0, symbols = 0;
  SmallVector<AffineExpr> exprs;
  SmallVector<bool> equalities;
  if (failed(reader.readVarInt(dims)) || failed(reader.readVarInt(symbols)) ||
      failed(reader.readList(
          exprs, [&](AffineExpr &expr) { return readExpr(reader, expr); })) ||
      failed(reader.readList(
          equalities, [&](bool &flag) { return reader.readBool(flag); })))
    return failure();
  if (code == AffineMapCode)
    attribute = AffineMapAttr::get(
        AffineMap::get(dims, symbols, exprs, reader.getContext()));
  else
    attribute =
        IntegerSetAttr::get(IntegerSet::get(dims, symbols, exprs, equalities));
  return success();
}

/// The reader has no use for what follows the index, but keys do.
static void writePin(Attribute pin, uint64_t index,
                     DialectBytecodeWriter &writer) {
  writer.writeVarInt(PinCode);
  writer.writeVarInt(index);
  if (auto distinct = dyn_cast<DistinctAttr>(pin))
    writer.writeOptionalAttribute(distinct.getReferencedAttr());
  else if (auto typed = dyn_cast<TypedAttr>(pin))
    writer.writeType(typed.getType());
}

static LogicalResult readPin(DialectBytecodeReader &reader,
                             ArrayRef<Attribute> pins, Attribute &attribute) {
  uint64_t index = 0;
  Attribute referenced;
  Type type;
  if (failed(reader.readVarInt(index)) || index >= pins.size() ||
      (isa<DistinctAttr>(pins[index]) &&
       failed(reader.readOptionalAttribute(referenced))) ||
      (isa<TypedAttr>(pins[index]) && failed(reader.readType(type))))
    return failure();
  attribute = pins[index];
  return success();
}

std::optional<std::string>
baton::writeAttributes(ArrayAttr table, PinNumbering numbering,
                       const std::vector<Attribute> &pins) {
  bool losesIdentity = false;
  BytecodeWriterConfig config;
  config.attachAttributeCallback([&](Attribute attribute,
                                     std::optional<StringRef> &,
                                     DialectBytecodeWriter &writer) {
    if (auto map = dyn_cast<AffineMapAttr>(attribute)) {
      AffineMap value = map.getValue();
      writeAffine(AffineMapCode, value.getNumDims(), value.getNumSymbols(),
                  value.getResults(), {}, writer);
      return success();
    }
    if (auto set = dyn_cast<IntegerSetAttr>(attribute)) {
      IntegerSet value = set.getValue();
      writeAffine(IntegerSetCode, value.getNumDims(), value.getNumSymbols(),
                  value.getConstraints(), value.getEqFlags(), writer);
      return success();
    }
    if (!isPin(attribute))
      return failure();
    std::optional<uint64_t> index = numbering(attribute);
    if (!index && !isa<DistinctAttr, DenseResourceElementsAttr>(attribute))
      return failure();
    losesIdentity |= !index;
    writePin(attribute, index.value_or(0), writer);
    return success();
  });

  MLIRContext *context = table.getContext();
  OperationState state(UnknownLoc::get(context),
                       UnrealizedConversionCastOp::getOperationName());
  state.addAttribute(kTableName, table);
  OwningOpRef<Operation *> carrier(Operation::create(state));
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  if (failed(writeBytecodeToFile(*carrier, stream, config)) || losesIdentity ||
      readAttributes(bytes, pins, context) != table)
    return std::nullopt;
  return bytes;
}

ArrayAttr baton::readAttributes(StringRef bytes, ArrayRef<Attribute> pins,
                                MLIRContext *context) {
  ScopedDiagnosticHandler silence(
      context, [thread = std::this_thread::get_id()](Diagnostic &) {
        return success(std::this_thread::get_id() == thread);
      });
  ParserConfig config(context, /*verifyAfterParse=*/false);
  // Succeeding without an attribute leaves the entry to its dialect.
  config.getBytecodeReaderConfig().attachAttributeCallback(
      [&](DialectBytecodeReader &reader, StringRef dialect,
          Attribute &attribute) {
        uint64_t code = 0;
        if (dialect != "builtin" || failed(reader.readVarInt(code)) ||
            code < PinCode)
          return success();
        return code == PinCode ? readPin(reader, pins, attribute)
                               : readAffine(code, reader, attribute);
      });
  // The reader wants its buffer aligned.
  std::unique_ptr<llvm::MemoryBuffer> buffer =
      llvm::MemoryBuffer::getMemBufferCopy(bytes);
  Block block;
  if (failed(readBytecodeFile(*buffer, &block, config)) || block.empty())
    return nullptr;
  return block.front().getAttrOfType<ArrayAttr>(kTableName);
}
