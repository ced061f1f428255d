// Moves large constants into globals, and small globals into constants.

#include "State.h"
#include "baton/Analysis/Counters.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Program.h"
#include "baton/Import/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"

namespace mlir::baton {
#define GEN_PASS_DEF_EXTRACTWEIGHTSPASS
#include "baton/Import/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

constexpr int64_t kMaxElementsInIR = 64;

static bool staysInIR(ElementsAttr value) {
  auto dense = dyn_cast<DenseElementsAttr>(value);
  return (dense && dense.isSplat()) ||
         value.getNumElements() <= kMaxElementsInIR ||
         !getRuntimeTypeName(value.getElementType());
}

/// Checks that the data is there. What stays in the IR becomes `dense`, which
/// is all that folders understand.
static FailureOr<ElementsAttr> readable(ElementsAttr value, Location loc) {
  ShapedType type = value.getShapedType();
  if (auto sparse = dyn_cast<SparseElementsAttr>(value))
    return ElementsAttr(DenseElementsAttr::get(
        type, llvm::to_vector(sparse.getValues<Attribute>())));
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource)
    return value;
  StringRef key = resource.getRawHandle().getKey();
  if (!resource.getRawHandle().getBlob())
    return emitError(loc) << "the data of dense_resource<" << key
                          << "> is not in the file; export the model again "
                             "without eliding its weights";
  ArrayRef<char> data = resource.getData();
  int64_t bytes =
      type.getNumElements() * getElementBytes(type.getElementType());
  if (std::ssize(data) != bytes || !getRuntimeTypeName(type.getElementType()))
    return emitError(loc) << "dense_resource<" << key << "> has " << data.size()
                          << " bytes, which is not a " << type
                          << "; export the model again";
  if (!staysInIR(value))
    return value;
  if (type.getElementType().isInteger(1))
    return ElementsAttr(DenseElementsAttr::get(
        type, ArrayRef(SmallVector<bool>(data.begin(), data.end()))));
  return ElementsAttr(DenseElementsAttr::getFromRawBuffer(type, data));
}

/// The value of a constant or of a load, or null for state and any other op.
static FailureOr<Attribute> getValue(Operation *op, SymbolTable &symbols,
                                     const SetVector<Operation *> &state) {
  ElementsAttr constant;
  if (isa<arith::ConstantOp, tosa::ConstOp>(op) &&
      matchPattern(op, m_Constant(&constant)))
    return Attribute(constant);
  if (!isa<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(op))
    return Attribute();
  auto global = symbols.lookup<ml_program::GlobalOp>(
      op->getAttrOfType<SymbolRefAttr>("global").getRootReference());
  if (state.contains(global))
    return Attribute();
  Attribute value = global.getValueAttr();
  if (!isa_and_present<ElementsAttr, IntegerAttr, FloatAttr>(value) ||
      cast<TypedAttr>(value).getType() != global.getType())
    return emitError(global.getLoc())
           << "@" << global.getName()
           << " needs an initial value of its type; to read it from a file, "
              "make it an argument marked baton.param";
  return value;
}

/// Exporters spell a strided view with such tables, and the batch can be
/// followed through one only if it is not a weight. Null for any other value.
static Operation *computeCountingTable(Operation *op, Attribute value) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  if (!element.isSignlessInteger(32) && !element.isSignlessInteger(64) &&
      !element.isIndex())
    return nullptr;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    value = DenseElementsAttr::getFromRawBuffer(resource.getType(),
                                                resource.getData());
  auto table = cast<DenseIntElementsAttr>(value);
  std::optional<unsigned> dim = findCountingDim(table);
  if (!dim)
    return nullptr;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  int64_t rank = table.getType().getRank();
  Value empty = tensor::EmptyOp::create(b, table.getType(), ValueRange());
  return linalg::GenericOp::create(
      b, table.getType(), ValueRange(), empty, b.getMultiDimIdentityMap(rank),
      SmallVector(rank, utils::IteratorType::parallel),
      [&](OpBuilder &, Location, ValueRange) {
        Value counter = linalg::IndexOp::create(b, *dim);
        linalg::YieldOp::create(b, getValueOrCreateCastToIndexLike(
                                       b, b.getLoc(), element, counter));
      });
}

static LogicalResult extractWeights(ModuleOp module) {
  FailureOr<SetVector<Operation *>> state = normalizeState(module);
  if (failed(state))
    return failure();
  SymbolTable symbols(module);
  auto oldGlobals = llvm::to_vector(module.getOps<ml_program::GlobalOp>());
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (!isa<arith::ConstantOp>(op) || !isWithinForeign(op))
      ops.push_back(op);
  });

  DenseMap<Attribute, ml_program::GlobalOp> globals;
  OpBuilder builder(module.getContext());
  for (Operation *op : ops) {
    FailureOr<Attribute> found = getValue(op, symbols, *state);
    if (failed(found))
      return failure();
    if (!*found)
      continue;
    auto value = cast<TypedAttr>(*found);
    bool stays = true;
    if (auto elements = dyn_cast<ElementsAttr>(value)) {
      FailureOr<ElementsAttr> checked = readable(elements, op->getLoc());
      if (failed(checked))
        return failure();
      value = *checked;
      // Upstream's lowering of a rescale wants to see the multipliers.
      stays = staysInIR(*checked) ||
              llvm::any_of(op->getUsers(), llvm::IsaPred<tosa::RescaleOp>);
    }
    if (stays && op->hasTrait<OpTrait::ConstantLike>()) {
      op->setAttr(isa<tosa::ConstOp>(op) ? "values" : "value", value);
      continue;
    }
    if (Operation *table = stays ? nullptr : computeCountingTable(op, value)) {
      IRRewriter(op).replaceOp(op, table);
      continue;
    }
    ml_program::GlobalOp &global = globals[value];
    if (!stays && !global) {
      builder.clearInsertionPoint();
      global = ml_program::GlobalOp::create(
          builder, op->getLoc(), "weight" + std::to_string(globals.size() - 1),
          value.getType(), /*is_mutable=*/false, value,
          builder.getStringAttr("private"));
      symbols.insert(global, module.getBody()->begin());
    }
    builder.setInsertionPoint(op);
    op->replaceAllUsesWith(
        stays ? arith::ConstantOp::create(builder, op->getLoc(), value)
                    .getOperation()
              : ml_program::GlobalLoadConstOp::create(
                    builder, op->getLoc(), value.getType(),
                    SymbolRefAttr::get(global)));
    op->erase();
  }
  for (ml_program::GlobalOp global : oldGlobals) {
    if (!state->contains(global)) {
      global.erase();
    } else if (auto first = dyn_cast<ElementsAttr>(global.getValueAttr())) {
      FailureOr<ElementsAttr> checked = readable(first, global.getLoc());
      if (failed(checked))
        return failure();
      global.setValueAttr(*checked);
    }
  }
  return success();
}

namespace {
struct ExtractWeightsPass
    : baton::impl::ExtractWeightsPassBase<ExtractWeightsPass> {
  void runOnOperation() override {
    if (failed(extractWeights(getOperation())))
      signalPassFailure();
  }
};
} // namespace
