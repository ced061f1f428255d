// Widens, or closes, the gap between each transfer's start and its wait.

#include "Overlap.h"
#include "Chains.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Transfers.h"

using namespace mlir;
using namespace mlir::baton;

/// A smaller transfer takes less time than a second micro-batch's buffers cost
/// in the caches.
constexpr int64_t kLeastBytesToHide = 8192;
/// Each attempt checks the whole schedule.
constexpr size_t kMaxSingleAttempts = 256;

static bool usesValue(Operation *op, Value value) {
  return containsAny(op, [&](Operation *inner) {
    return llvm::is_contained(inner->getOperands(), value);
  });
}

static void startEarly(Operation *post) {
  Operation *point = post;
  while (Operation *previous = point->getPrevNode()) {
    if (llvm::any_of(post->getOperands(),
                     [&](Value operand) {
                       return operand.getDefiningOp() == previous;
                     }) ||
        containsAny(previous,
                    [](Operation *op) { return isPost(op) || isTurn(op); }))
      break;
    point = previous;
  }
  if (point != post)
    post->moveBefore(point);
}

static void waitLate(WaitOp wait) {
  Operation *point = wait->getNextNode();
  while (point->getNextNode() && !usesValue(point, wait.getValue()) &&
         !containsAny(point, isTurn))
    point = point->getNextNode();
  wait->moveBefore(point);
}

void baton::startEarlyAndWaitLate(func::FuncOp stage) {
  SmallVector<Operation *> posts;
  SmallVector<WaitOp> waits;
  stage.walk([&](Operation *op) {
    if (isPost(op) && !isa<RecvOp>(op))
      posts.push_back(op);
    // A wait that gives nothing is there to bound what is in flight.
    else if (auto wait = dyn_cast<WaitOp>(op); wait && !wait->use_empty())
      waits.push_back(wait);
  });
  llvm::for_each(posts, startEarly);
  llvm::for_each(waits, waitLate);
}

static bool isWorthHiding(RankedTensorType type) {
  return !type.hasStaticShape() ||
         type.getNumElements() * getElementBytes(type.getElementType()) >=
             kLeastBytesToHide;
}

void baton::yieldBeforeWaits(const ScheduleGraph &graph, unsigned stage,
                             int64_t width) {
  // Otherwise receives are posted a micro-batch early, which hides them.
  bool awaitsReplies = !graph.canPrefetch(stage);
  bool hasSent = false;
  DenseSet<Operation *> exposed;
  func::FuncOp function = graph.getStages()[stage];
  function.walk([&](Operation *op) {
    hasSent |= isa<SendOp>(op);
    if (Collective::of(op) ? width > 1
                           : isa<RecvOp>(op) && hasSent && awaitsReplies)
      exposed.insert(op);
    auto wait = dyn_cast<WaitOp>(op);
    if (!wait || !exposed.contains(wait.getTicket().getDefiningOp()) ||
        !isWorthHiding(wait.getValue().getType()))
      return;
    OpBuilder builder(wait);
    YieldOp::create(builder, wait.getLoc(), TypeRange(), ValueRange());
    exposed.clear();
  });
}

void baton::yieldBeforeWeights(func::FuncOp stage) {
  stage.walk([](linalg::LinalgOp op) {
    auto isOfWeights = [](Value input) {
      return isa<TensorType>(input.getType()) && dependsOnlyOnWeights(input);
    };
    SmallVector<Value> inputs = op.getDpsInputs();
    if (op.getNumReductionLoops() == 0 || llvm::none_of(inputs, isOfWeights) ||
        llvm::all_of(inputs, isOfWeights))
      return;
    OpBuilder builder(op);
    YieldOp::create(builder, op.getLoc(), TypeRange(), ValueRange());
  });
}

/// Returns the new wait.
static Operation *addWait(Operation *post) {
  OpBuilder builder(post->getNextNode());
  return WaitOp::create(builder, post->getLoc(), post->getResult(0));
}

void baton::waitAtOnce(ModuleOp module) {
  FailureOr<ScheduleGraph> graph = buildGraphQuietly(module);
  bool canCheck = succeeded(graph) && !graph->getUndecidedOp();
  SmallVector<Operation *> messages, added;
  module.walk([&](Operation *op) {
    if (Collective::of(op) || isa<OffloadOp, ReloadOp>(op))
      added.push_back(addWait(op));
    else if (isMessage(op) && canCheck)
      messages.push_back(op);
  });
  auto attempt = [&](ArrayRef<Operation *> posts) {
    SmallVector<Operation *> waits = llvm::map_to_vector(posts, addWait);
    bool isSafe = succeeded(buildGraphQuietly(module));
    for (Operation *wait : waits)
      isSafe ? added.push_back(wait) : wait->erase();
    return isSafe;
  };
  if (!attempt(messages))
    for (Operation *post : ArrayRef(messages).take_front(kMaxSingleAttempts))
      attempt(post);
  for (Operation *wait : added)
    for (Operation *later : llvm::to_vector(wait->getOperand(0).getUsers()))
      if (later != wait && isa<WaitOp>(later)) {
        later->replaceAllUsesWith(wait);
        later->erase();
      }
}
