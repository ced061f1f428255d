// Sums up what each bufferized stage computes between its transfers.

#include "Footprint.h"
#include "baton/Analysis/Cost.h"
#include "baton/Analysis/HostTarget.h"
#include "baton/Analysis/ScheduleGraph.h"
#include "baton/Analysis/Workload.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Dialect/Utils.h"
#include "baton/Memory/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace mlir::baton {
#define GEN_PASS_DEF_DESCRIBEWORKLOADPASS
#include "baton/Memory/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;
using ::baton::Workload;
using Step = Workload::Step;
using Event = ScheduleGraph::Event;

/// Past this many, a schedule's messages are left out.
constexpr size_t kMaxMessages = 20'000;
/// A GEMM on two activations packs one of them as it goes.
constexpr double kUnpackedGemmCost = 1.3;
/// Other ops fill the vector units less well than a GEMM does.
constexpr double kScalarOpCost = 2.5;
constexpr double kPairsCost = 0.55;
constexpr double kAmxCost = 0.15;
/// For each score, in flops.
constexpr double kSoftmaxCost = 40;
constexpr int64_t kLongAttention = 256;
/// The queries, the keys, the values and the result.
constexpr double kAttentionTensors = 4;

static bool isWeight(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return isa<BlockArgument>(buffer) && !getInputIndex(buffer) &&
         isa<func::FuncOp>(buffer.getParentBlock()->getParentOp());
}

namespace {
class Describer {
public:
  Describer(ModuleOp module, const ScheduleGraph &graph, Device device)
      : graph(graph), device(device), sizes(module, kAssumedSize) {
    workload.width = getMeshWidth(module).value_or(1);
    workload.assumedSize = kAssumedSize;
    workload.onGpu = device == Device::Cuda;
    if (graph.getMessages().size() <= kMaxMessages)
      workload.transfers = std::ssize(graph.getMessages());
    hasMessages = workload.transfers > 0;
  }

  Workload describe() && {
    for (unsigned stage : llvm::seq<unsigned>(graph.getStages().size()))
      describeStage(stage);
    return std::move(workload);
  }

private:
  double getBytes(Value value) {
    return static_cast<double>(sizes.getBytes(value)) * sizes.getBatchShare();
  }
  void addGemm(GemmOp op, double times, Step &step);
  void addAttention(TiledAttentionOp op, double times, Step &step);
  void addConvolution(ConvolutionOp op, double times, Step &step);
  void addCompute(Operation *op, double times, Step &step);
  void addCompute(Operation *op, double times);
  void addEvent(const Event &event);
  void addCollective(CollectiveBufferOp op, double times);
  void describeMemory(func::FuncOp function);
  void describeStage(unsigned index);

  const ScheduleGraph &graph;
  Device device;
  BufferSizes sizes;
  Workload workload;
  bool hasMessages;
  DenseMap<Value, int64_t> collectives;
};
} // namespace

/// The time of a product's flops, over that of as many in f32.
static double getRelativeCost(GemmOp op, bool onGpu) {
  Type lhs = op.getFactorType();
  if (onGpu || lhs == op.getSumType())
    return 1;
  bool inAmx = lhs.isBF16() &&
               op.getRhs().getType().getDimSize(3) == HostTarget::kAmxBlock;
  return inAmx ? kAmxCost : kPairsCost;
}

void Describer::addGemm(GemmOp op, double times, Step &step) {
  auto getSize = [&](Value buffer, int64_t dim) {
    return static_cast<double>(sizes.getSize(buffer, dim));
  };
  double rows = getSize(op.getOut(), 0) * getSize(op.getOut(), 1);
  double sums = times * sizes.getBatchShare() * rows * getSize(op.getOut(), 2);
  double depth = op.getWindows()
                     ? static_cast<double>(op.getDepth())
                     : getSize(op.getLhs(), op.isLhsTransposed() ? 1 : 2);
  double flops = 2 * depth * sums * getRelativeCost(op, workload.onGpu);
  // Where the experts are split, most rows are for other ranks.
  if (op.getRouted() && findRankIndex(op->getParentOfType<func::FuncOp>())) {
    flops /= static_cast<double>(workload.width);
    rows /= static_cast<double>(workload.width);
  }
  // Each row chooses at most one more matrix.
  double share =
      op.getRouted() ? std::min(1.0, rows / getSize(op.getRhs(), 0)) : 1;
  for (Value factor : std::array<Value, 4>{op.getLhs(), op.getRhs(),
                                           op.getScales(), op.getOffsets()})
    if (factor && isWeight(factor))
      step.weightBytes +=
          times * share * static_cast<double>(sizes.getBytes(factor));
  if (isWeight(op.getRhs()) || (workload.onGpu && isWeight(op.getLhs())))
    step.weightFlops += flops;
  else
    step.otherFlops += flops * kUnpackedGemmCost;
  if (Block *prologue = op.getPrologueBody())
    step.otherFlops += times * sizes.getBatchShare() * rows * depth *
                       kScalarOpCost * estimateBodyCost(*prologue);
  if (Block *epilogue = op.getEpilogueBody())
    step.otherFlops += sums * kScalarOpCost * estimateBodyCost(*epilogue);
}

