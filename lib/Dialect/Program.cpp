// Reads and writes the attributes that describe a program as a whole.

#include "baton/Dialect/Program.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::baton;

ModuleOp baton::getCudaKernels(ModuleOp module) {
  auto nested = module.getOps<ModuleOp>();
  return nested.empty() ? ModuleOp() : *nested.begin();
}

std::optional<int64_t> baton::getMeshStages(ModuleOp module) {
  if (auto mesh = MeshAttr::read(module->getAttr(attr::kMesh)))
    return mesh.getStages();
  return std::nullopt;
}

std::optional<int64_t> baton::getMeshWidth(ModuleOp module) {
  if (auto mesh = MeshAttr::read(module->getAttr(attr::kMesh)))
    return mesh.getWidth();
  if (auto width = module->getAttrOfType<IntegerAttr>(attr::kWidth))
    return width.getValue().getSExtValue();
  return std::nullopt;
}

static void setMesh(ModuleOp module, int64_t stages, int64_t width) {
  module->removeAttr(attr::kWidth);
  module->setAttr(attr::kMesh,
                  MeshAttr::get(module.getContext(), stages, width));
}

void baton::setMeshWidth(ModuleOp module, int64_t width) {
  if (std::optional<int64_t> stages = getMeshStages(module))
    return setMesh(module, *stages, width);
  module->setAttr(attr::kWidth,
                  Builder(module.getContext()).getI64IntegerAttr(width));
}

void baton::setMeshStages(ModuleOp module, int64_t stages) {
  setMesh(module, stages, getMeshWidth(module).value_or(1));
}

PacingAttr baton::getPacing(ModuleOp module) {
  if (auto pacing = PacingAttr::read(module->getAttr(attr::kPacing)))
    return pacing;
  return PacingAttr::get(module.getContext(), /*chain=*/1, /*prefetch=*/1,
                         /*overlaps=*/true, /*member_streams=*/false);
}

MicrobatchesAttr baton::getMicrobatches(ModuleOp module) {
  return MicrobatchesAttr::read(module->getAttr(attr::kMicrobatches));
}

SmallVector<EqualSizeAttr> baton::getEqualSizes(ModuleOp module) {
  auto rows = module->getAttrOfType<ArrayAttr>(attr::kEqualSizes);
  return rows ? llvm::map_to_vector(rows, EqualSizeAttr::read)
              : SmallVector<EqualSizeAttr>();
}

SmallVector<ResultAttr> baton::getResults(func::FuncOp function) {
  return llvm::map_to_vector(function->getAttrOfType<ArrayAttr>(attr::kResults),
                             ResultAttr::read);
}

std::optional<int64_t> baton::getStageIndex(func::FuncOp function) {
  if (auto stage = function->getAttrOfType<IntegerAttr>(attr::kStage))
    return stage.getValue().getSExtValue();
  return std::nullopt;
}

FailureOr<SmallVector<func::FuncOp>> baton::getStages(ModuleOp module) {
  SmallVector<func::FuncOp> stages;
  for (auto function : module.getOps<func::FuncOp>()) {
    std::optional<int64_t> index = getStageIndex(function);
    if (!index)
      continue;
    if (function.isExternal())
      return emitError(function.getLoc())
             << "stage " << *index << " needs a body";
    stages.resize(std::max<size_t>(stages.size(), *index + 1));
    if (func::FuncOp other = stages[*index]) {
      InFlightDiagnostic error = emitError(function.getLoc())
                                 << "each stage is one function, but stage "
                                 << *index << " has two";
      error.attachNote(other.getLoc()) << "the other is here";
      return error;
    }
    stages[*index] = function;
  }
  for (auto [index, stage] : llvm::enumerate(stages))
    if (!stage)
      return emitError(stages.back().getLoc())
             << "stages are numbered from 0 without gaps, but no function has "
                "baton.stage = "
             << index;
  std::optional<int64_t> declared = getMeshStages(module);
  if (!stages.empty() && declared && *declared != std::ssize(stages))
    return emitError(module.getLoc())
           << "baton.mesh has " << *declared << " stages, but " << stages.size()
           << " functions are marked baton.stage";
  return stages;
}

int64_t baton::getPeerStage(Operation *transfer, int64_t from, int64_t stages) {
  return TypeSwitch<Operation *, int64_t>(transfer)
      .Case<SendOp, SendBufferOp, RecvOp>([&](auto op) -> int64_t {
        if (op.getPeer() == PeerKind::Stage)
          return op.getStageAttr().getInt();
        return (from + (op.getPeer() == PeerKind::Next ? 1 : stages - 1)) %
               stages;
      });
}

std::optional<int64_t> baton::getInputIndex(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return std::nullopt;
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  if (!function)
    return std::nullopt;
  if (auto index = function.getArgAttrOfType<IntegerAttr>(
          argument.getArgNumber(), attr::kInput))
    return index.getValue().getSExtValue();
  return std::nullopt;
}

SmallVector<RankedTensorType> baton::getInputTypes(ModuleOp module) {
  SmallVector<RankedTensorType> types;
  if (auto inputs = module->getAttrOfType<ArrayAttr>(attr::kInputs))
    for (Type type : inputs.getAsValueRange<TypeAttr>())
      types.push_back(cast<RankedTensorType>(type));
  return types;
}

int64_t baton::getElementBytes(Type elementType) {
  if (elementType.isIndex())
    return 8;
  return static_cast<int64_t>(llvm::PowerOf2Ceil(
      llvm::divideCeil(elementType.getIntOrFloatBitWidth(), 8)));
}

int64_t baton::getStaticBytes(Type type) {
  auto shaped = cast<ShapedType>(type);
  return shaped.getNumElements() * getElementBytes(shaped.getElementType());
}

std::optional<std::string> baton::getRuntimeTypeName(Type elementType) {
  if (elementType.isIndex())
    return "i64";
  if (elementType.isBF16())
    return "bf16";
  if (isa<Float8E4M3FNType>(elementType))
    return "f8_e4m3";
  if (isa<Float8E5M2Type>(elementType))
    return "f8_e5m2";
  if (isa<Float16Type, Float32Type, Float64Type>(elementType))
    return "f" + std::to_string(elementType.getIntOrFloatBitWidth());
  auto integer = dyn_cast<IntegerType>(elementType);
  if (!integer ||
      !llvm::is_contained({1U, 8U, 16U, 32U, 64U}, integer.getWidth()))
    return std::nullopt;
  return (integer.isUnsigned() && integer.getWidth() > 1 ? "ui" : "i") +
         std::to_string(integer.getWidth());
}
