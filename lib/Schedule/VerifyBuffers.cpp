// Checks that nothing overwrites or gives up a buffer that a transfer needs.

#include "VerifyBuffers.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::baton;

namespace {
class BufferChecker {
public:
  explicit BufferChecker(func::FuncOp stage) : views(stage) {}

  LogicalResult check(Operation *op);

private:
  bool writes(OpOperand &use);
  /// A use of any view of `buffer` that `test` accepts.
  Operation *findUse(Value buffer, function_ref<bool(OpOperand &)> test);
  LogicalResult checkSource(Operation *post, Value buffer);

  BufferViewFlowAnalysis views;
  SymbolTableCollection symbols;
};
} // namespace

bool BufferChecker::writes(OpOperand &use) {
  // It claims to write only so that nothing moves it.
  if (isa<memref::PrefetchOp>(use.getOwner()))
    return false;
  auto launch = dyn_cast<LaunchOp>(use.getOwner());
  if (!launch)
    return hasEffect<MemoryEffects::Write>(use.getOwner(), use.get());
  auto kernel = symbols.lookupNearestSymbolFrom<func::FuncOp>(
      launch, launch.getKernelAttr());
  Value argument =
      kernel.getArgument(kernel.getNumArguments() - launch->getNumOperands() +
                         use.getOperandNumber());
  return BufferChecker(kernel).findUse(
      argument, [&](OpOperand &inner) { return writes(inner); });
}

Operation *BufferChecker::findUse(Value buffer,
                                  function_ref<bool(OpOperand &)> test) {
  for (Value view : views.resolve(buffer))
    for (OpOperand &use : view.getUses())
      if (test(use))
        return use.getOwner();
  return nullptr;
}

/// Whether `op` may run after `point` while they have the same `buffer`.
static bool mayFollow(Operation *op, Operation *point, Value buffer) {
  for (Operation *outer = point; outer; outer = outer->getParentOp()) {
    Operation *peer = outer->getBlock()->findAncestorOpInBlock(*op);
    if (peer && (outer->isBeforeInBlock(peer) ||
                 (peer == outer && isa<LoopLikeOpInterface>(outer))))
      return true;
    if (outer->getBlock() == buffer.getParentBlock())
      break;
  }
  return false;
}

static LogicalResult report(Operation *op, const Twine &problem,
                            Operation *other, const Twine &note) {
  InFlightDiagnostic error = emitError(op->getLoc(), problem);
  error.attachNote(other->getLoc()) << note;
  return error;
}

LogicalResult BufferChecker::checkSource(Operation *post, Value buffer) {
  if (!buffer.getDefiningOp<MessageBufferOp>())
    return emitError(post->getLoc(), "a transfer outlives its stage's own "
                                     "memory, so it needs a message buffer");
  Operation *writer = findUse(buffer, [&](OpOperand &use) {
    Operation *user = use.getOwner();
    bool isWaitedFor = llvm::any_of(post->getUsers(), [&](Operation *wait) {
      Operation *peer = wait->getBlock()->findAncestorOpInBlock(*user);
      return isa<WaitOp, WaitBufferOp>(wait) &&
             wait->getBlock() == post->getBlock() &&
             (!peer || wait->isBeforeInBlock(peer) ||
              peer->isBeforeInBlock(post));
    });
    return !isWaitedFor && mayFollow(user, post, buffer) && writes(use);
  });
  return writer ? report(writer,
                         "this overwrites a buffer that a transfer may still "
                         "be reading",
                         post, "the transfer starts here; wait for it first")
                : success();
}

LogicalResult BufferChecker::check(Operation *op) {
  if (readsMessageBuffers(op))
    return success(llvm::all_of(op->getOperands(), [&](Value buffer) {
      return succeeded(checkSource(op, buffer));
    }));
  auto release = dyn_cast<ReleaseOp>(op);
  if (!release)
    return success();
  SmallVector<Value> buffers;
  if (Operation *post = release.getTicket().getDefiningOp();
      post && readsMessageBuffers(post))
    llvm::append_range(buffers, post->getOperands());
  for (Operation *user : release.getTicket().getUsers())
    if (auto wait = dyn_cast<WaitBufferOp>(user))
      buffers.push_back(wait.getBuffer());
  for (Value buffer : buffers)
    if (Operation *user = findUse(buffer, [&](OpOperand &use) {
          // A loop's result is freed only where the loop has made it.
          return !isa<memref::DeallocOp, memref::DimOp,
                      memref::ExtractAlignedPointerAsIndexOp,
                      ViewLikeOpInterface, memref::ExtractStridedMetadataOp>(
                     use.getOwner()) &&
                 mayFollow(use.getOwner(), op, buffer);
        }))
      return report(
          user,
          "this uses a transfer's buffer, which may have been given to another",
          op, "it is released here");
  return success();
}

LogicalResult baton::verifyTransferBuffers(func::FuncOp stage) {
  if (!containsAny(stage, [](Operation *op) {
        return readsMessageBuffers(op) || isa<ReleaseOp>(op);
      }))
    return success();
  BufferChecker checker(stage);
  return failure(containsAny(
      stage, [&](Operation *op) { return failed(checker.check(op)); }));
}
