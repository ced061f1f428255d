// Lets each rank keep only some rows of a sum, until a split weight needs all.

#include "Choices.h"
#include "Dispatch.h"
#include "RowRegion.h"
#include "baton/Analysis/Cost.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Utils.h"
#include "baton/Distribute/Passes.h"
#include "baton/Distribute/Staging.h"
#include "baton/Import/Passes.h"
#include "mlir/IR/Matchers.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SPLITROWSPASS
#include "baton/Distribute/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;

/// It is built again for other rows, rather than cut or sent.
static bool isBlank(Value value) {
  return isa_and_present<tensor::EmptyOp, linalg::FillOp>(
      value.getDefiningOp());
}

static bool isView(Operation *op) {
  return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::CastOp>(
      op);
}

namespace {
/// It takes the ops from the last to the first. Where the whole of a tensor in
/// the region is still needed, it builds a rank's rows and gathers them.
class RowSplitter {
public:
  RowSplitter(Block &block, RowBuilder &rows, const Uniformity &uniformity,
              bool dispatchesAlways)
      : block(block), rows(rows), sizes(rows.sizes), uniformity(uniformity),
        dispatchesAlways(dispatchesAlways), region(block, rows, uniformity) {}

  void run();

  /// The ops that have been replaced, the last first, and what they cost.
  SetVector<Operation *> gone;
  RowBuilder::Cost saved;

private:
  bool varies(Value value) const { return !!uniformity.findOrigin(value); }
  std::optional<OpAxes> follow(Value value, const Axis &axis);
  double estimateOwnWork(Operation *op);
  Value takeRows(Value value, const Axis &axis);
  std::optional<OpAxes> followTerms(Value partial, const Axis &axis);
  double estimateTogether(Value partial) {
    return kLatencyBytes + estimateBytes(partial, sizes);
  }
  double estimateApart(Value partial, const Axis &axis);
  Value addUpRows(Value partial, const Axis &axis);
  bool canDispatch(ext::RoutedMatmulOp op, const Axis &axis);
  bool canSend(Value value, Value routes, DenseSet<Value> &seen);
  Value sendToExperts(ext::RoutedMatmulOp op, const Axis &axis);
  bool isNeeded(Value value);
  bool staysWhole(Operation *op);
  void visit(Operation *op);

  Block &block;
  RowBuilder &rows;
  SymbolicSizes &sizes;
  const Uniformity &uniformity;
  bool dispatchesAlways;
  RowRegion region;
  /// The sums of which a routed product is a term.
  DenseSet<Value> routedSums;
  DenseMap<Value, SmallVector<std::pair<Axis, Value>, 0>> taken;
};
} // namespace

std::optional<OpAxes> RowSplitter::follow(Value value, const Axis &axis) {
  auto result = dyn_cast<OpResult>(value);
  if (!result)
    return std::nullopt;
  OpAxes axes = followFromResult(result, axis, sizes);
  return worksOnAnyRows(result.getOwner(), axes, sizes) ? std::optional(axes)
                                                        : std::nullopt;
}

/// An elementwise op joins the kernel of another.
double RowSplitter::estimateOwnWork(Operation *op) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  return (loops && loops.getNumReductionLoops() == 0) ||
                 !isa<ShapedType>(op->getResults().back().getType())
             ? 0
             : estimateWork(op, sizes);
}

/// Of a value that is the same on all ranks.
Value RowSplitter::takeRows(Value value, const Axis &axis) {
  for (const auto &[own, part] : taken[value])
    if (own == axis)
      return part;
  auto found = region.axes.find(value);
  bool isInRegion = found != region.axes.end() && found->second == axis;
  Operation *op = value.getDefiningOp();
  std::optional<OpAxes> axes =
      isInRegion || isBlank(value) ? follow(value, axis) : std::nullopt;
  if (!axes) {
    Value part =
        isInRegion && isa<WaitOp>(op)
            ? addUpRows(op->getOperand(0).getDefiningOp()->getOperand(0), axis)
            : rows.cut(axis, value);
    taken[value].emplace_back(axis, part);
    return part;
  }
  rows.cost.flops += estimateOwnWork(op) * rows.getShare();
  Operation *own = rows.copy(
      op, *axes, rows.countRows(value, axis), 1,
      [&](Value operand, const Axis &its) { return takeRows(operand, its); });
  for (auto [whole, part, its] :
       llvm::zip(op->getResults(), own->getResults(), axes->results))
    taken[whole].emplace_back(*its, part);
  return own->getResult(cast<OpResult>(value).getResultNumber());
}

/// Nothing unless the op that makes `partial` may work on totals. All that lies
/// between a routed product and its all-reduce is linear.
std::optional<OpAxes> RowSplitter::followTerms(Value partial,
                                               const Axis &axis) {
  std::optional<OpAxes> axes =
      routedSums.contains(partial) ? follow(partial, axis) : std::nullopt;
  if (axes)
    for (auto [operand, its] :
         llvm::zip(partial.getDefiningOp()->getOperands(), axes->operands))
      if (!its && varies(operand))
        return std::nullopt;
  return axes;
}

