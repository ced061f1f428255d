// Moves each stretch of compute between Baton's ops into a function of its own.

#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Import/Import.h"
#include "baton/Schedule/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::baton {
#define GEN_PASS_DEF_OUTLINESEGMENTSPASS
#include "baton/Schedule/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

using Stretch = SetVector<Operation *>;

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

/// These give the same wherever in a stage they stand.
static bool readsContext(Operation *op) {
  return isa<InputSizeOp, MicrobatchOp, ml_program::GlobalLoadConstOp>(op);
}

static bool readsMatrix(Operation *op) {
  return llvm::any_of(getOperandsAndCaptures(op), [](Value value) {
    return isTensor(value) && getTensorType(value).getRank() > 1 &&
           isStoredWeight(value);
  });
}

namespace {
/// Builds one function, and the call of it. The stretch stays where it is.
class SegmentBuilder {
public:
  SegmentBuilder(const Stretch &stretch, SymbolicSizes &sizes, bool onlyForeign)
      : stretch(stretch), sizes(sizes), onlyForeign(onlyForeign),
        caller(stretch.back()->getNextNode()), body(caller.getContext()) {}

  /// `function` has an empty block.
  FailureOr<func::CallOp> build(func::FuncOp function, ValueRange results);

private:
  /// An argument and its dimension, which is -1 for a scalar's value.
  using Size = std::pair<int64_t, int64_t>;

  bool isRemade(Operation *op) const;
  void addArgument(Value value);
  std::optional<Size> findSize(const Polynomial &size);
  bool tryToRemake(Value value);
  FailureOr<Attribute> describeSizes(Value result);

  const Stretch &stretch;
  SymbolicSizes &sizes;
  bool onlyForeign;
  OpBuilder caller, body;
  SmallVector<Value> operands;
  IRMapping inside;
};
} // namespace

bool SegmentBuilder::isRemade(Operation *op) const {
  if (!op || (onlyForeign && !isForeign(op)))
    return false;
  return op->hasTrait<OpTrait::ConstantLike>() || isa<tensor::EmptyOp>(op);
}

void SegmentBuilder::addArgument(Value value) {
  operands.push_back(value);
  inside.map(value,
             body.getBlock()->addArgument(value.getType(), value.getLoc()));
}

std::optional<SegmentBuilder::Size>
SegmentBuilder::findSize(const Polynomial &size) {
  for (auto [number, operand] : llvm::enumerate(operands)) {
    if (operand.getType().isIndex() && sizes.getValue(operand) == size)
      return Size(number, -1);
    if (!getTensorType(operand))
      continue;
    for (auto [dim, own] : llvm::enumerate(sizes.getSizes(operand)))
      if (own == size)
        return Size(number, dim);
  }
  return std::nullopt;
}

/// A scalar that is passed lies on the device, so one that follows from the
/// arguments' shapes is computed again.
bool SegmentBuilder::tryToRemake(Value value) {
  if (inside.contains(value))
    return true;
  Operation *op = value.getDefiningOp();
  if (isRemade(op)) {
    for (Value size : op->getOperands())
      if (!tryToRemake(size))
        addArgument(size);
    body.clone(*op, inside);
    return true;
  }
  if (!op || onlyForeign || isTensor(value))
    return false;
  if (std::optional<Size> size = value.getType().isIndex()
                                     ? findSize(sizes.getValue(value))
                                     : std::nullopt) {
    Value argument = body.getBlock()->getArgument(size->first);
    inside.map(value, size->second < 0
                          ? argument
                          : body.createOrFold<tensor::DimOp>(
                                value.getLoc(), argument, size->second));
    return true;
  }
  if (readsContext(op) || op->getNumRegions() > 0 || !isPure(op) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return !isTensor(operand) && tryToRemake(operand);
      }))
    return false;
  body.clone(*op, inside);
  return true;
}

