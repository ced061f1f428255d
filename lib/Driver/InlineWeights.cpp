// Saves the weights that were in a program's text.

#include "InlineWeights.h"
#include "baton/Dialect/Program.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::baton;
namespace json = llvm::json;

InlineWeights baton::takeInlineWeights(ModuleOp module) {
  InlineWeights weights;
  for (auto global : module.getOps<ml_program::GlobalOp>()) {
    auto value = dyn_cast_if_present<ElementsAttr>(global.getValueAttr());
    if (!isa_and_present<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(
            value) ||
        isa<SplatElementsAttr>(value))
      continue;
    weights.emplace_back(global.getSymNameAttr(), value);
    global.setValueAttr(
        ml_program::ExternAttr::get(module.getContext(), global.getType()));
  }
  // Widest elements first keeps every tensor aligned without gaps.
  llvm::stable_sort(weights, [](const auto &a, const auto &b) {
    return getElementBytes(a.second.getElementType()) >
           getElementBytes(b.second.getElementType());
  });
  return weights;
}

static void writeData(ElementsAttr value, raw_ostream &stream) {
  auto dense = dyn_cast<DenseElementsAttr>(value);
  if (dense && dense.getElementType().isInteger(1)) {
    for (bool bit : dense.getValues<bool>())
      stream << static_cast<char>(bit);
    return;
  }
  ArrayRef<char> data = dense
                            ? dense.getRawData()
                            : cast<DenseResourceElementsAttr>(value).getData();
  stream.write(data.data(), data.size());
}

void baton::writeSafetensors(const InlineWeights &weights,
                             raw_ostream &stream) {
  json::Object header;
  int64_t offset = 0;
  for (auto [name, value] : weights) {
    Type element = value.getElementType();
    // As the import leaves the type of the weight's global.
    if (element.isInteger())
      element =
          IntegerType::get(name.getContext(), element.getIntOrFloatBitWidth());
    int64_t end = offset + value.getNumElements() * getElementBytes(element);
    header[name.strref()] = json::Object{
        {"dtype",
         element.isInteger(1)
             ? "BOOL"
             : StringRef(getRuntimeTypeName(element).value_or("")).upper()},
        {"shape", json::Array(value.getShapedType().getShape())},
        {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text;
  llvm::raw_string_ostream(text) << json::Value(std::move(header));
  text.resize(llvm::alignTo(text.size() + 8, 64) - 8, ' ');
  llvm::support::endian::write<uint64_t>(stream, text.size(),
                                         llvm::endianness::little);
  stream << text;
  for (auto [name, value] : weights)
    writeData(value, stream);
}