/// The bytes to send if the terms of `partial` are added up apart.
double RowSplitter::estimateApart(Value partial, const Axis &axis) {
  // The counts, the routes, the rows and the answers.
  if (auto routed = partial.getDefiningOp<ext::RoutedMatmulOp>())
    return !canDispatch(routed, axis) ? INFINITY
           : dispatchesAlways
               ? 0
               : 4 * kLatencyBytes +
                     rows.getShare() * (estimateBytes(routed.getRows(), sizes) +
                                        estimateBytes(routed, sizes));
  std::optional<OpAxes> axes = followTerms(partial, axis);
  if (!axes)
    return INFINITY;
  double bytes = 0;
  for (auto [operand, its] :
       llvm::zip(partial.getDefiningOp()->getOperands(), axes->operands))
    if (varies(operand))
      bytes +=
          std::min(estimateApart(operand, *its), estimateTogether(operand));
  return bytes;
}

Value RowSplitter::addUpRows(Value partial, const Axis &axis) {
  if (estimateApart(partial, axis) > estimateTogether(partial))
    return rows.reduceScatter(axis, partial);
  Operation *op = partial.getDefiningOp();
  if (auto routed = dyn_cast<ext::RoutedMatmulOp>(op))
    return sendToExperts(routed, axis);
  rows.cost.flops += estimateOwnWork(op) * rows.getShare();
  return rows
      .copy(op, *followTerms(partial, axis), rows.countRows(partial, axis), 1,
            [&](Value operand, const Axis &its) {
              return varies(operand) ? addUpRows(operand, its)
                                     : takeRows(operand, its);
            })
      ->getResult(0);
}

/// Whether this stage makes each row of `value` from that row alone of tensors
/// which all ranks have.
bool RowSplitter::canSend(Value value, Value routes, DenseSet<Value> &seen) {
  if (value == routes || !varies(value) || !seen.insert(value).second)
    return true;
  std::optional<OpAxes> axes = follow(value, Axis());
  return axes && axes->results.size() == 1 &&
         llvm::all_of_zip(value.getDefiningOp()->getOperands(), axes->operands,
                          [&](Value operand, const std::optional<Axis> &axis) {
                            return !axis || (*axis == Axis() &&
                                             canSend(operand, routes, seen));
                          });
}

bool RowSplitter::canDispatch(ext::RoutedMatmulOp op, const Axis &axis) {
  Operation *own = op.getRoutes().getDefiningOp();
  DenseSet<Value> seen;
  return own && own->hasAttr(attr::kAllExperts) && axis.dim == 0 &&
         !varies(own->getOperand(0)) && canSend(op, op.getRoutes(), seen) &&
         sizes.getSize(own->getOperand(0), 0)
             .divideExactly(axis.outer * axis.inner);
}

/// Gives this rank's rows of the product's total.
Value RowSplitter::sendToExperts(ext::RoutedMatmulOp op, const Axis &axis) {
  Operation *own = op.getRoutes().getDefiningOp();
  auto experts = own->getAttrOfType<IntegerAttr>(attr::kAllExperts);
  Value routes = own->getOperand(0);
  Dispatch dispatch(rows,
                    {routes, axis, takeRows(routes, axis), experts.getInt(),
                     op.getWeights().getType().getDimSize(0)});
  DenseMap<Value, Value> arrived = {{op.getRoutes(), dispatch.sendRoutes()}};
  std::function<Value(Value, const Axis &)> receive = [&](Value value,
                                                          const Axis &) {
    if (Value known = arrived.lookup(value))
      return known;
    std::optional<OpAxes> axes =
        varies(value) || isBlank(value) ? follow(value, Axis()) : std::nullopt;
    Operation *maker = value.getDefiningOp();
    rows.cost.flops += axes ? estimateOwnWork(maker) : 0;
    Value made =
        axes ? rows.copy(maker, *axes, rows.countRows(op, axis),
                         axis.outer * axis.inner * rows.getWidth(), receive)
                   ->getResult(0)
             : dispatch.send(value, takeRows(value, axis));
    return arrived[value] = made;
  };
  return dispatch.combine(op, receive(op, Axis()));
}

/// Its sizes are found without it.
bool RowSplitter::isNeeded(Value value) {
  for (Operation *user : llvm::to_vector(value.getUsers()))
    if (auto dim = dyn_cast<tensor::DimOp>(user);
        dim && dim.getConstantIndex()) {
      Polynomial size = sizes.getSize(value, *dim.getConstantIndex());
      OpBuilder builder(dim);
      dim.replaceAllUsesWith(sizes.materialize(builder, dim.getLoc(), size));
      gone.insert(dim);
    }
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return !gone.contains(user) &&
           !gone.contains(block.findAncestorOpInBlock(*user));
  });
}

