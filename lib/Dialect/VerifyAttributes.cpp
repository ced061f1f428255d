// Verifies which of the dialect's attributes stand where on other ops.

#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Program.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"

using namespace mlir;
using namespace mlir::baton;

constexpr int64_t kMaxCost = 1'000'000'000'000;

static bool isIntegerIn(Attribute attribute, int64_t low, int64_t high) {
  auto integer = dyn_cast_if_present<IntegerAttr>(attribute);
  std::optional<int64_t> value =
      integer ? integer.getValue().trySExtValue() : std::nullopt;
  return value && *value >= low && *value <= high;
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

/// Whether the signature has this size, if the module has a signature yet.
static bool admitsSize(Operation *module, int64_t input, int64_t dim) {
  Attribute inputs = module->getAttr(attr::kInputs);
  if (!inputs || !isArrayOf(inputs, isTensorType))
    return true;
  SmallVector<RankedTensorType> types = getInputTypes(cast<ModuleOp>(module));
  return input < std::ssize(types) && dim < types[input].getRank();
}

static LogicalResult verifyModuleAttribute(Operation *op,
                                           NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == attr::kMesh)
    return require(MeshAttr::read(value) != nullptr, op, attribute,
                   "{stages = S, width = W} with both from 1 to " +
                       Twine(kMaxStages));
  if (name == attr::kInputs || name == attr::kOutputs)
    return require(isArrayOf(value, isTensorType), op, attribute,
                   "an array of tensor types");
  if (name == attr::kEqualSizes) {
    auto isRow = [&](Attribute row) {
      auto size = EqualSizeAttr::read(row);
      return size && admitsSize(op, size.getInput(), size.getDim()) &&
             admitsSize(op, size.getOtherInput(), size.getOtherDim());
    };
    return require(isArrayOf(value, isRow), op, attribute,
                   "rows of four indices");
  }
  if (name == attr::kMicrobatches) {
    auto split = MicrobatchesAttr::read(value);
    return require(split && admitsSize(op, split.getInput(), split.getDim()),
                   op, attribute, "a count, an input and a dimension");
  }
  if (name == attr::kWidth)
    return require(isIntegerIn(value, 1, kMaxStages), op, attribute, "a width");
  if (name == attr::kMemoryBudget)
    return require(isIntegerIn(value, 1, INT64_MAX), op, attribute, "a size");
  if (name == attr::kInputShards)
    return require(isa<DenseI64ArrayAttr>(value), op, attribute,
                   "a dimension for each input");
  if (name == attr::kSigned)
    return require(isArrayOf(value, llvm::IsaPred<IntegerAttr, StringAttr>), op,
                   attribute, "an array of inputs and weights");
  if (name == attr::kComplexOutputs)
    return require(isa<DenseI64ArrayAttr>(value), op, attribute,
                   "an array of outputs");
  if (name == attr::kPacing)
    return require(PacingAttr::read(value) != nullptr, op, attribute,
                   "a chain length, a depth and two flags");
  if (name == attr::kSites)
    return require(isArrayOf(value, llvm::IsaPred<LocationAttr>), op, attribute,
                   "an array of locations");
  if (name == attr::kWorkload)
    return require(isa<WorkloadAttr, StringAttr>(value), op, attribute,
                   "a #baton.workload");
  if (name == attr::kOutlined)
    return require(isa<UnitAttr>(value), op, attribute,
                   "written without a value");
  if (name == attr::kDecoder)
    return require(isa<DecoderAttr>(value), op, attribute, "a #baton.decoder");
  if (name == attr::kManifest)
    return require(isa<StringAttr>(value), op, attribute, "a string");
  return emitError(op->getLoc()) << name << " is not an attribute of modules";
}

/// The first release wrote an empty array where `unit` stands now.
static bool isWithoutBatch(Attribute axis) {
  return isa<UnitAttr>(axis) ||
         axis == DenseI64ArrayAttr::get(axis.getContext(), {});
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
                               return isWithoutBatch(axis) ||
                                      BatchAttr::read(axis);
                             }) &&
                       cast<ArrayAttr>(value).size() == op->getNumOperands(),
                   op, attribute, "an axis for each tensor");
  if (name == attr::kTransient || name == attr::kBySize || name == attr::kOnce)
    return require(isa<UnitAttr>(value), op, attribute,
                   "written without a value");
  // A lowering may have copied these onto an op that has no use for them.
  if (llvm::is_contained({attr::kAxes, attr::kMixed, attr::kSummed}, name))
    return failure(
        failed(require(isa<StringAttr>(value), op, attribute, "a string")) ||
        (isForeign(op) && failed(verifyAxisRule(op))));
  if (name == attr::kCost) {
    auto real = dyn_cast<FloatAttr>(value);
    return require(real ? real.getValueAsDouble() >= 0 &&
                              real.getValueAsDouble() <= kMaxCost
                        : isIntegerIn(value, 0, kMaxCost),
                   op, attribute, "a number from 0 to " + Twine(kMaxCost));
  }
  if (name == attr::kAllExperts && op->getNumOperands() > 0)
    return require(isIntegerIn(value, 1, INT64_MAX), op, attribute, "a count");
  if (isa<ml_program::GlobalOp>(op) &&
      (name == attr::kBatch || name == attr::kRows))
    return require(isa_and_present<BatchAttr>(op->getAttr(attr::kBatch)) &&
                       isa_and_present<RowsAttr>(op->getAttr(attr::kRows)),
                   op, attribute, "one of a #baton.batch and a #baton.rows");
  if (isa<FunctionOpInterface>(op)) {
    if (name == attr::kStage)
      return require(isIntegerIn(value, 0, kMaxStages - 1), op, attribute,
                     "an integer from 0 to " + Twine(kMaxStages - 1));
    if (llvm::is_contained({attr::kRowwise, attr::kEntry, attr::kPrepare,
                            attr::kKernel, attr::kSegment, attr::kEffects},
                           name))
      return require(isa<UnitAttr>(value), op, attribute,
                     "written without a value");
    if (name == attr::kResults)
      return require(isArrayOf(value,
                               [](Attribute result) {
                                 return ResultAttr::read(result) != nullptr;
                               }),
                     op, attribute, "an array of #baton.result");
  }
  return emitError(op->getLoc())
         << name << " is not an attribute of '" << op->getName() << "'";
}

