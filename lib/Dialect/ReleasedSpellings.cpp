// Reads the arrays and dictionaries that the first release wrote as attributes.

#include "baton/Dialect/Program.h"

using namespace mlir;
using namespace mlir::baton;

/// Null if the verifier refuses the parameters. The caller has the better
/// message for that.
template <typename Attr>
static Attr getIfValid(MLIRContext *context, auto... parameters) {
  return Attr::getChecked([] { return InFlightDiagnostic(); }, context,
                          parameters...);
}

/// An array held the parameters in their order.
template <typename Attr, typename... Parameters>
static Attr readArray(Attribute value) {
  auto array = dyn_cast_if_present<DenseI64ArrayAttr>(value);
  if (!array || array.size() != sizeof...(Parameters))
    return dyn_cast_if_present<Attr>(value);
  return [&]<size_t... Index>(std::index_sequence<Index...>) {
    return getIfValid<Attr>(value.getContext(),
                            static_cast<Parameters>(array[Index])...);
  }(std::index_sequence_for<Parameters...>());
}

static std::optional<int64_t> getInteger(DictionaryAttr entries,
                                         StringRef name) {
  auto integer = entries.getAs<IntegerAttr>(name);
  return integer ? integer.getValue().trySExtValue() : std::nullopt;
}

MeshAttr MeshAttr::read(Attribute value) {
  auto entries = dyn_cast_if_present<DictionaryAttr>(value);
  if (!entries || entries.size() != 2)
    return dyn_cast_if_present<MeshAttr>(value);
  return getIfValid<MeshAttr>(value.getContext(),
                              getInteger(entries, "stages").value_or(0),
                              getInteger(entries, "width").value_or(0));
}

ResultAttr ResultAttr::read(Attribute value) {
  auto entries = dyn_cast_if_present<DictionaryAttr>(value);
  auto type = entries ? entries.getAs<TypeAttr>("type") : nullptr;
  if (!type || !isa<RankedTensorType>(type.getValue()))
    return dyn_cast_if_present<ResultAttr>(value);
  return getIfValid<ResultAttr>(value.getContext(),
                                cast<RankedTensorType>(type.getValue()),
                                getInteger(entries, attr::kOutput),
                                BatchAttr::read(entries.get(attr::kBatch)),
                                getInteger(entries, attr::kShard));
}

EqualSizeAttr EqualSizeAttr::read(Attribute value) {
  return readArray<EqualSizeAttr, int64_t, int64_t, int64_t, int64_t>(value);
}

MicrobatchesAttr MicrobatchesAttr::read(Attribute value) {
  return readArray<MicrobatchesAttr, int64_t, int64_t, int64_t>(value);
}

PacingAttr PacingAttr::read(Attribute value) {
  return readArray<PacingAttr, int64_t, int64_t, bool, bool>(value);
}

BatchAttr BatchAttr::read(Attribute value) {
  return readArray<BatchAttr, int64_t, int64_t>(value);
}

RowsAttr RowsAttr::read(Attribute value) {
  return readArray<RowsAttr, int64_t, int64_t>(value);
}

StreamedAttr StreamedAttr::read(Attribute value) {
  return readArray<StreamedAttr, int64_t, int64_t>(value);
}
