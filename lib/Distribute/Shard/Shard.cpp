// Splits the weights of a plain program, and the work on them, over ranks.

#include "Choices.h"
#include "PartBuilder.h"
#include "PartialSums.h"
#include "baton/Analysis/AxisRules.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Utils.h"
#include "baton/Distribute/Passes.h"
#include "baton/Distribute/Staging.h"
#include "baton/Import/Passes.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SHARDPASS
#include "baton/Distribute/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;
using shard::Choice;
using shard::Part;
using Values = SmallVector<Value>;

/// A matrix that is this much smaller than the median, such as a router, is not
/// worth a collective of its own.
constexpr int64_t kSmallness = 4;

static int64_t countElements(Value matrix) {
  return cast<ShapedType>(matrix.getType()).getNumElements();
}

namespace {
/// It takes the ops with matrices from the last to the first, so that each
/// split can take with it all that feeds it.
class Sharder {
public:
  Sharder(func::FuncOp entry, const shard::Machine &machine)
      : entry(entry), machine(machine),
        sizes(entry->getParentOfType<ModuleOp>()), parts(entry, sizes) {}

  void run();

private:
  void splitProduct(Operation *op);
  void reduce(linalg::LinalgOp op, const Choice &choice);
  void reduceForeign(Operation *op, const Choice &choice);
  void join(Operation *op, const Choice &choice);
  std::pair<shard::Reach, Part> reachRows(Operation *user, Value matrix);
  int countFollowed(Operation *user, Value matrix) {
    return machine.hints.countFollowed(reachRows(user, matrix).first);
  }
  std::pair<Value, Part> takeRows(Operation *user, Value matrix);
  void splitTable(linalg::LinalgOp op, Value table);
  void keepOwnExperts(ext::RoutedMatmulOp op);
  void splitExperts(ext::RoutedMatmulOp op);

  func::FuncOp entry;
  const shard::Machine &machine;
  SymbolicSizes sizes;
  shard::PartBuilder parts;
  int64_t leastElements = 0;
  /// Those are erased at the end, since the analysis of sizes refers to them.
  DenseSet<Operation *> gone;
  DenseSet<Operation *> done;
  shard::PartialSums sums;
};
} // namespace

void Sharder::reduce(linalg::LinalgOp op, const Choice &choice) {
  TensorBuilder b(op);
  Value init = op.getDpsInits()[0], whole = op->getResult(0);
  Value zeros = b.fill(b.getSizes(init), getElementTypeOrSelf(init), 0);
  Operation *copy = b.clone(*op);
  copy->setOperand(2, zeros);
  for (auto [use, part] : llvm::zip(copy->getOpOperands(), choice.parts)) {
    Value local = parts.build(use.get(), *part, choice.reach);
    b.setInsertionPoint(copy);
    use.set(part->isPadded(machine.width) && !dependsOnlyOnWeights(use.get())
                ? parts.clearPadding(b, local, *part)
                : local);
  }
  Value total = copy->getResult(0);
  sums[total] = false;
  if (!startsFromZero(init)) {
    b.setInsertionPoint(op);
    SmallVector<OpFoldResult> shape = b.getSizes(init);
    SmallVector<AffineExpr> loops = b.getLoops(shape.size());
    TensorBuilder::Access out{b.empty(shape, getElementTypeOrSelf(init)),
                              loops};
    total = b.loop({{total, loops}, {init, loops}}, out, [&](ValueRange in) {
      return Values{b.add(in[0], in[1])};
    })[0];
  }
  whole.replaceAllUsesWith(
      b.createOrFold<tensor::CastOp>(whole.getType(), total));
  gone.insert(op);
}

void Sharder::reduceForeign(Operation *op, const Choice &choice) {
  Operation *copy = OpBuilder(op).clone(*op);
  for (auto [use, part] : llvm::zip(copy->getOpOperands(), choice.parts))
    if (part)
      use.set(parts.build(use.get(), *part, choice.reach));
  op->replaceAllUsesWith(copy);
  sums[copy->getResult(0)] = false;
  gone.insert(op);
}

