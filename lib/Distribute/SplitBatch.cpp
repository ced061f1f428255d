// Rewrites the stages to work on one micro-batch.

#include "LocalSizes.h"
#include "SplitState.h"
#include "baton/Analysis/AxisAnalysis.h"
#include "baton/Analysis/AxisRules.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/State.h"
#include "baton/Dialect/Utils.h"
#include "baton/Distribute/Passes.h"
#include "baton/Distribute/Staging.h"
#include "baton/Import/Import.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SPLITBATCHPASS
#include "baton/Distribute/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

static BatchAttr getBatchAttr(MLIRContext *context, const Axis &axis) {
  return BatchAttr::get(context, axis.dim, axis.outer.asConstant().value_or(1));
}

/// Says how the micro-batches' captures are joined.
static void
markOffloads(func::FuncOp function,
             function_ref<std::optional<Axis>(OpOperand &)> getAxis) {
  function.walk([&](OffloadOp offload) {
    Builder builder(offload.getContext());
    SmallVector<Attribute> axes;
    for (OpOperand &source : offload->getOpOperands()) {
      std::optional<Axis> axis = getAxis(source);
      axes.push_back(axis ? Attribute(getBatchAttr(offload.getContext(), *axis))
                          : builder.getUnitAttr());
    }
    offload->setAttr(attr::kBatch, builder.getArrayAttr(axes));
  });
}

namespace {
class Splitter {
public:
  /// `rows` is the size of every micro-batch, if they all have the same.
  Splitter(MLIRContext *context, SymbolicSizes &sizes, Polynomial batch,
           std::optional<int64_t> rows)
      : builder(context), sizes(sizes), batch(std::move(batch)), rows(rows) {}

  void split(const AxisAnalysis &analysis, ArrayRef<func::FuncOp> stages);

private:
  Value materialize(const Polynomial &size, Location loc) {
    return sizes.materialize(builder, loc, size);
  }
  Value multiply(Value value, const Polynomial &factor, Location loc) {
    return builder.createOrFold<arith::MulIOp>(loc, value,
                                               materialize(factor, loc));
  }
  Value getRows(Location loc) {
    return rows ? materialize(*rows, loc)
                : MicrobatchOp::create(builder, loc).getRows();
  }

  Type getLocalType(Type type, const Axis &axis);
  OpFoldResult getLocalSize(Type localType, const Axis &axis, Location loc);
  Value shrink(Value value, const Axis &axis);
  Value slice(Value value, const Axis &axis);
  void updateSizes(Operation *op, const OpAxes &axes);
  void offsetIndices(linalg::LinalgOp op, const Axis &loop);

  OpBuilder builder;
  SymbolicSizes &sizes;
  Polynomial batch;
  std::optional<int64_t> rows;
  DenseMap<Value, SmallVector<std::pair<Axis, Value>, 0>> shrunk;
};
} // namespace

Type Splitter::getLocalType(Type type, const Axis &axis) {
  if (auto ticket = dyn_cast<TicketType>(type))
    return builder.getType<TicketType>(
        cast<RankedTensorType>(getLocalType(ticket.getPayload(), axis)));
  auto tensor = cast<RankedTensorType>(type);
  std::optional<int64_t> factor = (axis.outer * axis.inner).asConstant();
  bool isStatic = rows && factor && !tensor.isDynamicDim(axis.dim);
  SmallVector<int64_t> shape(tensor.getShape());
  shape[axis.dim] = isStatic ? *rows * *factor : ShapedType::kDynamic;
  return tensor.clone(shape);
}

OpFoldResult Splitter::getLocalSize(Type localType, const Axis &axis,
                                    Location loc) {
  auto tensor = cast<RankedTensorType>(localType);
  if (!tensor.isDynamicDim(axis.dim))
    return builder.getIndexAttr(tensor.getDimSize(axis.dim));
  return multiply(getRows(loc), axis.outer * axis.inner, loc);
}