void Describer::addAttention(TiledAttentionOp op, double times, Step &step) {
  Block &score = op.getScore().front();
  double scores = times * sizes.getBatchShare() *
                  static_cast<double>(sizes.evaluate(op.getKeys()));
  for (int64_t dim : llvm::seq(op.getKeyLoop()))
    if (std::cmp_not_equal(dim, op.getFeatureLoop()))
      scores *= static_cast<double>(sizes.getSize(op.getOut(), dim));
  // A mask that differs between queries hides about half of a long square.
  auto queries = static_cast<unsigned>(op.getQueryLoop());
  bool isCausal =
      !score.getArguments()
           .take_back(op.getDepthLoop() + 1)[queries]
           .use_empty() ||
      llvm::any_of(
          llvm::drop_begin(op.getMaps().getAsValueRange<AffineMapAttr>(), 3),
          [&](AffineMap map) { return map.isFunctionOfDim(queries); });
  if (isCausal && score.getTerminator()->getNumOperands() > 1 &&
      sizes.evaluate(op.getKeys()) >= kLongAttention)
    scores /= 2;
  auto features = static_cast<double>(
      op.getDepth() + op.getOut().getType().getDimSize(op.getFeatureLoop()));
  step.otherFlops += scores * (2 * features + kSoftmaxCost +
                               kScalarOpCost * estimateBodyCost(score));
  step.bytes += kAttentionTensors * times * getBytes(op.getOut());
}

void Describer::addConvolution(ConvolutionOp op, double times, Step &step) {
  auto element = static_cast<double>(
      getElementBytes(op.getOut().getType().getElementType()));
  auto filter = static_cast<double>(sizes.getBytes(op.getFilter()));
  double terms = filter / element;
  for (auto [role, size] :
       llvm::zip(op.getRoles().drop_front(op.getImage().getType().getRank()),
                 op.getFilter().getType().getShape()))
    terms /= role == 0 ? static_cast<double>(size) : 1;
  step.weightBytes += times * filter;
  step.weightFlops += 2 * times * terms * getBytes(op.getOut()) / element;
}

void Describer::addCompute(Operation *op, double times, Step &step) {
  double whole = times * sizes.getBatchShare();
  if (isa<DestinationStyleOpInterface, memref::CopyOp>(op))
    for (Value operand : op->getOperands())
      if (isa<MemRefType>(operand.getType()))
        workload.movedBytes +=
            times * static_cast<double>(sizes.getBytes(operand));
  if (auto gemm = dyn_cast<GemmOp>(op)) {
    addGemm(gemm, times, step);
    step.launches += times;
  } else if (auto attention = dyn_cast<TiledAttentionOp>(op)) {
    addAttention(attention, times, step);
    step.launches += times;
  } else if (auto paged = dyn_cast<ext::PagedAttentionOp>(op)) {
    step.otherFlops += 4 * times * kAssumedKeys * getBytes(paged.getOutput()) /
                       static_cast<double>(getElementBytes(
                           getElementTypeOrSelf(paged.getOutput())));
    step.launches += 2 * times;
  } else if (auto convolution = dyn_cast<ConvolutionOp>(op)) {
    addConvolution(convolution, times, step);
    step.launches += times;
  } else if (auto branch = dyn_cast<scf::IfOp>(op);
             branch && op->hasAttr(attr::kBySize)) {
    bool isTaken = sizes.evaluate(branch.getCondition()) != 0;
    for (Operation &nested : op->getRegion(isTaken ? 0 : 1).getOps())
      addCompute(&nested, times, step);
  } else if (isa<linalg::LinalgOp, memref::CopyOp, ExternalOp>(op)) {
    for (Value operand : op->getOperands())
      if (isa<MemRefType>(operand.getType()) && !isWeight(operand))
        step.bytes += times * getBytes(operand);
    if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      step.otherFlops += whole * kScalarOpCost *
                         estimateBodyCost(*structured.getBlock()) *
                         sizes.countIterations(structured);
    step.launches += times;
  } else {
    for (Region &region : op->getRegions())
      for (Operation &nested : region.getOps())
        addCompute(&nested, times * estimateTrips(op), step);
  }
}