void Sharder::join(Operation *op, const Choice &choice) {
  Value whole = op->getResult(0);
  const Part &part = *choice.parts[0];
  parts.forget(whole);
  Value local = parts.build(whole, part, choice.reach);
  TensorBuilder b(op);
  auto type = cast<RankedTensorType>(local.getType());
  SmallVector<int64_t> shape(type.getShape());
  shape[part.axis.dim] *= machine.width;
  Value ticket = AllGatherOp::create(
      b, b.getType<TicketType>(type.clone(shape)), local, part.axis.dim);
  Value joined = WaitOp::create(b, ticket).getValue();
  if (part.isPadded(machine.width)) {
    SmallVector<OpFoldResult> kept = b.getSizes(local);
    kept[part.axis.dim] =
        b.getIndexAttr(getTensorType(whole).getDimSize(part.axis.dim));
    joined = tensor::ExtractSliceOp::create(
        b, cast<RankedTensorType>(whole.getType()), joined,
        SmallVector<OpFoldResult>(kept.size(), b.getIndexAttr(0)), kept,
        SmallVector<OpFoldResult>(kept.size(), b.getIndexAttr(1)));
  }
  whole.replaceAllUsesWith(joined);
}

void Sharder::splitProduct(Operation *op) {
  std::optional<Choice> choice = shard::choose(op, machine, gone, sizes);
  if (!choice)
    return;
  int64_t elements = countElements(shard::findMatrix(op));
  for (Operation *other : choice->reach.replaced)
    if (Value matrix = other != op ? shard::findMatrix(other) : nullptr)
      elements += countElements(matrix);
  if (elements < leastElements && choice->followed == 0)
    return;
  if (!choice->isReduced)
    join(op, *choice);
  else if (isForeign(op))
    reduceForeign(op, *choice);
  else
    reduce(cast<linalg::LinalgOp>(op), *choice);
  gone.insert_range(choice->reach.replaced);
}

/// This rank's stretch of the first dimension.
std::pair<shard::Reach, Part> Sharder::reachRows(Operation *user,
                                                 Value matrix) {
  int64_t rows = cast<ShapedType>(matrix.getType()).getDimSize(0);
  Part part = Part::ofDim(0, rows, rows, machine.width);
  return {shard::Reach(user, {{matrix, part}}, gone, sizes), part};
}

std::pair<Value, Part> Sharder::takeRows(Operation *user, Value matrix) {
  auto [reach, part] = reachRows(user, matrix);
  return {parts.build(matrix, part, reach), part};
}

void Sharder::splitTable(linalg::LinalgOp op, Value table) {
  Operation *yield = op.getBlock()->getTerminator();
  Value element = yield->getOperand(0);
  auto read = element.getDefiningOp<tensor::ExtractOp>();
  read = read ? read
              : element.getDefiningOp()
                    ->getOperand(0)
                    .getDefiningOp<tensor::ExtractOp>();
  auto [local, part] = takeRows(op, table);
  TensorBuilder b(read);
  Value row = read.getIndices()[0], own = b.sub(row, parts.getStart(b, part));
  Value isOwn = b.isBelow(own, b.index(part.each));
  // A row that no rank has still fails the run.
  read.getIndicesMutable()[0].set(b.select(b.isBelow(row, b.index(part.count)),
                                           b.select(isOwn, own, b.index(0)),
                                           b.index(-1)));
  read.getTensorMutable().set(local);
  b.setInsertionPoint(yield);
  // Adding -0 changes nothing, not even a -0.
  yield->setOperand(0,
                    b.select(isOwn, element, b.real(element.getType(), -0.0)));
  sums[op->getResult(0)] = true;
}

/// Rows that go to another rank's experts then name no matrix, and give zeros.
void Sharder::keepOwnExperts(ext::RoutedMatmulOp op) {
  auto [local, part] = takeRows(op, op.getWeights());
  TensorBuilder b(op);
  TensorBuilder::Access routes{op.getRoutes(), b.getLoops(1)};
  TensorBuilder::Access out{b.empty(b.getSizes(routes.tensor), b.getI64Type()),
                            routes.indices};
  op.getRoutesMutable().set(
      b.loop(routes, out, [&, &part = part](ValueRange in) {
        Value route = b.toIndex(in[0]);
        Value own =
            b.select(b.isBelow(route, b.index(part.count)),
                     b.sub(route, parts.getStart(b, part)), b.index(-1));
        return Values{arith::IndexCastOp::create(b, b.getI64Type(), own)};
      })[0]);
  op.getRoutes().getDefiningOp()->setAttr(attr::kAllExperts,
                                          b.getI64IntegerAttr(part.count));
  op.getWeightsMutable().set(local);
  done.insert(op);
}