/// Copies the running micro-batch's rows out of a whole tensor.
Value Splitter::slice(Value value, const Axis &axis) {
  Location loc = value.getLoc();
  auto type = cast<RankedTensorType>(getLocalType(value.getType(), axis));
  SmallVector<OpFoldResult> shape = tensor::getMixedSizes(builder, loc, value);
  shape[axis.dim] = getLocalSize(type, axis, loc);
  Value empty =
      tensor::EmptyOp::create(builder, loc, shape, type.getElementType());
  auto gather = linalg::GenericOp::create(
      builder, loc, empty.getType(), ValueRange(), empty,
      builder.getMultiDimIdentityMap(type.getRank()),
      SmallVector(type.getRank(), utils::IteratorType::parallel),
      [&](OpBuilder &body, Location, ValueRange) {
        SmallVector<Value> indices;
        for (int64_t dim : llvm::seq(type.getRank()))
          indices.push_back(linalg::IndexOp::create(body, loc, dim));
        Value element = tensor::ExtractOp::create(body, loc, value, indices);
        linalg::YieldOp::create(body, loc, element);
      });
  offsetIndices(gather, axis);
  return builder.createOrFold<tensor::CastOp>(loc, type, gather.getResult(0));
}

/// The running micro-batch's part of a value that is not a carrier. It is built
/// at that size where its op allows, and else sliced from the whole.
Value Splitter::shrink(Value value, const Axis &axis) {
  for (auto &[known, part] : shrunk[value])
    if (known == axis)
      return part;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(value);
  Location loc = value.getLoc();
  Type type = getLocalType(value.getType(), axis);
  auto result = dyn_cast<OpResult>(value);
  Value part;
  SplatElementsAttr splat;
  if (matchPattern(value, m_Constant(&splat))) {
    auto tensor = cast<RankedTensorType>(type);
    SmallVector<Value> dynamicSizes;
    if (!tensor.hasStaticShape())
      dynamicSizes.push_back(cast<Value>(getLocalSize(type, axis, loc)));
    Value scalar = arith::ConstantOp::create(builder, loc,
                                             splat.getSplatValue<TypedAttr>());
    Value empty = tensor::EmptyOp::create(builder, loc, tensor, dynamicSizes);
    part = linalg::FillOp::create(builder, loc, scalar, empty).getResult(0);
  } else if (result && !isa<WaitOp>(result.getOwner())) {
    OpAxes axes = followFromResult(result, axis, sizes);
    if (axes.refusal.empty()) {
      Operation *copy = builder.clone(*result.getOwner());
      for (auto [use, wanted] : llvm::zip(copy->getOpOperands(), axes.operands))
        if (wanted)
          use.set(shrink(use.get(), *wanted));
      for (auto [made, local] : llvm::zip(copy->getResults(), axes.results))
        if (local)
          made.setType(getLocalType(made.getType(), *local));
      updateSizes(copy, axes);
      part = copy->getResult(result.getResultNumber());
    }
  }
  part = part ? part : slice(value, axis);
  shrunk[value].emplace_back(axis, part);
  return part;
}

/// A row's position is its position in the whole batch.
void Splitter::offsetIndices(linalg::LinalgOp op, const Axis &loop) {
  OpBuilder::InsertionGuard guard(builder);
  SmallVector<linalg::IndexOp> counters;
  op.getBlock()->walk([&](linalg::IndexOp counter) {
    if (counter.getDim() == loop.dim &&
        counter->getParentOfType<linalg::LinalgOp>() == op)
      counters.push_back(counter);
  });
  for (linalg::IndexOp counter : counters) {
    Location loc = counter.getLoc();
    builder.setInsertionPoint(op);
    Value offset = multiply(MicrobatchOp::create(builder, loc).getOffset(),
                            loop.inner, loc);
    Value span = multiply(getRows(loc), loop.inner, loc);
    Value gap = arith::SubIOp::create(
        builder, loc, materialize(batch * loop.inner, loc), span);
    builder.setInsertionPoint(counter);
    Value local = builder.clone(*counter)->getResult(0);
    Value global = arith::AddIOp::create(builder, loc, local, offset);
    if (loop.outer != 1) {
      Value outer = arith::DivUIOp::create(builder, loc, local, span);
      global = arith::AddIOp::create(
          builder, loc, global,
          arith::MulIOp::create(builder, loc, outer, gap));
    }
    counter.replaceAllUsesWith(global);
  }
}

void Splitter::updateSizes(Operation *op, const OpAxes &axes) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    offsetIndices(structured, *axes.factor);
  setLocalSizes(op, axes, [&](const Axis &axis) {
    return multiply(getRows(op->getLoc()), axis.outer * axis.inner,
                    op->getLoc());
  });
}

