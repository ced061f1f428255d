// Cuts the entry function into one function per stage.

#include "ChooseCuts.h"
#include "KeysAtCuts.h"
#include "baton/Analysis/Cost.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/State.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Dialect/Utils.h"
#include "baton/Distribute/Passes.h"
#include "baton/Import/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::baton {
#define GEN_PASS_DEF_PARTITIONPASS
#include "baton/Distribute/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

namespace {
/// The ops that depend on the inputs' data are *placed*: each runs in exactly
/// one stage, in program order. Any other is copied to the stages that use it.
class Partitioner {
public:
  Partitioner(ModuleOp module, func::FuncOp entry);

  size_t getMarkedCutCount() const { return marks.size(); }
  LogicalResult chooseStages(size_t count, PipelineCosts pipeline);
  void buildStages();

private:
  /// A placed op's result, with the positions of that op and of its last user.
  struct Lifetime {
    Value value;
    size_t defined;
    size_t lastUsed;
    bool crosses(size_t cut) const { return defined < cut && cut <= lastUsed; }
  };

  bool canSend(Value value);
  double estimateMessageBytes(Value value);
  LogicalResult checkMarkedCut(size_t position, Location loc);
  void buildStage(size_t stage, OpBuilder &builder);
  DenseSet<Operation *> findStageOps(size_t stage,
                                     ArrayRef<OpOperand *> results);
  Value postReceive(OpBuilder &builder, Value value);
  size_t getStageOf(Value result) const;

  ModuleOp module;
  func::FuncOp entry;
  std::optional<SymbolicSizes> sizes;
  SmallVector<Operation *> placed;
  llvm::MapVector<Value, Lifetime> lifetimes;
  SmallVector<std::pair<size_t, Location>> marks;
  /// Stage s holds the placed ops from bounds[s] up to bounds[s + 1].
  SmallVector<size_t> bounds;
};
} // namespace

Partitioner::Partitioner(ModuleOp module, func::FuncOp entry)
    : module(module), entry(entry) {
  for (Operation &op :
       llvm::make_early_inc_range(entry.front().without_terminator())) {
    if (auto cut = dyn_cast<CutOp>(op)) {
      marks.emplace_back(placed.size(), cut.getLoc());
      cut.replaceAllUsesWith(cut.getValue());
      cut.erase();
      continue;
    }
    bool isPlaced =
        op.use_empty() || containsAny(&op, [](Operation *inner) {
          return isPost(inner) || isTurn(inner) ||
                 isa<OffloadOp, ReloadOp, ml_program::GlobalLoadOp>(inner) ||
                 (isForeign(inner) && !isWithinForeign(inner->getParentOp()) &&
                  !actsOnlyThroughResults(inner));
        });
    for (Value operand : getOperandsAndCaptures(&op)) {
      auto *lifetime = lifetimes.find(operand);
      if (lifetime != lifetimes.end())
        lifetime->second.lastUsed = placed.size();
      isPlaced |= lifetime != lifetimes.end() || getInputIndex(operand);
    }
    if (!isPlaced)
      continue;
    for (Value result : op.getResults())
      lifetimes[result] = {result, placed.size(), placed.size()};
    placed.push_back(&op);
  }
  sizes.emplace(module);
}

bool Partitioner::canSend(Value value) {
  return isa<TensorType>(value.getType())
             ? sizes->sizesFollowFromInputs(value)
             : value.getType().isIntOrIndexOrFloat();
}

/// A square of one `?`, such as attention's scores, outgrows all else, and a
/// cut through it would keep it from being computed in tiles.
double Partitioner::estimateMessageBytes(Value value) {
  constexpr double kSquareGrowth = 1024;
  auto type = dyn_cast<RankedTensorType>(value.getType());
  int64_t last = type ? type.getRank() - 1 : 0;
  bool isSquare =
      last > 0 && type.isDynamicDim(last) &&
      sizes->getSize(value, last) == sizes->getSize(value, last - 1);
  return estimateBytes(value.getType()) * (isSquare ? kSquareGrowth : 1);
}

