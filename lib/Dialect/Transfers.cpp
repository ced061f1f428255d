// What the dialect's asynchronous ops have in common.

#include "baton/Dialect/Transfers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::baton;

std::optional<Collective> Collective::of(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Collective>>(op)
      .Case(
          [](AllReduceOp op) { return Collective{op.getReduction(), {}, {}}; })
      .Case([](AllGatherOp op) { return Collective{{}, {}, op.getDim()}; })
      .Case([](ReduceScatterOp op) {
        return Collective{op.getReduction(), op.getDim(), {}};
      })
      .Case([](AllToAllOp op) {
        return Collective{{}, op.getSplit(), op.getConcat()};
      })
      .Case([](CountedAllToAllOp op) {
        return op.getBack() ? Collective{{}, 0, {}, op.getCounts()}
                            : Collective{{}, {}, 0, op.getCounts()};
      })
      .Case([](CollectiveBufferOp op) {
        return Collective{op.getReduction(), op.getSplit(), op.getConcat(),
                          op.getCounts()};
      })
      .Default(std::nullopt);
}

StringRef Collective::getName() const {
  if (reduction)
    return split ? "reduce_scatter" : "all_reduce";
  return split || counts ? "all_to_all" : "all_gather";
}

bool baton::isMessage(Operation *op) {
  return isa<SendOp, SendBufferOp, RecvOp>(op);
}

bool baton::isPost(Operation *op) {
  return isMessage(op) || Collective::of(op);
}

bool baton::readsMessageBuffers(Operation *op) {
  return isa<SendBufferOp, CollectiveBufferOp, OffloadBufferOp>(op);
}

bool baton::isTurn(Operation *op) { return isa<YieldOp, RegroupOp>(op); }

bool baton::isInOneStep(Operation *first, Operation *last) {
  if (first->getBlock() != last->getBlock())
    return false;
  for (Operation *op = first; op != last; op = op->getNextNode())
    if (containsAny(op, [](Operation *inner) {
          return isa_and_present<BatonDialect>(inner->getDialect()) &&
                 !isMemoryEffectFree(inner);
        }))
      return false;
  return true;
}

bool baton::containsAny(Operation *op, function_ref<bool(Operation *)> test) {
  return op
      ->walk([&](Operation *inner) { return WalkResult(failure(test(inner))); })
      .wasInterrupted();
}
