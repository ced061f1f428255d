// Decides where each buffer lives, and for how long.

#include "baton/Analysis/Cost.h"
#include "baton/Dialect/Utils.h"
#include "baton/Memory/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::baton {
#define GEN_PASS_DEF_PLANBUFFERSPASS
#include "baton/Memory/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

constexpr int64_t kAlignment = 64;

/// The ops of `buffer`'s own block in which it is used, through any view; or
/// nothing if it is handed out of that block.
static std::optional<SmallVector<Operation *>>
findUsers(Value buffer, const BufferViewFlowAnalysis &views) {
  Block *block = buffer.getParentBlock();
  SmallVector<Operation *> users = {buffer.getDefiningOp()};
  for (Value view : views.resolve(buffer)) {
    for (Operation *user : view.getUsers()) {
      Operation *ancestor = block->findAncestorOpInBlock(*user);
      if (!ancestor || ancestor == block->getTerminator())
        return std::nullopt;
      users.push_back(ancestor);
    }
  }
  return users;
}

static Operation *findLast(ArrayRef<Operation *> ops) {
  return *llvm::max_element(
      ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
}

static bool isWrittenAfter(Value buffer, Operation *point,
                           const BufferViewFlowAnalysis &views) {
  for (Value view : views.resolve(buffer))
    for (Operation *user : view.getUsers())
      if (hasEffect<MemoryEffects::Write>(user, view) &&
          point->isBeforeInBlock(
              point->getBlock()->findAncestorOpInBlock(*user)))
        return true;
  return false;
}

/// Computes a result or a message in the runtime's buffer, instead of copying
/// it there.
static void elideCopy(memref::CopyOp copy,
                      const BufferViewFlowAnalysis &views) {
  Operation *destination = copy.getTarget().getDefiningOp();
  Value source = copy.getSource();
  while (isa_and_present<memref::CastOp, memref::CollapseShapeOp,
                         memref::ExpandShapeOp>(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  auto alloc = source.getDefiningOp<memref::AllocOp>();
  if (!isa_and_present<MessageBufferOp, ResultBufferOp>(destination) ||
      !alloc || alloc->getBlock() != copy->getBlock() ||
      !findUsers(alloc, views) || isWrittenAfter(alloc, copy, views) ||
      !llvm::all_of(destination->getOperands(),
                    [&](Value size) { return canComputeBefore(size, alloc); }))
    return;
  for (Value size : destination->getOperands())
    computeBefore(size, alloc);
  destination->moveBefore(alloc);

  OpBuilder builder(alloc);
  Location loc = alloc.getLoc();
  SmallVector<OpFoldResult> sizes = alloc.getMixedSizes();
  SmallVector<OpFoldResult> strides(sizes.size());
  Value stride = arith::ConstantIndexOp::create(builder, loc, 1);
  SmallVector<int64_t> known = alloc.getType().getStridesAndOffset().first;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    strides[dim] = ShapedType::isStatic(known[dim])
                       ? OpFoldResult(builder.getIndexAttr(known[dim]))
                       : stride;
    stride = builder.createOrFold<arith::MulIOp>(
        loc, stride, getValueOrCreateConstantIndexOp(builder, loc, sizes[dim]));
  }
  alloc.replaceAllUsesWith(
      memref::ReinterpretCastOp::create(builder, loc, alloc.getType(),
                                        destination->getResult(0),
                                        builder.getIndexAttr(0), sizes, strides)
          .getResult());
  copy.erase();
  alloc.erase();
}

/// Outside loops, a send's buffer simply lasts as long as its micro-batch, as
/// nothing says when it is complete. So does that of a receive that is
/// prefetched, or that no other follows.
static void releaseTransfers(func::FuncOp function,
                             const BufferViewFlowAnalysis &views) {
  RecvOp lastReceive;
  function.walk([&](RecvOp recv) { lastReceive = recv; });
  function.walk([&](Operation *op) {
    SmallVector<Value> buffers;
    Value ticket;
    if (isa<SendBufferOp, OffloadBufferOp>(op)) {
      buffers = op->getOperands();
      ticket = op->getResult(0);
    } else if (auto wait = dyn_cast<WaitBufferOp>(op)) {
      Operation *post = wait.getTicket().getDefiningOp();
      if (!isa_and_present<RecvOp, CollectiveBufferOp, ReloadBufferOp>(post) ||
          !post->hasOneUse() || post->getBlock() != op->getBlock())
        return;
      buffers = {wait.getBuffer()};
      if (isa<CollectiveBufferOp>(post))
        llvm::append_range(buffers, post->getOperands());
      ticket = wait.getTicket();
    }
    if (buffers.empty())
      return;
    auto recv = ticket.getDefiningOp<RecvOp>();
    if (!op->getParentOfType<LoopLikeOpInterface>() &&
        (isa<SendBufferOp>(op) ||
         (recv && (recv.getPrefetch() || recv == lastReceive))))
      return;
    SmallVector<Operation *> users;
    for (Value buffer : buffers) {
      std::optional<SmallVector<Operation *>> own = findUsers(buffer, views);
      if (!own)
        return;
      users.append(*own);
    }
    OpBuilder builder(op->getContext());
    builder.setInsertionPointAfter(findLast(users));
    ReleaseOp::create(builder, op->getLoc(), ticket);
  });
}

namespace {
/// A buffer, with the steps of the function during which it is in use.
struct Tenant {
  memref::AllocOp alloc;
  int64_t first = 0;
  int64_t last = 0;
  double nominalBytes = 0;
};

/// A part of the arena, whose tenants are never in use at the same time. Slots,
/// unlike fixed offsets, work for sizes that are known only at run time.
struct Slot {
  std::map<int64_t, Tenant> tenants;

  bool admits(const Tenant &tenant) const {
    auto next = tenants.upper_bound(tenant.last);
    return next == tenants.begin() ||
           std::prev(next)->second.last < tenant.first;
  }
};
} // namespace

static SmallVector<Tenant> findTenants(func::FuncOp function, Operation *start,
                                       const BufferViewFlowAnalysis &views) {
  DenseMap<Operation *, std::pair<int64_t, int64_t>> steps;
  int64_t step = 0;
  function.walk([&](Operation *op, const WalkStage &stage) {
    (stage.isBeforeAllRegions() ? steps[op].first : steps[op].second) = step;
    steps[op].second = step++;
  });
  SmallVector<Tenant> tenants;
  function.walk([&](memref::AllocOp alloc) {
    std::optional<SmallVector<Operation *>> users = findUsers(alloc, views);
    if (!users || !llvm::all_of(alloc.getDynamicSizes(), [&](Value size) {
          return canComputeBefore(size, start);
        }))
      return;
    MemRefType type = alloc.getType();
    tenants.push_back(
        {alloc, steps[alloc].first, steps[findLast(*users)].second,
         estimateElements(type.getShape()) *
             static_cast<double>(getElementBytes(type.getElementType()))});
  });
  return tenants;
}

static void placeInArena(func::FuncOp function,
                         const BufferViewFlowAnalysis &views) {
  auto builder = OpBuilder::atBlockBegin(&function.front());
  Location loc = function.getLoc();
  auto constant = [&](int64_t n) -> Value {
    return arith::ConstantIndexOp::create(builder, loc, n);
  };
  Value total = constant(0);
  auto arena = ArenaOp::create(
      builder, loc, MemRefType::get(ShapedType::kDynamic, builder.getI8Type()),
      total);

  SmallVector<Tenant> tenants = findTenants(function, arena, views);
  llvm::stable_sort(tenants, [](const Tenant &a, const Tenant &b) {
    return a.nominalBytes > b.nominalBytes;
  });
  std::vector<Slot> slots;
  for (const Tenant &tenant : tenants) {
    auto free =
        llvm::find_if(slots, [&](const Slot &s) { return s.admits(tenant); });
    (free == slots.end() ? slots.emplace_back() : *free)
        .tenants.emplace(tenant.first, tenant);
  }

  for (Slot &slot : slots) {
    builder.setInsertionPoint(arena);
    Value offset = total;
    Value slotBytes = constant(0);
    for (auto &[first, tenant] : slot.tenants) {
      memref::AllocOp alloc = tenant.alloc;
      for (Value size : alloc.getDynamicSizes())
        computeBefore(size, arena);
      Value bytes = constant(getElementBytes(alloc.getType().getElementType()));
      for (OpFoldResult size : alloc.getMixedSizes())
        bytes = builder.createOrFold<arith::MulIOp>(
            loc, bytes, getValueOrCreateConstantIndexOp(builder, loc, size));
      slotBytes = builder.createOrFold<arith::MaxSIOp>(loc, slotBytes, bytes);
      IRRewriter rewriter(alloc);
      rewriter.replaceOpWithNewOp<memref::ViewOp>(
          alloc, alloc.getType(), arena, offset, alloc.getDynamicSizes());
    }
    Value padded = builder.createOrFold<arith::AddIOp>(
        loc, slotBytes, constant(kAlignment - 1));
    total = builder.createOrFold<arith::AddIOp>(
        loc, total,
        builder.createOrFold<arith::AndIOp>(loc, padded,
                                            constant(-kAlignment)));
  }
  arena->setOperands(total);
  if (slots.empty())
    arena.erase();
}

namespace {
struct PlanBuffersPass : baton::impl::PlanBuffersPassBase<PlanBuffersPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!function->hasAttr(attr::kResults) ||
          !function.getOps<ArenaOp>().empty())
        continue;
      SmallVector<memref::CopyOp> copies;
      function.walk([&](memref::CopyOp copy) { copies.push_back(copy); });
      BufferViewFlowAnalysis beforeElision(function);
      for (memref::CopyOp copy : copies)
        elideCopy(copy, beforeElision);
      BufferViewFlowAnalysis views(function);
      releaseTransfers(function, views);
      placeInArena(function, views);
    }
  }
};
} // namespace
