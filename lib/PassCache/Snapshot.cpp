// An op as bytes, which serve both as its key and to restore it.
//
// The bytes are a table of attributes, the ops in pre-order, the uses of each
// value and block, and the digests of the pins. Operands and successors are
// written only as those uses, which needs no forward references.

#include "Snapshot.h"
#include "AttributeTable.h"
#include "Bytes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/OwningOpRef.h"

#include <chrono>

using namespace mlir;
using namespace mlir::baton;

void baton::hashLocations(const Content &content, Hasher &hasher) {
  ByteWriter out;
  StringAttr lastFile;
  for (Attribute pin : content.pins) {
    auto place = dyn_cast<FileLineColRange>(pin);
    if (!place)
      continue;
    out.number(place.getFilename() != lastFile);
    if (place.getFilename() != lastFile)
      out.string(lastFile = place.getFilename());
    for (unsigned number : {place.getStartLine(), place.getStartColumn(),
                            place.getEndLine(), place.getEndColumn()})
      out.number(number);
  }
  hasher.add(Digest::of(out.bytes));
}

static Digest hashData(ArrayRef<char> data) {
  return Digest::of({data.data(), data.size()});
}

std::optional<Digest> ConstantDigests::get(Attribute constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  AsmResourceBlob *blob =
      resource ? resource.getRawHandle().getBlob() : nullptr;
  if (!blob || !blob->isMutable()) {
    std::scoped_lock lock(mutex);
    if (auto found = digests.find(constant); found != digests.end())
      return found->second;
  }
  Hasher hasher;
  if (resource)
    hasher.add(resource.getRawHandle().getKey());
  else
    hasher.add(hashData(cast<DenseElementsAttr>(constant).getRawData()));
  if (blob)
    hasher.add(hashData(blob->getData())).add(blob->getDataAlignment());
  Digest digest = hasher.finish();
  std::scoped_lock lock(mutex);
  if (digests.try_emplace(constant, digest).first->second != digest)
    return std::nullopt;
  return digest;
}

namespace {
/// The values and blocks of some ops, in the order of writing.
struct Definitions {
  std::vector<Value> values;
  std::vector<Block *> blocks;
};

class Writer {
public:
  std::optional<Snapshot> write(Operation *root, ConstantDigests &constants,
                                Snapshot::Depth depth);

private:
  uint64_t numberPin(Attribute pin);
  void writeAttribute(Attribute attribute);
  void writeType(Type type);
  void writeShell(Operation *op);
  void writeOp(Operation *op);
  bool writeUses(auto uses, bool areOperands);

  ByteWriter out;
  std::vector<Attribute> table, pins;
  DenseMap<const void *, uint64_t> tableIndices, pinIndices;
  /// Making the attribute is slow, and most ops' properties are the same bytes.
  DenseMap<std::pair<OperationName, StringRef>, Attribute> properties;
  Definitions definitions;
  /// The numbers of each op's first operand and first successor.
  DenseMap<Operation *, std::pair<unsigned, unsigned>> firstSlots;
  unsigned operands = 0, successors = 0, usesWritten = 0;
};

class Reader {
public:
  Reader(ByteReader &in, ArrayAttr table, ArrayRef<Attribute> pins)
      : in(in), table(table.getValue()), pins(pins), names(table.size()) {
    placeholder.addArgument(NoneType::get(table.getContext()),
                            UnknownLoc::get(table.getContext()));
  }

  OwningOpRef<Operation *> read();

private:
  Attribute readAttribute();
  Type readType() { return cast<TypeAttr>(readAttribute()).getValue(); }
  OperationName readName();
  bool setProperties(Operation *op, Attribute value);
  Operation *readOp();
  void readUses(auto definition, auto &slots);

  ByteReader &in;
  ArrayRef<Attribute> table, pins;
  std::vector<std::optional<OperationName>> names;
  DenseMap<std::pair<OperationName, Attribute>, Operation *> withProperties;
  Definitions definitions;
  /// What operands and successors point to until the uses have been read.
  Block placeholder;
  std::vector<OpOperand *> operands;
  std::vector<BlockOperand *> successors;
  bool exact = true;
};
} // namespace

uint64_t Writer::numberPin(Attribute pin) {
  auto [found, isNew] = pinIndices.try_emplace(pin.getImpl(), pins.size());
  if (isNew)
    pins.push_back(pin);
  return found->second;
}