void Splitter::split(const AxisAnalysis &analysis,
                     ArrayRef<func::FuncOp> stages) {
  // First everything that asks for whole sizes, while the types still have
  // them.
  for (const auto &[value, axis] : analysis.carriers)
    for (Operation *user : llvm::to_vector(value.getUsers()))
      if (auto dim = dyn_cast<tensor::DimOp>(user);
          dim && dim.getConstantIndex() == axis.dim) {
        builder.setInsertionPoint(dim);
        dim.replaceAllUsesWith(
            materialize(axis.outer * batch * axis.inner, dim.getLoc()));
      }
  for (const auto &[use, axis] : analysis.wanted)
    if (!analysis.carriers.contains(use->get()))
      use->set(shrink(use->get(), axis));

  for (auto [value, axis] : analysis.carriers) {
    auto recv = value.getDefiningOp<RecvOp>();
    SmallVector<OpFoldResult> shape =
        recv ? getMixedValues(recv.getPayload().getShape(), recv.getSizes(),
                              builder)
             : SmallVector<OpFoldResult>();
    value.setType(getLocalType(value.getType(), axis));
    if (!recv)
      continue;
    builder.setInsertionPoint(recv);
    shape[axis.dim] = getLocalSize(recv.getPayload(), axis, recv.getLoc());
    recv.getSizesMutable().assign(decomposeMixedValues(shape).second);
  }
  for (const auto &[op, axes] : analysis.ops)
    updateSizes(op, axes);
  for (const auto &[op, axis] : analysis.rowReads) {
    auto parent = op->getParentOfType<linalg::LinalgOp>();
    builder.setInsertionPointToStart(parent.getBlock());
    cast<tensor::ExtractOp>(op).getIndicesMutable()[axis.dim].set(
        linalg::IndexOp::create(builder, op->getLoc(),
                                analysis.ops.lookup(parent).factor->dim));
  }

  for (func::FuncOp stage : stages) {
    markOffloads(stage, [&](OpOperand &source) {
      return analysis.wanted.contains(&source)
                 ? std::optional(analysis.wanted.lookup(&source))
                 : std::nullopt;
    });
    Operation *terminator = stage.front().getTerminator();
    stage.setFunctionType(builder.getFunctionType(
        stage.front().getArgumentTypes(), terminator->getOperandTypes()));
    for (auto [i, value] : llvm::enumerate(stage.getArguments()))
      if (analysis.carriers.contains(value))
        stage.setArgAttr(
            i, attr::kBatch,
            getBatchAttr(stage.getContext(), analysis.carriers.lookup(value)));
    for (auto [i, value] : llvm::enumerate(terminator->getOperands()))
      if (analysis.carriers.contains(value))
        stage.setResultAttr(
            i, attr::kBatch,
            getBatchAttr(stage.getContext(), analysis.carriers.lookup(value)));
  }
}

/// A rowwise stage is taken at its word: it runs as it is on fewer rows.
static void splitRowwise(func::FuncOp stage, SymbolicSizes &sizes,
                         const Polynomial &batch) {
  BatchAttr leading = getBatchAttr(stage.getContext(), Axis());
  for (auto [i, value] : llvm::enumerate(stage.getArguments()))
    if (getInputIndex(value) && hasDynamicRows(value))
      stage.setArgAttr(i, attr::kBatch, leading);
  for (auto [i, value] :
       llvm::enumerate(stage.front().getTerminator()->getOperands()))
    if (hasDynamicRows(value))
      stage.setResultAttr(i, attr::kBatch, leading);
  stage.walk([&](InputSizeOp size) {
    OpBuilder builder(size);
    if (sizes.getValue(size.getSize()) == batch)
      size.replaceAllUsesWith(
          MicrobatchOp::create(builder, size.getLoc()).getRows());
  });
}

static LogicalResult checkShards(func::FuncOp stage) {
  SmallVector<DictionaryAttr> ports;
  stage.getAllArgAttrs(ports);
  stage.getAllResultAttrs(ports);
  for (auto [i, port] : llvm::enumerate(ports)) {
    auto batch = BatchAttr::read(port.get(attr::kBatch));
    auto shard = port.getAs<IntegerAttr>(attr::kShard);
    if (batch && shard && shard.getValue() == batch.getDim())
      return emitError(
          i < stage.getNumArguments() ? stage.getArgument(i).getLoc()
                                      : stage.getLoc(),
          "micro-batches need independent rows, but a shard along the batch "
          "mixes rows "
          "between ranks; use one micro-batch, or shard another dimension");
  }
  return success();
}