LogicalResult Partitioner::checkMarkedCut(size_t position, Location loc) {
  for (auto [offload, reload] : findKeySpans(placed)) {
    if (position <= offload || position > reload)
      continue;
    InFlightDiagnostic error = emitError(
        loc, "a key belongs to one rank, but this cut lies between an offload "
             "and its reload; move the cut, or pass the tensor as a value");
    error.attachNote(placed[offload]->getLoc()) << "it is offloaded here";
    error.attachNote(placed[reload]->getLoc()) << "it is reloaded here";
    return error;
  }
  for (auto &[value, lifetime] : lifetimes) {
    if (!lifetime.crosses(position) || canSend(value))
      continue;
    InFlightDiagnostic error = emitError(loc);
    if (isa<TicketType>(value.getType()))
      error << "a ticket cannot leave its stage, but one crosses this cut; "
               "wait for it first";
    else if (!isa<TensorType>(value.getType()))
      error << "only tensors and scalars can be sent, but a " << value.getType()
            << " crosses this cut; move the cut";
    else
      error << "each '?' in a transfer must follow from the input shapes, but "
               "those of a "
            << value.getType() << " that crosses this cut do not; move the cut";
    error.attachNote(value.getLoc()) << "it is made here";
    return error;
  }
  return success();
}

LogicalResult Partitioner::chooseStages(size_t count, PipelineCosts pipeline) {
  // However short a message is, it costs about as much as these.
  constexpr double kMessageBytes = 4096;
  // Both are changes from one position to the next.
  std::vector<double> crossingBytes(placed.size() + 2);
  std::vector<int> unsendable(placed.size() + 2);
  for (auto &[value, lifetime] : lifetimes) {
    double bytes = kMessageBytes + estimateMessageBytes(value);
    crossingBytes[lifetime.defined + 1] += bytes;
    crossingBytes[lifetime.lastUsed + 1] -= bytes;
    int blocks = canSend(value) ? 0 : 1;
    unsendable[lifetime.defined + 1] += blocks;
    unsendable[lifetime.lastUsed + 1] -= blocks;
  }
  for (auto [offload, reload] : findKeySpans(placed)) {
    ++unsendable[offload + 1];
    --unsendable[reload + 1];
  }
  // A stage that waits for its state to come back overlaps with nothing.
  SmallVector<double> costs = llvm::map_to_vector(placed, estimateCost);
  for (auto [global, load, store] : findState(entry)) {
    double stall = llvm::sum_of(costs) + estimateBytes(global.getType());
    crossingBytes[lifetimes[load].defined + 1] += stall;
    crossingBytes[llvm::find(placed, store) - placed.begin() + 1] -= stall;
  }
  bool addsCuts = count - 1 > marks.size();
  SmallVector<CutCandidate> candidates;
  double bytes = 0;
  int blocked = 0;
  const auto *mark = marks.begin();
  for (size_t position = 0; position <= placed.size(); ++position) {
    bytes += crossingBytes[position];
    blocked += unsendable[position];
    if (addsCuts && !blocked && position > 0 && position < placed.size())
      candidates.push_back({position, bytes, /*required=*/false});
    for (; mark != marks.end() && mark->first == position; ++mark) {
      if (count > 1 && failed(checkMarkedCut(position, mark->second)))
        return failure();
      candidates.push_back({position, bytes, addsCuts});
    }
  }
  while (candidates.size() < count - 1)
    candidates.push_back({placed.size(), 0, /*required=*/false});

  bounds = {0};
  bounds.append(chooseCuts(costs, candidates, count - 1, pipeline));
  bounds.push_back(placed.size());
  int64_t idle = llvm::count_if(llvm::seq(count), [&](size_t stage) {
    return std::all_of(&costs.begin()[bounds[stage]],
                       &costs.begin()[bounds[stage + 1]],
                       [](double opCost) { return opCost == 0; });
  });
  if (addsCuts && idle > 0)
    emitWarning(entry.getLoc())
        << "the program has too few ops for " << count << " stages, so " << idle
        << " will be idle; ask for fewer";
  return success();
}

size_t Partitioner::getStageOf(Value result) const {
  const auto *lifetime = lifetimes.find(result);
  if (lifetime == lifetimes.end())
    return bounds.size() - 2;
  return llvm::upper_bound(bounds, lifetime->second.defined) - bounds.begin() -
         1;
}

