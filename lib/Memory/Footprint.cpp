// Plays a stage's allocations through as the runtime's pool would.

#include "Footprint.h"
#include "baton/Analysis/ScheduleSteps.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::baton;

/// So many micro-batches are taken to show the most that is ever in flight.
constexpr int64_t kMaxMicrobatches = 8192;

/// The pool rounds a buffer up to this.
constexpr int64_t kSmallestBuffer = 64;
/// Deeper loops are played once, which keeps the time from growing with depth.
constexpr int kMaxDoubledLoops = 6;

static int64_t roundUp(int64_t bytes) {
  return std::max(bytes, kSmallestBuffer);
}

namespace {
/// A buffer is reused only for one of its own size, so that a run need never
/// give memory back. The sizes therefore add up apart.
class PoolModel {
public:
  PoolModel(func::FuncOp function, BufferSizes &sizes)
      : sizes(sizes),
        width(getMeshWidth(function->getParentOfType<ModuleOp>()).value_or(1)) {
    play(function.front(), 0);
  }

  /// With so many micro-batches computing, and so many more yet to drain.
  int64_t getBytes(int64_t running, int64_t draining) const {
    int64_t total = 0;
    for (auto [bytes, count] : counts)
      total += bytes * (count.peak * running + count.live * draining);
    return total;
  }

private:
  struct Count {
    int64_t live = 0;
    int64_t peak = 0;
  };

  void play(Block &block, int depth);
  void play(Operation *op);
  void acquire(Value owner, int64_t bytes);
  void free(Value owner);
  void release(Value ticket);

  BufferSizes &sizes;
  int64_t width;
  std::map<int64_t, Count> counts;
  DenseMap<Value, SmallVector<int64_t, 1>> held;
  /// The sources of the latest send or offload to be released, which may still
  /// be in flight.
  std::array<SmallVector<int64_t>, 2> lingering;
};
} // namespace

void PoolModel::acquire(Value owner, int64_t bytes) {
  Count &count = counts[roundUp(bytes)];
  count.peak = std::max(count.peak, ++count.live);
  held[owner].push_back(roundUp(bytes));
}

void PoolModel::free(Value owner) {
  if (SmallVector<int64_t, 1> &buffers = held[owner]; !buffers.empty())
    --counts[buffers.pop_back_val()].live;
}

void PoolModel::release(Value ticket) {
  Operation *post = ticket.getDefiningOp();
  if (!isa<SendBufferOp, OffloadBufferOp>(post)) {
    free(ticket);
    if (isa<CollectiveBufferOp>(post))
      for (Value source : post->getOperands())
        free(source);
    return;
  }
  SmallVector<int64_t> &latest = lingering[isa<SendBufferOp>(post)];
  for (int64_t bytes : std::exchange(latest, {}))
    --counts[bytes].live;
  for (Value source : post->getOperands())
    if (!held[source].empty())
      latest.push_back(held[source].pop_back_val());
}

void PoolModel::play(Operation *op) {
  auto recv = dyn_cast<RecvOp>(op);
  if (isa<ArenaOp>(op) || (recv && recv.getPrefetch()))
    return;
  if (recv ||
      isa<MessageBufferOp, memref::AllocOp, ReloadBufferOp, CollectiveBufferOp>(
          op))
    acquire(op->getResult(0), sizes.getBytes(op->getResult(0)));
  if (auto collective = dyn_cast<CollectiveBufferOp>(op)) {
    // No transport's scratch is more than two copies of every rank's block.
    int64_t bytes = sizes.getBytes(collective.getBuffer());
    acquire(collective.getTicket(),
            2 * (collective.getSplit() ? bytes : bytes * width));
  } else if (auto wait = dyn_cast<WaitBufferOp>(op)) {
    if (wait.getTicket().getDefiningOp<CollectiveBufferOp>() &&
        wait.getTicket().getParentBlock() == op->getBlock() &&
        held[wait.getTicket()].size() == 2)
      free(wait.getTicket());
  } else if (auto dealloc = dyn_cast<memref::DeallocOp>(op)) {
    if (dealloc.getMemref().getParentBlock() == op->getBlock())
      free(dealloc.getMemref());
  } else if (auto released = dyn_cast<ReleaseOp>(op)) {
    release(released.getTicket());
  }
}