/// Only a row's own rank needs its way into the product. So the products before
/// that have the same routes, and serve this one alone, need no collective.
void Sharder::splitExperts(ext::RoutedMatmulOp op) {
  Part rows = Part::ofDim(0, 1, 1, 1);
  shard::Reach reach(op, {{op.getRows(), rows}}, gone, sizes);
  Value routes = op.getRoutes();
  int64_t experts = op.getWeights().getType().getDimSize(0);
  if (experts < 2 || countFollowed(op, op.getWeights()) < 0)
    return;
  SmallVector<ext::RoutedMatmulOp> feeding = {op};
  for (const auto &[wish, division] : reach.made)
    if (auto earlier = wish.first.getDefiningOp<ext::RoutedMatmulOp>();
        earlier && reach.replaced.contains(earlier) && wish.second == rows &&
        earlier.getRoutes() == routes && shard::findMatrix(earlier) &&
        earlier.getWeights().getType().getDimSize(0) == experts &&
        countFollowed(earlier, earlier.getWeights()) >= 0)
      feeding.push_back(earlier);
  for (ext::RoutedMatmulOp each : feeding)
    keepOwnExperts(each);
  sums[op] = true;
}

void Sharder::run() {
  SmallVector<std::pair<Operation *, Value>> anchors;
  SmallVector<int64_t> elements;
  for (Operation &op : entry.front())
    if (Value matrix = shard::findMatrix(&op)) {
      anchors.emplace_back(&op, matrix);
      elements.push_back(countElements(matrix));
    }
  if (anchors.empty())
    return;
  llvm::sort(elements);
  leastElements = elements[elements.size() / 2] / kSmallness;
  for (auto [op, matrix] : llvm::reverse(anchors)) {
    auto loops = dyn_cast<linalg::LinalgOp>(op);
    if (gone.contains(op) || done.contains(op))
      continue;
    if (auto routed = dyn_cast<ext::RoutedMatmulOp>(op))
      splitExperts(routed);
    else if (!loops || loops.getNumReductionLoops() > 0)
      splitProduct(op);
    else if (countFollowed(op, matrix) >=
             (countElements(matrix) < leastElements))
      splitTable(loops, matrix);
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(entry.front())))
    if (op.use_empty() && (gone.contains(&op) || isOpTriviallyDead(&op)))
      op.erase();
  eraseDeadForeignOps(entry);
  shard::placeAllReduces(entry.front(), std::move(sums));
}

namespace {
struct ShardPass : baton::impl::ShardPassBase<ShardPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    createImportPass()->getDependentDialects(registry);
    registerAxisRules(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    OpPassManager import(ModuleOp::getOperationName());
    import.addPass(createImportPass({"", width}));
    if (failed(runPipeline(import, module)))
      return signalPassFailure();
    if (isSplitOverRanks(module, /*countsWeights=*/localShards) ||
        isStaged(module)) {
      if (shard.empty())
        return;
      emitError(module.getLoc(),
                "--shard is for a plain program, but this one has stages, "
                "collectives or shards of its own; leave it out");
      return signalPassFailure();
    }
    if (width > 0)
      setMeshWidth(module, width);
    int64_t ranks = getMeshWidth(module).value_or(1);
    if (ranks == 1)
      return;
    for (auto function : module.getOps<func::FuncOp>()) {
      if (!function->hasAttr(attr::kEntry))
        continue;
      shard::Machine machine{ranks, linkCost};
      if (failed(machine.hints.read(function, shard)))
        return signalPassFailure();
      Sharder(function, machine).run();
      if (failed(machine.hints.check(function)))
        return signalPassFailure();
    }
    OpPassManager cleanup(ModuleOp::getOperationName());
    addCleanup(cleanup);
    if (failed(runPipeline(cleanup, module)))
      signalPassFailure();
  }
};
} // namespace
