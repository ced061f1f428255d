// Makes a `?` batch as static as the pass context's shape allows.

#include "baton/Analysis/ScheduleGraph.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/Utils.h"
#include "baton/Distribute/Passes.h"
#include "baton/Distribute/Staging.h"
#include "baton/PassCache/FingerprintedPass.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SPECIALIZEPASS
#include "baton/Distribute/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

/// Gives `value` a more static type. Its users keep the old one until the
/// canonicalizer has folded the cast into them.
static void refine(Value value, RankedTensorType type) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Type old = value.getType();
  value.setType(type);
  auto cast = tensor::CastOp::create(builder, value.getLoc(), old, value);
  value.replaceAllUsesExcept(cast, cast);
}

static void replaceByConstant(Value size, int64_t value) {
  OpBuilder builder(size.getDefiningOp());
  size.replaceAllUsesWith(
      arith::ConstantIndexOp::create(builder, size.getLoc(), value));
}

static void updateSignature(func::FuncOp stage) {
  Operation *terminator = stage.front().getTerminator();
  for (OpOperand &result : terminator->getOpOperands())
    if (auto cast = result.get().getDefiningOp<tensor::CastOp>();
        cast && tensor::canFoldIntoConsumerOp(cast))
      result.set(cast.getSource());
  stage.setFunctionType(FunctionType::get(stage.getContext(),
                                          stage.front().getArgumentTypes(),
                                          terminator->getOperandTypes()));
}

static LogicalResult fixBatch(ModuleOp module, InputDim where, int64_t size) {
  SymbolicSizes sizes(module);
  Polynomial batch = sizes.getInputSize(where);
  if (std::optional<int64_t> fixed = batch.asConstant())
    return emitError(module.getLoc())
           << "only a '?' batch can be specialised, but this program's is "
           << *fixed << "; export it with a dynamic batch";
  std::optional<int64_t> rows = size;
  if (auto split = getMicrobatches(module)) {
    int64_t count = std::min(split.getCount(), size);
    rows = size % count == 0 ? std::optional(size / count) : std::nullopt;
  }
  auto withBatch = [&](RankedTensorType type, int64_t input) {
    SmallVector<int64_t> shape(type.getShape());
    for (int64_t dim : llvm::seq(type.getRank()))
      if (sizes.getInputSize({input, dim}) == batch)
        shape[dim] = size;
    return shape;
  };

  SmallVector<Type> inputs;
  for (RankedTensorType type : getInputTypes(module))
    inputs.push_back(type.clone(withBatch(type, std::ssize(inputs))));
  module.walk([&](Operation *op) {
    if (auto read = dyn_cast<InputSizeOp>(op);
        read &&
        sizes.getInputSize({static_cast<int64_t>(read.getInput()),
                            static_cast<int64_t>(read.getDim())}) == batch)
      replaceByConstant(read, size);
    if (auto microbatch = dyn_cast<MicrobatchOp>(op); microbatch && rows)
      replaceByConstant(microbatch.getRows(), *rows);
  });
  for (auto stage : module.getOps<func::FuncOp>()) {
    for (auto [i, argument] : llvm::enumerate(stage.getArguments())) {
      std::optional<int64_t> input = getInputIndex(argument);
      if (!input)
        continue;
      auto type = cast<RankedTensorType>(argument.getType());
      SmallVector<int64_t> shape = withBatch(type, *input);
      if (auto axis = BatchAttr::read(stage.getArgAttr(i, attr::kBatch));
          axis && shape[axis.getDim()] != type.getDimSize(axis.getDim()))
        shape[axis.getDim()] = rows.value_or(ShapedType::kDynamic);
      refine(argument, type.clone(shape));
    }
    updateSignature(stage);
  }
  module->setAttr(attr::kInputs,
                  Builder(module.getContext()).getTypeArrayAttr(inputs));
  return success();
}

/// Both ends change together, and so only where each has one partner.
static LogicalResult fixMessages(ModuleOp module) {
  FailureOr<ScheduleGraph> graph = ScheduleGraph::build(module);
  if (failed(graph))
    return failure();
  DenseMap<Operation *, unsigned> partners;
  for (auto [send, recv] : graph->getPartners()) {
    ++partners[send];
    ++partners[recv];
  }
  for (auto [send, receiver] : graph->getPartners()) {
    auto recv = cast<RecvOp>(receiver);
    OpBuilder builder(send);
    SmallVector<OpFoldResult> sizes =
        getMixedValues(recv.getPayload().getShape(), recv.getSizes(), builder);
    if (partners[send] + partners[recv] > 2 ||
        !llvm::all_of(recv->getUsers(), llvm::IsaPred<WaitOp>) ||
        failed(foldDynamicOffsetSizeList(sizes)))
      continue;
    auto [shape, dynamic] = decomposeMixedValues(sizes);
    RankedTensorType type = recv.getPayload().clone(shape);
    if (failed(verifyCompatibleShape(type, send->getOperand(0).getType())))
      continue;
    recv.getSizesMutable().assign(dynamic);
    recv.getTicket().setType(builder.getType<TicketType>(type));
    for (Operation *wait : recv->getUsers())
      refine(wait->getResult(0), type);
    send->setOperand(0, tensor::CastOp::create(builder, send->getLoc(), type,
                                               send->getOperand(0)));
  }
  return success();
}

namespace {
struct SpecializePass
    : FingerprintedPass<baton::impl::SpecializePassBase<SpecializePass>> {
  using FingerprintedPass::FingerprintedPass;

  void getDependentDialects(DialectRegistry &registry) const override {
    buildStagingPipeline().getDependentDialects(registry);
  }
  void describe(PassInputs &inputs) const override {
    inputs.readsLocations = false;
  }
  bool appliesTo(RuntimeShape shape) const override {
    return shape.has_value();
  }

  LogicalResult specialize(ModuleOp module, int64_t size) {
    if (size < 1)
      return emitError(module.getLoc(), "the shape must be at least 1");
    OpPassManager staging = buildStagingPipeline();
    OpPassManager cleanup(ModuleOp::getOperationName());
    addCleanup(cleanup);
    if (!isStaged(module) && failed(runPipeline(staging, module)))
      return failure();
    FailureOr<InputDim> where = findBatch(module, batch);
    if (failed(where) || failed(fixBatch(module, *where, size)) ||
        failed(runPipeline(cleanup, module)) || failed(fixMessages(module)) ||
        failed(runPipeline(cleanup, module)))
      return failure();
    llvm::for_each(module.getOps<func::FuncOp>(), updateSignature);
    return runPipeline(cleanup, module);
  }

  void transform() override {
    if (failed(specialize(getOperation(), *getShape())))
      signalPassFailure();
  }
};
} // namespace