DenseSet<Operation *> Partitioner::findStageOps(size_t stage,
                                                ArrayRef<OpOperand *> results) {
  SetVector<Operation *> ops(placed.begin() + bounds[stage],
                             placed.begin() + bounds[stage + 1]);
  auto need = [&](Value value) {
    if (value.getDefiningOp() && !lifetimes.contains(value))
      ops.insert(value.getDefiningOp());
  };
  for (OpOperand *result : results)
    need(result->get());
  for (size_t i = 0; i < ops.size(); ++i)
    llvm::for_each(getOperandsAndCaptures(ops[i]), need);
  return {ops.begin(), ops.end()};
}

/// Scalars travel as tensors of rank 0.
static RankedTensorType getMessageType(Value value) {
  RankedTensorType type = getTensorType(value);
  return type ? type : RankedTensorType::get({}, value.getType());
}

Value Partitioner::postReceive(OpBuilder &builder, Value value) {
  RankedTensorType type = getMessageType(value);
  SmallVector<Value> dynamicSizes;
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dim))
      dynamicSizes.push_back(sizes->materialize(builder, value.getLoc(),
                                                sizes->getSize(value, dim)));
  return RecvOp::create(builder, value.getLoc(),
                        builder.getType<TicketType>(type), PeerKind::Prev,
                        IntegerAttr(), dynamicSizes);
}