FailureOr<Attribute> SegmentBuilder::describeSizes(Value result) {
  RankedTensorType type = getTensorType(result);
  if (!type || type.hasStaticShape())
    return Attribute();
  SmallVector<int64_t> places;
  for (auto [dim, size] : llvm::enumerate(sizes.getSizes(result))) {
    if (!type.isDynamicDim(dim))
      continue;
    std::optional<Size> place = findSize(size);
    if (!place && !sizes.followsFromInputs(size))
      return emitError(result.getLoc())
             << "Baton makes the buffers of a segment's results, but dimension "
             << dim << " of this " << type << " from '"
             << result.getDefiningOp()->getName()
             << "' does not follow from the input shapes; make it static, or "
                "give it an operand's letter in baton.axes";
    if (!place) {
      place = Size(operands.size(), -1);
      addArgument(sizes.materialize(caller, result.getLoc(), size));
    }
    places.append({place->first, place->second});
  }
  return Attribute(caller.getDenseI64ArrayAttr(places));
}

FailureOr<func::CallOp> SegmentBuilder::build(func::FuncOp function,
                                              ValueRange results) {
  body.setInsertionPointToStart(&function.front());
  SetVector<Value> needed;
  for (Operation *op : stretch)
    for (Value value : getOperandsAndCaptures(op))
      if (!stretch.contains(value.getDefiningOp()))
        needed.insert(value);
  for (Value value : needed)
    if (isTensor(value) && !isRemade(value.getDefiningOp()))
      addArgument(value);
  for (Value value : needed)
    if (!tryToRemake(value))
      addArgument(value);
  for (Operation *op : stretch)
    body.clone(*op, inside);
  func::ReturnOp::create(body, function.getLoc(),
                         llvm::map_to_vector(results, [&](Value result) {
                           return inside.lookup(result);
                         }));

  SmallVector<Value> crossing = operands;
  llvm::append_range(crossing, results);
  for (Value value : crossing)
    if (!getRuntimeTypeName(getElementTypeOrSelf(value)))
      return emitError(value.getLoc())
             << "a segment takes and gives floats and integers of 1, 8, 16, 32 "
                "or 64 bits, but this "
             << value.getType()
             << " enters or leaves one; make and use it with nothing of "
                "Baton's in between";
  if (!llvm::all_of(stretch, actsOnlyThroughResults))
    function->setAttr(attr::kEffects, body.getUnitAttr());
  SmallVector<Attribute> described;
  for (Value result : results) {
    FailureOr<Attribute> places = describeSizes(result);
    if (failed(places))
      return failure();
    described.push_back(*places);
  }
  function.setType(body.getFunctionType(TypeRange(ValueRange(operands)),
                                        results.getTypes()));
  for (auto [number, places] : llvm::enumerate(described))
    if (places)
      function.setResultAttr(number, attr::kSizes, places);
  return func::CallOp::create(caller, function.getLoc(), function, operands);
}

namespace {
struct OutlineSegmentsPass
    : baton::impl::OutlineSegmentsPassBase<OutlineSegmentsPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    createSchedulePass()->getDependentDialects(registry);
  }

  bool staysInStage(Operation *op) const;
  bool computes(Operation *op) const;
  void findStretches(Block &block, std::vector<Stretch> &found) const;
  SmallVector<Value> findResults(const Stretch &stretch) const;
  LogicalResult outline(ModuleOp module);
  void runOnOperation() override;
};
} // namespace

/// Whether no stretch can hold `op` or go past it.
bool OutlineSegmentsPass::staysInStage(Operation *op) const {
  if (op == op->getBlock()->getTerminator())
    return true;
  if (onlyForeign && !isForeign(op) && isa<RegionBranchOpInterface>(op) &&
      containsAny(op, isForeign))
    return true;
  return containsAny(op, [](Operation *inner) {
    return !readsContext(inner) &&
           isa_and_present<BatonDialect, ml_program::MLProgramDialect>(
               inner->getDialect());
  });
}

bool OutlineSegmentsPass::computes(Operation *op) const {
  if (op->hasTrait<OpTrait::ConstantLike>() && !isForeign(op))
    return false;
  if (containsAny(op, isForeign))
    return true;
  return !onlyForeign && !readsContext(op) &&
         !isa<tensor::EmptyOp, tensor::DimOp>(op) &&
         (llvm::any_of(op->getResults(), isTensor) ||
          llvm::any_of(getOperandsAndCaptures(op), isTensor));
}

