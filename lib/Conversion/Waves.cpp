// Lowers yields: to straight-line code for a whole wave, and to fibers.

#include "Waves.h"
#include "CallingConvention.h"
#include "baton/Dialect/Transfers.h"
#include "baton/runtime/abi.h"
#include "common/Steps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::baton;

bool mlir::baton::canInterleave(func::FuncOp stage, int64_t members) {
  return members <= BATON_MAX_WAVE && containsAny(stage, isTurn) &&
         !containsAny(stage, [&](Operation *op) {
           return isa<RegroupOp>(op) ||
                  (isa<YieldOp>(op) && op->getParentOp() != stage);
         });
}

static int64_t getStatus(LLVM::ReturnOp exit) {
  return cast<IntegerAttr>(
             exit.getArg().getDefiningOp<LLVM::ConstantOp>().getValue())
      .getInt();
}

namespace {
struct Turn {
  Block *first;
  /// The yield, or the stage's return.
  Operation *last;
};
} // namespace

/// Copies `stage` to the end of `wave`, and cuts the copy at its yields.
static SmallVector<Turn> copyTurns(LLVM::LLVMFuncOp stage, Region &wave,
                                   Value call, int64_t member) {
  IRMapping mapping;
  mapping.map(stage.getArgument(0), call);
  stage.getBody().cloneInto(&wave, mapping);
  SmallVector<Turn> turns = {{mapping.lookup(&stage.front()), nullptr}};
  Operation *end = nullptr;
  stage.walk([&](Operation *original) {
    Operation *op = mapping.lookupOrNull(original);
    if (isa<YieldOp>(original)) {
      turns.back().last = op;
      turns.push_back({op->getBlock()->splitBlock(op->getNextNode()), nullptr});
    } else if (auto slot = dyn_cast_if_present<LLVM::AllocaOp>(op)) {
      slot->moveBefore(&wave.front(), wave.front().begin());
      slot.getArraySize().getDefiningOp()->moveBefore(slot);
    } else if (auto exit = dyn_cast_if_present<LLVM::ReturnOp>(op)) {
      OpBuilder builder(exit);
      if (getStatus(exit) == BATON_CODE_OK)
        end = exit;
      else if (getStatus(exit) > 0)
        exit->setOperand(0,
                         LLVM::ConstantOp::create(
                             builder, exit.getLoc(), builder.getI32Type(),
                             getStatus(exit) + (member << BATON_MEMBER_SHIFT)));
    }
  });
  turns.back().last = end;
  return turns;
}

void mlir::baton::buildWave(LLVM::LLVMFuncOp stage, StringRef name,
                            int64_t members) {
  ImplicitLocOpBuilder b(stage.getLoc(), stage);
  auto wave = LLVM::LLVMFuncOp::create(b, name, stage.getFunctionType());
  Block *entry = wave.addEntryBlock(b);
  b.setInsertionPointToEnd(entry);
  Type pointer = wave.getArgument(0).getType();
  SmallVector<SmallVector<Turn>> turns;
  for (int32_t member = 0; member < members; ++member) {
    Value call = LLVM::LoadOp::create(
        b, pointer,
        LLVM::GEPOp::create(b, pointer, pointer, wave.getArgument(0),
                            LLVM::GEPArg(member)));
    turns.push_back(copyTurns(stage, wave.getBody(), call, member));
  }
  Block *previous = entry;
  Operation *handOver = nullptr;
  ::baton::forEachTurn(members, turns[0].size(),
                       [&](size_t member, size_t turn) {
                         if (handOver)
                           handOver->erase();
                         b.setInsertionPointToEnd(previous);
                         LLVM::BrOp::create(b, turns[member][turn].first);
                         handOver = turns[member][turn].last;
                         previous = handOver->getBlock();
                       });
}

void mlir::baton::lowerTurns(ModuleOp module,
                             const LLVMTypeConverter &converter) {
  module.walk([&](Operation *op) {
    if (!isTurn(op))
      return;
    AbiBuilder b(op->getLoc(), OpBuilder(op), converter);
    b.callService(offsetof(BatonServices, yield), b.getI64Type(),
                  b.constant(isa<RegroupOp>(op)));
    op->erase();
  });
}