void Partitioner::buildStage(size_t stage, OpBuilder &builder) {
  SmallVector<OpOperand *> results;
  SmallVector<Type> resultTypes;
  SmallVector<DictionaryAttr> resultAttrs;
  for (OpOperand &result : entry.front().getTerminator()->getOpOperands()) {
    if (getStageOf(result.get()) != stage)
      continue;
    results.push_back(&result);
    resultTypes.push_back(result.get().getType());
    resultAttrs.push_back(entry.getResultAttrDict(result.getOperandNumber()));
  }
  func::FuncOp function = builder.cloneWithoutRegions(entry);
  function.setName((entry.getName() + "_stage" + Twine(stage)).str());
  function.removeResAttrsAttr();
  function.setFunctionType(
      builder.getFunctionType(entry.getArgumentTypes(), resultTypes));
  function.setAllResultAttrs(resultAttrs);
  function->removeAttr(attr::kEntry);
  function->setAttr(attr::kStage,
                    builder.getI64IntegerAttr(static_cast<int64_t>(stage)));
  auto body = OpBuilder::atBlockBegin(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(entry.getArguments(), function.getArguments());

  // Both ends take the values in the order of their definitions.
  llvm::MapVector<Value, Value> tickets;
  for (auto &[value, lifetime] : lifetimes)
    if (lifetime.crosses(bounds[stage]))
      tickets[value] = postReceive(body, value);
  auto await = [&](Value value) {
    if (mapping.contains(value) || !tickets.contains(value))
      return;
    Value arrived =
        WaitOp::create(body, value.getLoc(), tickets[value]).getValue();
    if (arrived.getType() != value.getType())
      arrived = tensor::ExtractOp::create(body, value.getLoc(), arrived,
                                          ValueRange());
    mapping.map(value, arrived);
  };
  auto sendIfNeededLater = [&](Value value) {
    if (!lifetimes.contains(value) ||
        !lifetimes[value].crosses(bounds[stage + 1]))
      return;
    await(value);
    Value message = mapping.lookup(value);
    if (!getTensorType(value))
      message = tensor::FromElementsOp::create(body, value.getLoc(),
                                               getMessageType(value), message);
    SendOp::create(body, value.getLoc(), message, PeerKind::Next,
                   IntegerAttr());
  };

  // Passing a value along, instead of sending it straight to its user, lets
  // every stage run a micro-batch ahead of the next.
  llvm::for_each(llvm::make_first_range(tickets), sendIfNeededLater);
  DenseSet<Operation *> ops = findStageOps(stage, results);
  for (Operation &op : entry.front()) {
    if (!ops.contains(&op))
      continue;
    llvm::for_each(getOperandsAndCaptures(&op), await);
    body.clone(op, mapping);
    llvm::for_each(op.getResults(), sendIfNeededLater);
  }
  func::ReturnOp::create(body, entry.front().getTerminator()->getLoc(),
                         llvm::map_to_vector(results, [&](OpOperand *result) {
                           return mapping.lookup(result->get());
                         }));
  eraseUnusedArguments(function);
}

/// State lives where it is loaded, so a later stage sends its new value there.
static void returnState(ModuleOp module) {
  for (auto [global, load, store] : findState(module)) {
    if (load->getBlock() == store->getBlock())
      continue;
    auto getStage = [](Operation *op) {
      return op->getParentOp()->getAttrOfType<IntegerAttr>(attr::kStage);
    };
    ImplicitLocOpBuilder b(store.getLoc(), store);
    SendOp::create(b, store.getValue(), PeerKind::Stage, getStage(load));
    b.setInsertionPoint(load->getBlock()->getTerminator());
    Value ticket = RecvOp::create(
        b, b.getType<TicketType>(cast<RankedTensorType>(global.getType())),
        PeerKind::Stage, getStage(store), ValueRange());
    store.getValueMutable().set(WaitOp::create(b, ticket).getValue());
    store->moveBefore(load->getBlock()->getTerminator());
  }
}

void Partitioner::buildStages() {
  if (marks.empty())
    hideSupersededKeys(placed, bounds);
  OpBuilder builder(module.getContext());
  SymbolTable symbols(module);
  for (size_t stage = 0; stage + 1 < bounds.size(); ++stage) {
    // Built apart and then inserted, so that its name is made unique.
    Block detached;
    builder.setInsertionPointToStart(&detached);
    buildStage(stage, builder);
    Operation *function = &detached.front();
    function->remove();
    symbols.insert(function, Block::iterator(entry));
  }
  entry.erase();
  returnState(module);
  setMeshStages(module, std::ssize(bounds) - 1);
}

/// A cut under control flow could end a stage many times, or never.
static LogicalResult dropNestedCuts(func::FuncOp entry, bool allowed) {
  WalkResult walk = entry.walk([&](CutOp cut) -> WalkResult {
    if (cut->getParentOp() == entry)
      return WalkResult::advance();
    if (!allowed)
      return emitError(cut.getLoc(),
                       "a stage cannot end inside a loop or a branch; move the "
                       "cut out of it, or unroll the loop");
    cut.replaceAllUsesWith(cut.getValue());
    cut.erase();
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

static LogicalResult partition(ModuleOp module, int64_t requested,
                               PipelineCosts costs) {
  if (int64_t width = getMeshWidth(module).value_or(1);
      width > 1 && requested * width > kMaxStages)
    return emitError(module.getLoc()) << "there may be at most " << kMaxStages
                                      << " ranks, not " << requested * width;
  if (requested > kMaxStages)
    return emitError(module.getLoc()) << "there may be at most " << kMaxStages
                                      << " stages, not " << requested;
  // What read the old value may have turned out to be dead.
  for (auto [global, load, store] : findState(module))
    if (!load)
      store.erase();
  FailureOr<SmallVector<func::FuncOp>> written = getStages(module);
  if (failed(written))
    return failure();
  if (!written->empty()) {
    if (requested != 0 && requested != std::ssize(*written))
      return emitError(written->front().getLoc())
             << "the program has " << written->size()
             << " hand-written stages, so it cannot be cut into " << requested
             << "; remove --stages";
    setMeshStages(module, std::ssize(*written));
    return success();
  }

  auto functions = module.getOps<func::FuncOp>();
  auto entry = llvm::find_if(
      functions, [](func::FuncOp f) { return f->hasAttr(attr::kEntry); });
  if (entry == functions.end())
    return emitError(module.getLoc(), "the program has no entry and no stages");
  int64_t count = requested ? requested : getMeshStages(module).value_or(0);
  if (failed(dropNestedCuts(*entry, /*allowed=*/count == 1)))
    return failure();
  Partitioner partitioner(module, *entry);
  if (failed(partitioner.chooseStages(
          count ? count : partitioner.getMarkedCutCount() + 1, costs)))
    return failure();
  partitioner.buildStages();
  return success();
}

namespace {
struct PartitionPass : baton::impl::PartitionPassBase<PartitionPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    createImportPass()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    OpPassManager import(ModuleOp::getOperationName());
    if (!getOperation()->hasAttr(attr::kInputs)) {
      import.addPass(createImportPass({"", width}));
    } else if (width > 0 && getMeshWidth(getOperation()).value_or(1) != width) {
      emitError(getOperation().getLoc(),
                "the program has been imported at another width; give this one "
                "to baton-import");
      return signalPassFailure();
    }
    if (failed(runPipeline(import, getOperation())) ||
        failed(partition(getOperation(), stages,
                         {linkCost, static_cast<double>(std::max(
                                        microbatches.getValue(), 2U))})))
      signalPassFailure();
  }
};
} // namespace