/// Whether it is better to gather its operand than its result.
bool RowSplitter::staysWhole(Operation *op) {
  Value result = op->getResult(0);
  if (isView(op))
    return true;
  if (taken.contains(result))
    return false;
  double bytes = 0;
  for (Value operand : op->getOperands())
    if (region.axes.contains(operand))
      bytes += estimateBytes(operand, sizes);
  return bytes < estimateBytes(result, sizes);
}

void RowSplitter::visit(Operation *op) {
  if (op->getNumResults() == 0)
    return;
  bool isInRegion = region.axes.contains(op->getResult(0));
  auto post = dyn_cast<AllReduceOp>(op);
  if (!isInRegion && !post &&
      !(actsOnlyThroughResults(op) &&
        isa<ShapedType>(op->getResult(0).getType())))
    return;
  auto needed = llvm::filter_to_vector(
      ValueRange(op->getResults()), [&](Value each) { return isNeeded(each); });
  if (!needed.empty() && (!isInRegion || staysWhole(op)))
    return;
  for (Value whole : needed) {
    Axis axis = region.axes.at(whole);
    Value part = takeRows(whole, axis);
    // Its op may have turned out to need the whole.
    if (part.getDefiningOp()->getBlock() == &block &&
        op->isBeforeInBlock(part.getDefiningOp()))
      return;
    whole.replaceUsesWithIf(
        rows.gather(whole, axis, part),
        [&](OpOperand &use) { return !gone.contains(use.getOwner()); });
  }
  gone.insert(op);
  if (post)
    saved.bytes += kLatencyBytes + 2 * (1 - rows.getShare()) *
                                       estimateBytes(post.getValue(), sizes);
  else
    saved.flops += estimateOwnWork(op);
}

void RowSplitter::run() {
  SmallVector<Operation *> ops;
  for (Operation &op : block) {
    ops.push_back(&op);
    if (isa<ext::RoutedMatmulOp>(op) ||
        ((isa<linalg::LinalgOp>(op) || isView(&op)) &&
         op.getNumResults() == 1 &&
         llvm::any_of(op.getOperands(), [&](Value operand) {
           return routedSums.contains(operand);
         })))
      routedSums.insert(op.getResult(0));
  }
  for (Operation *op : llvm::reverse(ops))
    visit(op);
}

namespace {
struct SplitRowsPass : baton::impl::SplitRowsPassBase<SplitRowsPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    createShardPass()->getDependentDialects(registry);
  }

  /// In a chain an all-reduce runs behind the other members' work. Of two
  /// collectives with little work between them, one does not.
  bool pays(RowBuilder::Cost before, RowBuilder::Cost after, double work) {
    double old = linkCost * before.bytes, fresh = linkCost * after.bytes;
    if (chained) {
      old = std::max(old - work, 0.0);
      fresh = std::max(fresh - work, fresh / 2);
    }
    return after.flops + fresh < before.flops + old;
  }

  /// Returns whether that pays.
  bool split(ModuleOp module, const ScheduleGraph &graph) {
    SymbolicSizes sizes(module);
    Uniformity uniformity(module, graph);
    RowBuilder rows(sizes, *getMeshWidth(module));
    RowBuilder::Cost saved;
    double work = 0;
    SmallVector<Operation *> gone;
    for (func::FuncOp stage : graph.getStages()) {
      for (Operation &op : stage.front())
        if (findMatrix(&op))
          work += estimateWork(&op, sizes);
      RowSplitter splitter(stage.front(), rows, uniformity, always);
      splitter.run();
      saved = {saved.flops + splitter.saved.flops,
               saved.bytes + splitter.saved.bytes};
      llvm::append_range(gone, splitter.gone);
    }
    for (Operation *op : gone)
      if (op->use_empty())
        op->erase();
    return always || pays(saved, rows.cost, work);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto hasParts = [](func::FuncOp stage) {
      return llvm::any_of(llvm::seq(stage.getNumArguments()), [&](unsigned i) {
        return stage.getArgAttr(i, attr::kPart);
      });
    };
    if (!isStaged(module) ||
        llvm::none_of(module.getOps<func::FuncOp>(), hasParts))
      return markAllAnalysesPreserved();
    OwningOpRef<ModuleOp> trial = module.clone();
    FailureOr<ScheduleGraph> graph = ScheduleGraph::build(*trial);
    if (failed(graph))
      return signalPassFailure();
    if (!split(*trial, *graph))
      return markAllAnalysesPreserved();
    module.getBodyRegion().takeBody(trial->getBodyRegion());
    OpPassManager cleanup(ModuleOp::getOperationName());
    addCleanup(cleanup);
    if (failed(runPipeline(cleanup, module)))
      signalPassFailure();
  }
};
} // namespace