void PoolModel::play(Block &block, int depth) {
  for (Operation &op : block) {
    play(&op);
    // The second iteration overlaps with what the first has left.
    bool repeats = isa<LoopLikeOpInterface>(op) && depth < kMaxDoubledLoops;
    for (int round = 0; round <= repeats; ++round)
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          play(inner, depth + repeats);
  }
}

static int64_t measureArena(func::FuncOp function, BufferSizes &sizes) {
  int64_t bytes = 0;
  for (auto arena : function.getOps<ArenaOp>())
    bytes += roundUp(sizes.getBytes(arena));
  return bytes;
}

/// A GPU keeps a copy of the constants that kernels read.
static int64_t measureConstants(func::FuncOp function) {
  int64_t bytes = 0;
  function.walk([&](memref::GetGlobalOp constant) {
    bytes += roundUp(getStaticBytes(constant.getType()));
  });
  return bytes;
}

int64_t mlir::baton::measureScratch(func::FuncOp prepare, BufferSizes &sizes) {
  return measureArena(prepare, sizes) +
         PoolModel(prepare, sizes).getBytes(1, 0) + measureConstants(prepare);
}

Activations mlir::baton::measureActivations(func::FuncOp stage, Device device,
                                            BufferSizes &sizes) {
  auto module = stage->getParentOfType<ModuleOp>();
  ::baton::Schedule schedule = getSchedule(module);
  schedule.microbatches = std::min(sizes.getMicrobatches(), kMaxMicrobatches);
  ::baton::Occupancy occupancy(schedule, getStageIndex(stage).value_or(0),
                               containsAny(stage, isTurn));
  int64_t running = occupancy.running;
  int64_t unfinished = occupancy.unfinished;
  int64_t started = occupancy.started;

  bool onHost = device == Device::Host;
  int64_t total =
      running * measureArena(stage, sizes) +
      PoolModel(stage, sizes).getBytes(running, unfinished - running) +
      (onHost ? 0 : measureConstants(stage));
  for (auto recv : stage.getOps<RecvOp>())
    if (recv.getPrefetch())
      total += started * roundUp(sizes.getBytes(recv));

  // The host has inputs and outputs whole, and gathers rows that lie apart. A
  // GPU has only each micro-batch's rows.
  int64_t wholeBytes = 0;
  auto addPort = [&](Value part, Type whole, BatchAttr axis, int64_t copies) {
    int64_t bytes = roundUp(sizes.getBytes(part));
    if (onHost)
      wholeBytes += roundUp(sizes.getWholeBytes(whole));
    if (onHost && axis)
      copies =
          axis.getDim() > 0 || axis.getOuter() > 1 ? occupancy.seatCount : 0;
    total += copies * bytes;
  };
  SmallVector<RankedTensorType> inputs = getInputTypes(module);
  for (auto [i, argument] : llvm::enumerate(stage.getArguments()))
    if (std::optional<int64_t> input = getInputIndex(argument)) {
      auto batch = BatchAttr::read(stage.getArgAttr(i, attr::kBatch));
      addPort(argument, inputs[*input], batch, batch ? started : !onHost);
    }
  auto outputs = module->getAttrOfType<ArrayAttr>(attr::kOutputs);
  for (auto result : stage.getOps<ResultBufferOp>()) {
    ResultAttr port = getResults(stage)[result.getIndex()];
    Attribute whole = outputs[*port.getOutput()];
    addPort(result, cast<TypeAttr>(whole).getValue(), port.getBatch(),
            onHost && sizes.getMicrobatches() == 1 ? 0 : unfinished);
  }
  return {wholeBytes, total};
}