void Describer::addCompute(Operation *op, double times) {
  std::vector<Step> &steps = workload.stages.back().steps;
  if (steps.empty() || steps.back().kind != Step::Kind::Compute)
    steps.emplace_back();
  addCompute(op, times, steps.back());
  if (steps.back().launches == 0)
    steps.pop_back();
}

void Describer::addEvent(const Event &event) {
  Step step{Step::Kind::Yield, event.message};
  if (event.kind == Event::Kind::Send)
    step = {Step::Kind::Send, event.message, getBytes(event.op->getOperand(0))};
  else if (auto recv = dyn_cast<RecvOp>(event.op))
    step.kind = recv.getPrefetch() ? Step::Kind::Prefetch : Step::Kind::Recv;
  else if (event.kind == Event::Kind::Wait)
    step.kind = Step::Kind::Wait;
  if (hasMessages || step.kind == Step::Kind::Yield)
    workload.stages.back().steps.push_back(step);
}

void Describer::addCollective(CollectiveBufferOp op, double times) {
  auto others = static_cast<double>(workload.width - 1);
  double blocks = op.getSplit()       ? others / (others + 1)
                  : op.getReduction() ? 2 * others / (others + 1)
                                      : others;
  // The rows are taken to go evenly to all ranks.
  if (op.getCounts())
    blocks /= others + 1;
  collectives[op] = workload.transfers;
  workload.stages.back().steps.push_back(
      {Step::Kind::Collective, workload.transfers++,
       times * blocks * getBytes(op.getBuffer())});
}

void Describer::describeMemory(func::FuncOp function) {
  Workload::Stage &stage = workload.stages.back();
  Activations activations = measureActivations(function, device, sizes);
  stage.workingBytes = static_cast<double>(activations.working);
  double window = 0;
  for (auto [i, argument] : llvm::enumerate(function.getArguments())) {
    if (getInputIndex(argument))
      continue;
    auto bytes = static_cast<double>(sizes.getBytes(argument));
    stage.weightBytes += bytes;
    if (auto place =
            StreamedAttr::read(function.getArgAttr(i, attr::kStreamed))) {
      stage.fetchBytes += bytes;
      window = std::max(window, static_cast<double>(place.getOffset()) + bytes);
    }
  }
  stage.fixedBytes = static_cast<double>(activations.whole) + window +
                     stage.weightBytes - stage.fetchBytes;
}

void Describer::describeStage(unsigned index) {
  func::FuncOp function = graph.getStages()[index];
  workload.stages.emplace_back().yields = containsAny(function, isTurn);
  std::vector<Step> &steps = workload.stages.back().steps;
  describeMemory(function);
  ArrayRef<Event> events = graph.getEvents(index);
  for (Operation &op : function.front()) {
    ArrayRef<Event> own = events.take_while(
        [&](const Event &event) { return op.isAncestor(event.op); });
    events = events.drop_front(own.size());
    // The compute of a loop is spread evenly between its transfers.
    own = own.take_front(hasMessages ? own.size() : 1);
    for (const Event &event : own) {
      addCompute(&op, 1 / static_cast<double>(own.size()));
      addEvent(event);
    }
    if (own.empty())
      addCompute(&op, 1);
    // Those in a loop count as one, which nothing hides.
    op.walk([&](CollectiveBufferOp collective) {
      double times = 1;
      for (Operation *outer = collective; outer != &op;)
        times *= estimateTrips(outer = outer->getParentOp());
      addCollective(collective, times);
      if (collective != &op)
        steps.push_back({Step::Kind::Wait, workload.transfers - 1});
    });
    if (auto wait = dyn_cast<WaitBufferOp>(op);
        wait && collectives.contains(wait.getTicket()))
      steps.push_back({Step::Kind::Wait, collectives[wait.getTicket()]});
  }
}

namespace {
struct DescribeWorkloadPass
    : mlir::baton::impl::DescribeWorkloadPassBase<DescribeWorkloadPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<ScheduleGraph> graph = ScheduleGraph::build(module);
    if (failed(graph))
      return signalPassFailure();
    if (graph->getStages().empty() ||
        !graph->getStages().front()->hasAttr(attr::kResults)) {
      emitError(module.getLoc(), "baton-describe-workload takes the output of "
                                 "baton-bufferize; run that first");
      return signalPassFailure();
    }
    setWorkload(module, Describer(module, *graph, device).describe());
  }
};
} // namespace
