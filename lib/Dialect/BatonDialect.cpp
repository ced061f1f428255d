// Registers the dialect, and verifies its attributes on other dialects' ops.

#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/Program.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::baton;

#include "baton/Dialect/BatonDialect.cpp.inc"
#include "baton/Dialect/BatonEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "baton/Dialect/BatonTypes.cpp.inc"

namespace {
struct BatonInlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void BatonDialect::initialize() {
  addTypes<TicketType>();
  addOperations<
#define GET_OP_LIST
#include "baton/Dialect/BatonOps.cpp.inc"
      ,
#define GET_OP_LIST
#include "baton/Dialect/InternalOps.cpp.inc"
      >();
  addInterfaces<BatonInlinerInterface>();
}

Type TicketType::parse(AsmParser &parser) {
  RankedTensorType payload;
  if (parser.parseLess())
    return {};
  if (failed(parser.parseOptionalGreater()) &&
      (parser.parseType(payload) || parser.parseGreater()))
    return {};
  return get(parser.getContext(), payload);
}

void TicketType::print(AsmPrinter &printer) const {
  printer << '<';
  if (getPayload())
    printer << Type(getPayload());
  printer << '>';
}

static bool isIntegerIn(Attribute attribute, int64_t low, int64_t high) {
  auto integer = dyn_cast_if_present<IntegerAttr>(attribute);
  std::optional<int64_t> value =
      integer ? integer.getValue().trySExtValue() : std::nullopt;
  return value && *value >= low && *value <= high;
}

static bool isIntegerArray(Attribute attribute, int64_t size) {
  auto array = dyn_cast<DenseI64ArrayAttr>(attribute);
  return array && array.size() == size &&
         llvm::all_of(array.asArrayRef(), [](int64_t n) { return n >= 0; });
}

static bool isTensorType(Attribute attribute) {
  auto type = dyn_cast<TypeAttr>(attribute);
  return type && isa<RankedTensorType>(type.getValue());
}

static bool isArrayOf(Attribute attribute,
                      function_ref<bool(Attribute)> isElement) {
  auto array = dyn_cast<ArrayAttr>(attribute);
  return array && llvm::all_of(array, isElement);
}

static LogicalResult require(bool holds, Operation *op,
                             NamedAttribute attribute, const Twine &rule) {
  if (holds)
    return success();
  return emitError(op->getLoc())
         << attribute.getName().getValue() << " must be " << rule << ", but is "
         << attribute.getValue();
}

static LogicalResult verifyModuleAttribute(Operation *op,
                                           NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == attr::kMesh) {
    auto mesh = dyn_cast<DictionaryAttr>(value);
    return require(mesh && mesh.size() == 2 &&
                       isIntegerIn(mesh.get("stages"), 1, kMaxStages) &&
                       isIntegerIn(mesh.get("width"), 1, kMaxStages),
                   op, attribute,
                   "{stages = S, width = W} with both from 1 to " +
                       Twine(kMaxStages));
  }
  if (name == attr::kInputs || name == attr::kOutputs)
    return require(isArrayOf(value, isTensorType), op, attribute,
                   "an array of tensor types");
  if (name == attr::kEqualSizes)
    return require(
        isArrayOf(value, [](Attribute row) { return isIntegerArray(row, 4); }),
        op, attribute, "rows of four indices");
  if (name == attr::kMicrobatches)
    return require(isIntegerArray(value, 3), op, attribute,
                   "a count, an input and a dimension");
  if (name == attr::kWidth)
    return require(isIntegerIn(value, 1, kMaxStages), op, attribute, "a width");
  if (name == attr::kMemoryBudget)
    return require(isIntegerIn(value, 1, INT64_MAX), op, attribute, "a size");
  if (name == attr::kInputShards)
    return require(isa<DenseI64ArrayAttr>(value), op, attribute,
                   "a dimension for each input");
  if (name == attr::kPacing)
    return require(isIntegerArray(value, 4), op, attribute,
                   "a chain length, a depth and two flags");
  if (name == attr::kSites)
    return require(isArrayOf(value, llvm::IsaPred<LocationAttr>), op, attribute,
                   "an array of locations");
  if (name == attr::kManifest || name == attr::kWorkload)
    return require(isa<StringAttr>(value), op, attribute, "a string");
  return emitError(op->getLoc()) << name << " is not an attribute of modules";
}

LogicalResult BatonDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  if (isa<ModuleOp>(op))
    return verifyModuleAttribute(op, attribute);
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (isa<OffloadOp, OffloadBufferOp>(op) && name == attr::kBatch)
    return require(isArrayOf(value,
                             [](Attribute axis) {
                               return isIntegerArray(axis, 0) ||
                                      isIntegerArray(axis, 2);
                             }) &&
                       cast<ArrayAttr>(value).size() == op->getNumOperands(),
                   op, attribute, "an axis for each tensor");
  if (isa<FunctionOpInterface>(op)) {
    if (name == attr::kStage)
      return require(isIntegerIn(value, 0, kMaxStages - 1), op, attribute,
                     "an integer from 0 to " + Twine(kMaxStages - 1));
    if (llvm::is_contained(
            {attr::kRowwise, attr::kEntry, attr::kPrepare, attr::kKernel},
            name))
      return require(isa<UnitAttr>(value), op, attribute,
                     "written without a value");
    if (name == attr::kResults)
      return require(isArrayOf(value, llvm::IsaPred<DictionaryAttr>), op,
                     attribute, "an array of dictionaries");
  }
  return emitError(op->getLoc())
         << name << " is not an attribute of '" << op->getName() << "'";
}

static LogicalResult verifyShard(Operation *op, Type type,
                                 NamedAttribute attribute) {
  auto shaped = dyn_cast<ShapedType>(type);
  return require(shaped && shaped.hasRank() &&
                     isIntegerIn(attribute.getValue(), 0, shaped.getRank() - 1),
                 op, attribute, "one of its tensor's dimensions");
}

LogicalResult BatonDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                     unsigned index,
                                                     NamedAttribute attribute) {
  if (auto function = dyn_cast<FunctionOpInterface>(op);
      function && attribute.getName() == attr::kShard)
    return verifyShard(op, function.getArgumentTypes()[index], attribute);
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == attr::kParam || name == attr::kInline)
    return require(isa<StringAttr>(value), op, attribute,
                   "the weight's name as a string");
  if (name == attr::kInput)
    return require(isIntegerIn(value, 0, INT32_MAX), op, attribute, "an index");
  if (name == attr::kBatch)
    return require(isIntegerArray(value, 2), op, attribute,
                   "a dimension and a factor");
  if (name == attr::kRows || name == attr::kStreamed)
    return require(isIntegerArray(value, 2), op, attribute, "two numbers");
  if (name == attr::kPrepared)
    return require(isa<FlatSymbolRefAttr>(value), op, attribute, "a function");
  return emitError(op->getLoc()) << name << " is not an attribute of arguments";
}

LogicalResult BatonDialect::verifyRegionResultAttribute(
    Operation *op, unsigned, unsigned index, NamedAttribute attribute) {
  if (auto function = dyn_cast<FunctionOpInterface>(op);
      function && attribute.getName() == attr::kShard)
    return verifyShard(op, function.getResultTypes()[index], attribute);
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == attr::kOutput)
    return require(isIntegerIn(value, 0, INT32_MAX), op, attribute, "an index");
  if (name == attr::kBatch)
    return require(isIntegerArray(value, 2), op, attribute,
                   "a dimension and a factor");
  return emitError(op->getLoc()) << name << " is not an attribute of results";
}