/// Zero is null, odd numbers are pins, and even ones are in the table.
void Writer::writeAttribute(Attribute attribute) {
  if (!attribute)
    return out.number(0);
  if (isa<FileLineColRange>(attribute))
    return out.number(2 * numberPin(attribute) + 1);
  auto [found, isNew] =
      tableIndices.try_emplace(attribute.getImpl(), table.size());
  if (isNew)
    table.push_back(attribute);
  out.number(2 * found->second + 2);
}

void Writer::writeType(Type type) {
  auto [found, isNew] = tableIndices.try_emplace(type.getImpl(), table.size());
  if (isNew)
    table.push_back(TypeAttr::get(type));
  out.number(2 * found->second + 2);
}

void Writer::writeShell(Operation *op) {
  writeAttribute(op->getName().getIdentifier());
  writeAttribute(LocationAttr(op->getLoc()));
  writeAttribute(op->getRawDictionaryAttrs());
  if (op->getPropertiesStorageSize() == 0)
    return writeAttribute(nullptr);
  StringRef storage(op->getPropertiesStorage().as<const char *>(),
                    op->getName().getOpPropertyByteSize());
  auto [found, isNew] = properties.try_emplace({op->getName(), storage});
  if (isNew)
    found->second = op->getPropertiesAsAttribute();
  writeAttribute(found->second);
}

void Writer::writeOp(Operation *op) {
  writeShell(op);
  for (unsigned count : {op->getNumOperands(), op->getNumSuccessors(),
                         op->getNumRegions(), op->getNumResults()})
    out.number(count);
  if (op->getNumOperands() + op->getNumSuccessors() > 0)
    firstSlots[op] = {operands, successors};
  operands += op->getNumOperands();
  successors += op->getNumSuccessors();
  for (Value result : op->getResults()) {
    writeType(result.getType());
    definitions.values.push_back(result);
  }
  for (Region &region : op->getRegions()) {
    out.number(region.getBlocks().size());
    for (Block &block : region) {
      definitions.blocks.push_back(&block);
      out.number(block.getNumArguments());
      for (Value argument : block.getArguments()) {
        writeType(argument.getType());
        writeAttribute(LocationAttr(argument.getLoc()));
        definitions.values.push_back(argument);
      }
      for (Operation &nested : block) {
        out.number(1);
        writeOp(&nested);
      }
      out.number(0);
    }
  }
}

bool Writer::writeUses(auto uses, bool areOperands) {
  for (auto &use : uses) {
    auto found = firstSlots.find(use.getOwner());
    if (found == firstSlots.end())
      return false;
    auto [operand, successor] = found->second;
    out.number(1 + use.getOperandNumber() +
               (areOperands ? operand : successor));
    ++usesWritten;
  }
  out.number(0);
  return true;
}

std::optional<Snapshot> Writer::write(Operation *root,
                                      ConstantDigests &constants,
                                      Snapshot::Depth depth) {
  if (depth == Snapshot::Depth::Whole)
    writeOp(root);
  else
    writeShell(root);
  for (Value value : definitions.values)
    if (!writeUses(value.getUses(), /*areOperands=*/true))
      return std::nullopt;
  for (Block *block : definitions.blocks)
    if (!writeUses(block->getUses(), /*areOperands=*/false))
      return std::nullopt;
  // Otherwise some value is defined outside.
  if (usesWritten != operands + successors)
    return std::nullopt;

  Snapshot snapshot;
  snapshot.attributes = ArrayAttr::get(root->getContext(), table);
  std::optional<std::string> attributes = writeAttributes(
      snapshot.attributes, [&](Attribute pin) { return numberPin(pin); }, pins);
  if (!attributes)
    return std::nullopt;
  for (auto [index, pin] : llvm::enumerate(pins)) {
    if (!isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(pin))
      continue;
    std::optional<Digest> digest = constants.get(pin);
    if (!digest)
      return std::nullopt;
    out.number(index);
    out.digest(*digest);
  }
  ByteWriter whole;
  whole.string(*attributes);
  snapshot.bytes = std::move(whole.bytes) + out.bytes;
  snapshot.content = {Digest::of(snapshot.bytes), std::move(pins)};
  return snapshot;
}

Attribute Reader::readAttribute() {
  uint64_t code = in.number();
  if (code == 0)
    return nullptr;
  return code % 2 == 1 ? pins[code / 2] : table[code / 2 - 1];
}