void OutlineSegmentsPass::findStretches(Block &block,
                                        std::vector<Stretch> &found) const {
  auto module = block.getParentOp()->getParentOfType<ModuleOp>();
  Stretch stretch;
  auto finish = [&] {
    // A call would copy what these only look at in another way.
    if (!llvm::all_of(stretch,
                      llvm::IsaPred<tensor::CastOp, tensor::CollapseShapeOp,
                                    tensor::ExpandShapeOp>))
      found.push_back(stretch);
    stretch.clear();
  };
  for (Operation &op : block) {
    bool follows = llvm::any_of(getOperandsAndCaptures(&op), [&](Value value) {
      return stretch.contains(value.getDefiningOp());
    });
    if (staysInStage(&op)) {
      finish();
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          findStretches(nested, found);
    } else if (computes(&op) || (follows && !onlyForeign)) {
      // All the weights of a segment are on the device at once.
      if (module->hasAttr(attr::kMemoryBudget) && readsMatrix(&op) &&
          llvm::any_of(stretch, readsMatrix))
        finish();
      stretch.insert(&op);
    } else if (follows) {
      finish();
    }
  }
}

SmallVector<Value>
OutlineSegmentsPass::findResults(const Stretch &stretch) const {
  Block *block = stretch.front()->getBlock();
  auto isOutside = [&](Operation *user) {
    return !stretch.contains(block->findAncestorOpInBlock(*user));
  };
  SmallVector<Value> results;
  for (Operation *op : stretch)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), isOutside) ||
          (returnTemporaries && isTensor(result)))
        results.push_back(result);
  return results;
}

LogicalResult OutlineSegmentsPass::outline(ModuleOp module) {
  FailureOr<SmallVector<func::FuncOp>> stages = getStages(module);
  if (failed(stages) || failed(inlineCalls(module)))
    return failure();
  eraseDeadForeignOps(module);
  for (func::FuncOp stage : *stages)
    stage.walk([&](Operation *op) {
      if (readsContext(op) && op->getParentOp() != stage)
        op->moveBefore(&stage.front().front());
    });
  SymbolicSizes sizes(module);
  SymbolTable symbols(module);
  std::vector<Stretch> stretches;
  // The analysis of sizes knows only the old values, so they go last.
  SmallVector<std::pair<Value, Value>> replacements;
  for (auto [number, stage] : llvm::enumerate(*stages)) {
    size_t first = stretches.size();
    findStretches(stage.front(), stretches);
    for (auto [index, stretch] :
         llvm::enumerate(llvm::drop_begin(stretches, first))) {
      auto function = func::FuncOp::create(
          stretch.front()->getLoc(),
          ("stage" + Twine(number) + "_segment" + Twine(index)).str(),
          FunctionType::get(&getContext(), {}, {}));
      function.setPrivate();
      function->setAttr(attr::kSegment, UnitAttr::get(&getContext()));
      function.addEntryBlock();
      symbols.insert(function);
      SmallVector<Value> results = findResults(stretch);
      FailureOr<func::CallOp> call =
          SegmentBuilder(stretch, sizes, onlyForeign).build(function, results);
      if (failed(call))
        return failure();
      for (auto [old, made] : llvm::zip(results, call->getResults()))
        replacements.emplace_back(old, made);
    }
  }
  for (auto [old, made] : replacements)
    old.replaceAllUsesWith(made);
  for (const Stretch &stretch : stretches)
    for (Operation *op : llvm::reverse(stretch))
      op->erase();
  module->setAttr(attr::kOutlined, UnitAttr::get(&getContext()));
  return success();
}

void OutlineSegmentsPass::runOnOperation() {
  ModuleOp module = getOperation();
  if (module->hasAttr(attr::kOutlined))
    return;
  OpPassManager before(ModuleOp::getOperationName());
  before.addPass(createSchedulePass());
  addCleanup(before);
  before.addPass(createVerifySchedulePass({/*warn=*/false}));
  OpPassManager after(ModuleOp::getOperationName());
  addCleanup(after);
  if (failed(runPipeline(before, module)) || failed(outline(module)) ||
      failed(runPipeline(after, module)))
    signalPassFailure();
}
