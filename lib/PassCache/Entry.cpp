// What some consecutive passes did to an op, as it is stored.

#include "Entry.h"
#include "AttributeTable.h"
#include "Bytes.h"

using namespace mlir;
using namespace mlir::baton;

void Record::absorb(const Record &other) {
  for (auto [leaf, count] : other.executions)
    executions[leaf] += count;
  conditions |= other.conditions;
  innerPasses.insert(other.innerPasses.begin(), other.innerPasses.end());
  tainted |= other.tainted;
}

bool Entry::hasNewLocations(const Content &input) const {
  DenseSet<Attribute> known(input.pins.begin(), input.pins.end());
  bool found = llvm::any_of(output.pins, [&](Attribute pin) {
    return isa<FileLineColRange>(pin) && !known.contains(pin);
  });
  for (const Messages &messages : record.diagnostics)
    for (const Message &message : messages)
      Attribute(message.loc).walk([&](FileLineColRange place) {
        found |= !known.contains(place);
      });
  return found;
}

std::optional<std::string> Entry::encode(const Content &input,
                                         size_t firstLeaf) const {
  DenseMap<Attribute, uint64_t> indices(input.pins.size());
  for (auto [index, pin] : llvm::enumerate(input.pins))
    indices[pin] = index;
  ByteWriter out;
  SmallVector<Attribute> literals;
  auto writeAttribute = [&](Attribute attribute) {
    auto found = indices.find(attribute);
    out.number(found == indices.end() ? 0 : found->second + 1);
    if (found == indices.end())
      literals.push_back(attribute);
  };

  out.digest(output.digest);
  out.digest(conditions);
  out.number(record.conditions);
  out.number(static_cast<uint64_t>(record.seconds * 1e6));
  out.number(output.pins.size());
  llvm::for_each(output.pins, writeAttribute);
  out.number(record.diagnostics.size());
  for (const Messages &messages : record.diagnostics) {
    out.number(messages.size());
    for (const Message &message : messages) {
      writeAttribute(message.loc);
      out.number(static_cast<uint64_t>(message.severity));
      out.number(message.isAttached);
      out.string(message.text);
    }
  }
  out.number(record.executions.size());
  for (auto [leaf, count] : record.executions) {
    out.number(leaf - firstLeaf);
    out.number(count);
  }
  out.number(record.innerPasses.size());
  for (const auto &[name, code] : record.innerPasses) {
    out.string(name);
    out.digest(code);
  }

  std::optional<std::string> table = "";
  if (!literals.empty())
    table = writeAttributes(
        ArrayAttr::get(literals.front().getContext(), literals),
        [&](Attribute pin) -> std::optional<uint64_t> {
          auto found = indices.find(pin);
          if (found == indices.end())
            return std::nullopt;
          return found->second;
        },
        input.pins);
  if (!table)
    return std::nullopt;
  ByteWriter whole;
  whole.string(*table);
  return whole.bytes + out.bytes;
}

std::optional<Entry> Entry::decode(StringRef bytes, const Content &input,
                                   size_t firstLeaf, MLIRContext *context) {
  ByteReader in(bytes);
  ArrayRef<Attribute> literals;
  if (StringRef table = in.string(); !table.empty()) {
    ArrayAttr attributes = readAttributes(table, input.pins, context);
    if (!attributes)
      return std::nullopt;
    literals = attributes.getValue();
  }
  auto readAttribute = [&] {
    uint64_t code = in.number();
    return code == 0 ? literals.consume_front() : input.pins[code - 1];
  };

  Entry entry;
  Record &record = entry.record;
  entry.output.digest = in.digest();
  entry.conditions = in.digest();
  record.conditions = in.number();
  record.seconds = static_cast<double>(in.number()) / 1e6;
  entry.output.pins.resize(in.number());
  std::ranges::generate(entry.output.pins, readAttribute);
  record.diagnostics.resize(in.number());
  for (Messages &messages : record.diagnostics)
    for (uint64_t count = in.number(); count > 0; --count)
      messages.push_back({cast<LocationAttr>(readAttribute()),
                          static_cast<DiagnosticSeverity>(in.number()),
                          in.number() != 0, in.string().str()});
  for (uint64_t count = in.number(); count > 0; --count) {
    size_t leaf = firstLeaf + in.number();
    record.executions[leaf] = in.number();
  }
  for (uint64_t count = in.number(); count > 0; --count) {
    StringRef name = in.string();
    record.innerPasses.emplace(name, in.digest());
  }
  return entry;
}