static bool namesDimension(NamedAttribute attribute) {
  return attribute.getName() == attr::kShard ||
         attribute.getName() == attr::kBatch;
}

static LogicalResult verifyDimension(Operation *op, Type type,
                                     NamedAttribute attribute) {
  auto shaped = dyn_cast<ShapedType>(type);
  int64_t rank = shaped && shaped.hasRank() ? shaped.getRank() : 0;
  if (attribute.getName() == attr::kShard)
    return require(isIntegerIn(attribute.getValue(), 0, rank - 1), op,
                   attribute, "one of its tensor's dimensions");
  auto batch = BatchAttr::read(attribute.getValue());
  return require(batch && batch.getDim() < rank, op, attribute,
                 "a dimension and a factor");
}

LogicalResult BatonDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                     unsigned index,
                                                     NamedAttribute attribute) {
  if (auto function = dyn_cast<FunctionOpInterface>(op);
      function && namesDimension(attribute))
    return verifyDimension(op, function.getArgumentTypes()[index], attribute);
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == attr::kParam || name == attr::kInline)
    return require(isa<StringAttr>(value), op, attribute,
                   "the weight's name as a string");
  if (name == attr::kInput)
    return require(isIntegerIn(value, 0, INT32_MAX), op, attribute, "an index");
  if (name == attr::kRows)
    return require(RowsAttr::read(value) != nullptr, op, attribute,
                   "a #baton.rows");
  if (name == attr::kPart)
    return require(isa<PartAttr>(value), op, attribute, "a #baton.part");
  if (name == attr::kRankIndex)
    return require(isa<UnitAttr>(value), op, attribute,
                   "written without a value");
  if (name == attr::kState)
    return require(isa<StateAttr>(value), op, attribute, "a #baton.state");
  if (name == attr::kStreamed)
    return require(StreamedAttr::read(value) != nullptr, op, attribute,
                   "a #baton.streamed");
  if (name == attr::kPrepared)
    return require(isa<FlatSymbolRefAttr>(value), op, attribute, "a function");
  return emitError(op->getLoc()) << name << " is not an attribute of arguments";
}

static bool namesSizes(FunctionOpInterface function, unsigned result,
                       Attribute attribute) {
  auto places = dyn_cast<DenseI64ArrayAttr>(attribute);
  auto type = dyn_cast<RankedTensorType>(function.getResultTypes()[result]);
  if (!places || !type ||
      places.size() != 2 * int64_t(type.getNumDynamicDims()))
    return false;
  for (ArrayRef<int64_t> rest = places; !rest.empty();
       rest = rest.drop_front(2)) {
    if (rest[0] < 0 || rest[0] >= function.getNumArguments())
      return false;
    Type argument = function.getArgumentTypes()[rest[0]];
    auto tensor = dyn_cast<RankedTensorType>(argument);
    if (tensor ? rest[1] < 0 || rest[1] >= tensor.getRank()
               : rest[1] != -1 || !argument.isIndex())
      return false;
  }
  return true;
}

LogicalResult BatonDialect::verifyRegionResultAttribute(
    Operation *op, unsigned, unsigned index, NamedAttribute attribute) {
  if (auto function = dyn_cast<FunctionOpInterface>(op);
      function && namesDimension(attribute))
    return verifyDimension(op, function.getResultTypes()[index], attribute);
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (auto function = dyn_cast<FunctionOpInterface>(op);
      function && name == attr::kSizes)
    return require(namesSizes(function, index, value), op, attribute,
                   "an argument and its dimension for each '?'");
  if (name == attr::kOutput)
    return require(isIntegerIn(value, 0, INT32_MAX), op, attribute, "an index");
  return emitError(op->getLoc()) << name << " is not an attribute of results";
}