OperationName Reader::readName() {
  uint64_t index = in.number() / 2 - 1;
  if (!names[index]) {
    auto name = cast<StringAttr>(table[index]);
    name.getContext()->getOrLoadDialect(name.strref().split('.').first);
    names[index].emplace(name, name.getContext());
  }
  return *names[index];
}

bool Reader::setProperties(Operation *op, Attribute value) {
  if (op->getPropertiesStorageSize() == 0)
    return !value;
  auto [found, isNew] = withProperties.try_emplace({op->getName(), value}, op);
  if (!isNew) {
    op->copyProperties(found->second->getPropertiesStorage());
    return true;
  }
  // A default that a pass removed would come back, for one.
  return (!value || succeeded(op->setPropertiesFromAttribute(
                        value, [] { return InFlightDiagnostic(); }))) &&
         op->getPropertiesAsAttribute() == value;
}

Operation *Reader::readOp() {
  OperationName name = readName();
  Location loc = cast<LocationAttr>(readAttribute());
  auto attributes = cast<DictionaryAttr>(readAttribute());
  Attribute properties = readAttribute();
  SmallVector<Value> noOperands(in.number(), placeholder.getArgument(0));
  SmallVector<Block *> noSuccessors(in.number(), &placeholder);
  unsigned regions = in.number();
  SmallVector<Type> types(in.number());
  for (Type &type : types)
    type = readType();
  Operation *op = Operation::create(loc, name, types, noOperands, attributes,
                                    nullptr, noSuccessors, regions);
  exact &= setProperties(op, properties) &&
           op->getRawDictionaryAttrs() == attributes;
  llvm::append_range(operands, llvm::make_pointer_range(op->getOpOperands()));
  for (BlockOperand &successor : op->getBlockOperands())
    successors.push_back(&successor);
  for (Value result : op->getResults())
    definitions.values.push_back(result);
  for (Region &region : op->getRegions()) {
    for (uint64_t blocks = in.number(); blocks > 0; --blocks) {
      Block &block = region.emplaceBlock();
      definitions.blocks.push_back(&block);
      for (uint64_t arguments = in.number(); arguments > 0; --arguments) {
        Type type = readType();
        definitions.values.push_back(
            block.addArgument(type, cast<LocationAttr>(readAttribute())));
      }
      while (in.number() != 0)
        block.push_back(readOp());
    }
  }
  return op;
}

/// A new use goes to the front of its list.
void Reader::readUses(auto definition, auto &slots) {
  SmallVector<uint64_t> uses;
  while (uint64_t use = in.number())
    uses.push_back(use - 1);
  for (uint64_t use : llvm::reverse(uses))
    slots[use]->set(definition);
}

OwningOpRef<Operation *> Reader::read() {
  OwningOpRef<Operation *> root(readOp());
  for (Value value : definitions.values)
    readUses(value, operands);
  for (Block *block : definitions.blocks)
    readUses(block, successors);
  return exact ? std::move(root) : nullptr;
}

std::optional<Snapshot>
Snapshot::take(Operation *op, ConstantDigests &constants, Depth depth) {
  auto start = std::chrono::steady_clock::now();
  std::optional<Snapshot> snapshot = Writer().write(op, constants, depth);
  std::chrono::duration<double> elapsed =
      std::chrono::steady_clock::now() - start;
  if (snapshot)
    snapshot->seconds = elapsed.count();
  return snapshot;
}

LogicalResult Snapshot::restore(Operation *op, StringRef bytes,
                                ArrayRef<Attribute> pins) {
  ByteReader in(bytes);
  ArrayAttr table = readAttributes(in.string(), pins, op->getContext());
  OwningOpRef<Operation *> restored =
      table ? Reader(in, table, pins).read() : nullptr;
  if (!restored || (*restored)->getName() != op->getName())
    return failure();
  op->setLoc((*restored)->getLoc());
  op->setDiscardableAttrs((*restored)->getRawDictionaryAttrs());
  if (op->getPropertiesStorageSize() > 0)
    op->copyProperties((*restored)->getPropertiesStorage());
  for (auto [to, from] : llvm::zip(op->getRegions(), (*restored)->getRegions()))
    to.takeBody(from);
  return success();
}

StringRef Snapshot::getAttributeBytes() const {
  return ByteReader(bytes).string();
}

SetVector<StringAttr> Snapshot::getReferencedSymbols() const {
  SetVector<StringAttr> names;
  Attribute(attributes).walk([&](SymbolRefAttr reference) {
    names.insert(reference.getRootReference());
  });
  return names;
}