static FailureOr<AxisAnalysis>
followBatch(const ScheduleGraph &graph, SymbolicSizes &sizes, InputDim batch) {
  SmallVector<Value> seeds;
  for (func::FuncOp stage : graph.getStages())
    for (Value argument : stage.getArguments())
      if (getInputIndex(argument) == batch.input)
        seeds.push_back(argument);
  auto refuse = [](Operation *op, StringRef reason) {
    InFlightDiagnostic error =
        emitError(op->getLoc())
        << "micro-batches need independent rows, but "
        << (isForeign(op) ? "'" + op->getName().getStringRef() + "'"
                          : Twine("this op"))
        << " mixes rows of the batch: " << Twine(reason);
    error.attachNote() << "use one micro-batch, name another batch dimension "
                          "with --batch, or mark the function baton.rowwise if "
                          "its rows are independent";
  };
  return AxisAnalysis::run(graph, sizes, seeds, batch.dim, "the batch", refuse);
}

static LogicalResult splitBatch(ModuleOp module, int64_t count,
                                StringRef option) {
  if (count == 0)
    return emitError(module.getLoc(), "there must be at least one micro-batch");
  // Without micro-batches a program needs no batch, unless one was named.
  if (count == 1 && option == "0:0")
    return success();
  if (module->hasAttr(attr::kOutlined))
    return emitError(
        module.getLoc(),
        "the segments have been outlined; split the batch before that");
  FailureOr<InputDim> where = findBatch(module, option);
  FailureOr<ScheduleGraph> graph = ScheduleGraph::build(module);
  if (failed(where) || failed(graph))
    return failure();
  if (module->hasAttr(attr::kMicrobatches))
    return emitError(module.getLoc(), "the batch has already been split");
  SymbolicSizes sizes(module);
  Polynomial batch = sizes.getInputSize(*where);
  std::optional<int64_t> rows;
  if (std::optional<int64_t> total = batch.asConstant()) {
    count = std::min(count, *total);
    if (count > 0 && *total % count == 0)
      rows = *total / count;
  }
  if (count <= 1)
    return success();

  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(attr::kRowwise))
      markOffloads(function, [](OpOperand &source) {
        return hasDynamicRows(source.get()) ? std::optional(Axis())
                                            : std::nullopt;
      });
  if (where->dim == 0 && !batch.asConstant() &&
      llvm::all_of(
          graph->getStages(),
          [](func::FuncOp stage) { return stage->hasAttr(attr::kRowwise); }) &&
      findState(module).empty()) {
    for (func::FuncOp stage : graph->getStages())
      splitRowwise(stage, sizes, batch);
  } else {
    FailureOr<AxisAnalysis> analysis = followBatch(*graph, sizes, *where);
    if (failed(analysis))
      return failure();
    Splitter(module.getContext(), sizes, batch, rows)
        .split(*analysis, graph->getStages());
    if (failed(splitState(module, *analysis)))
      return failure();
    eraseDeadForeignOps(module);
  }
  if (getMeshWidth(module) > 1)
    for (func::FuncOp stage : graph->getStages())
      if (failed(checkShards(stage)))
        return failure();
  module->setAttr(attr::kMicrobatches,
                  MicrobatchesAttr::get(module.getContext(), count,
                                        where->input, where->dim));
  return success();
}

namespace {
struct SplitBatchPass : baton::impl::SplitBatchPassBase<SplitBatchPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    buildStagingPipeline().getDependentDialects(registry);
    registerAxisRules(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    OpPassManager staging = buildStagingPipeline();
    OpPassManager cleanup(ModuleOp::getOperationName());
    addCleanup(cleanup);
    if ((!isStaged(module) && failed(runPipeline(staging, module))) ||
        failed(splitBatch(module, microbatches, batch)) ||
        failed(inlineCalls(module)) || failed(runPipeline(cleanup, module)))
      signalPassFailure();
  }
};
} // namespace
