// Chooses the weights that a bufferized stage fetches as it goes.

#include "WeightStreaming.h"
#include "Footprint.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace mlir::baton;

/// What cuBLASLt likes best.
constexpr int64_t kAlignment = 256;

static int64_t align(int64_t bytes) {
  return static_cast<int64_t>(
      llvm::alignTo(std::max<int64_t>(bytes, 1), kAlignment));
}

static Operation *getReader(OpOperand &use) {
  Operation *outer = use.getOwner()->getParentOfType<linalg::LinalgOp>();
  return outer ? outer : use.getOwner();
}

/// Fails if control flow passes the buffer on, which hides who reads it.
static LogicalResult findReads(Value buffer, SmallVector<OpOperand *> &reads) {
  for (OpOperand &use : buffer.getUses()) {
    Operation *user = use.getOwner();
    if (isa<ViewLikeOpInterface>(user) && user == getReader(use) &&
        user->getNumResults() == 1) {
      if (failed(findReads(user->getResult(0), reads)))
        return failure();
    } else if (user->hasTrait<OpTrait::IsTerminator>() ||
               llvm::any_of(user->getResultTypes(),
                            llvm::IsaPred<MemRefType>)) {
      return failure();
    } else {
      reads.push_back(&use);
    }
  }
  return success();
}

/// Vectors are small, and would only push a layer's matrix out.
static bool isMatrix(MemRefType type) {
  return type.hasStaticShape() &&
         llvm::count_if(type.getShape(), [](int64_t n) { return n > 1; }) > 1;
}

WeightStreaming::WeightStreaming(func::FuncOp stage, Device device)
    : stage(stage), slots(device == Device::Host ? 1 : 2) {
  auto module = stage->getParentOfType<ModuleOp>();
  BufferSizes sizes(module);
  SymbolTable symbols(module);
  int64_t resident = 0;
  // What preparing one weight takes, with and without its result.
  int64_t preparing = 0, loading = 0;
  for (BlockArgument argument : stage.getArguments()) {
    if (getInputIndex(argument))
      continue;
    int64_t bytes = align(sizes.getBytes(argument));
    if (auto source = stage.getArgAttrOfType<FlatSymbolRefAttr>(
            argument.getArgNumber(), attr::kPrepared)) {
      auto prepare = symbols.lookup<func::FuncOp>(source.getAttr());
      int64_t scratch = measureScratch(prepare, sizes);
      for (Value stored : prepare.getArguments())
        scratch += align(sizes.getBytes(stored));
      preparing = std::max(preparing, scratch);
      loading = std::max(loading, scratch + bytes);
    }
    SmallVector<OpOperand *> reads;
    if (stage.getArgAttr(argument.getArgNumber(), attr::kState) ||
        !isMatrix(cast<MemRefType>(argument.getType())) ||
        failed(findReads(argument, reads)) || reads.empty()) {
      resident += bytes;
      continue;
    }
    weights.push_back({argument, bytes});
    for (OpOperand *read : reads)
      weights.back().reads.emplace_back(read, 0);
  }
  llvm::stable_sort(weights, [](const Weight &a, const Weight &b) {
    return a.bytes > b.bytes;
  });
  findGroups();
  auto [whole, working] = measureActivations(stage, device, sizes);
  int64_t activations = whole + working;
  isExact = sizes.isExact();

  // The host prepares a weight at each fetch, and a GPU only at load.
  bool onHost = device == Device::Host;
  for (const Weight &weight : weights)
    resident += weight.bytes;
  needs.push_back(resident + std::max(preparing, activations));
  SmallVector<int64_t> groupBytes(groups.size());
  int64_t slotBytes = 0;
  for (const Weight &weight : llvm::reverse(weights)) {
    resident -= weight.bytes;
    for (size_t group : llvm::SmallDenseSet<size_t>(
             llvm::from_range, llvm::make_second_range(weight.reads)))
      slotBytes = std::max(slotBytes, groupBytes[group] += weight.bytes);
    int64_t running = slots * slotBytes + activations;
    needs.push_back(
        resident + (onHost ? running + preparing : std::max(running, loading)));
  }
  std::reverse(needs.begin(), needs.end());
}

void WeightStreaming::findGroups() {
  DenseMap<Operation *, size_t> groupOf;
  for (const Weight &weight : weights)
    for (auto [read, group] : weight.reads)
      groupOf[getReader(*read)] = 0;
  bool takesTurns = containsAny(stage, isTurn);
  bool isOpen = false;
  stage.walk<WalkOrder::PreOrder>([&](Operation *op) {
    isOpen &= !isTurn(op);
    auto found = groupOf.find(op);
    if (found == groupOf.end())
      return;
    if (!isOpen || groups.back()->getBlock() != op->getBlock())
      groups.push_back(op);
    found->second = groups.size() - 1;
    isOpen = takesTurns;
  });
  for (Weight &weight : weights)
    for (auto &[read, group] : weight.reads)
      group = groupOf.at(getReader(*read));
}

void WeightStreaming::fit(int64_t budget) {
  // Sizes that only a run can know get half of the room that there is.
  if (!isExact)
    budget -= (budget - getLeastBytes()) / 2;
  size_t kept = weights.size();
  while (needs[kept] > budget)
    --kept;
  stream(ArrayRef(weights).drop_front(kept));
}

/// The same view as `view` is, but of `argument`.
static Value rebuildView(OpBuilder &builder, Value view, Value argument) {
  Operation *op = view.getDefiningOp();
  if (!op)
    return argument;
  Value source = rebuildView(builder, op->getOperand(0), argument);
  Operation *copy = builder.clone(*op);
  copy->setOperand(0, source);
  return copy->getResult(0);
}

static void eraseViews(Value buffer) {
  for (Operation *view : llvm::make_early_inc_range(buffer.getUsers())) {
    eraseViews(view->getResult(0));
    view->erase();
  }
}

void WeightStreaming::stream(ArrayRef<Weight> streamed) {
  struct Group {
    int64_t bytes = 0;
    /// A weight that several groups read is an argument of each.
    SmallVector<std::pair<BlockArgument, int64_t>> offsets;
  };
  std::map<size_t, Group> used;
  BitVector replaced(stage.getNumArguments());
  for (const Weight &weight : streamed) {
    unsigned number = weight.argument.getArgNumber();
    DenseMap<size_t, BlockArgument> copies;
    for (auto [read, index] : weight.reads) {
      BlockArgument &copy = copies[index];
      if (!copy) {
        (void)stage.insertArgument(
            stage.getNumArguments(), weight.argument.getType(),
            stage.getArgAttrDict(number), weight.argument.getLoc());
        copy = stage.getArguments().back();
        used[index].offsets.emplace_back(copy, used[index].bytes);
        used[index].bytes += weight.bytes;
      }
      OpBuilder builder(getReader(*read));
      read->set(rebuildView(builder, read->get(), copy));
    }
    eraseViews(weight.argument);
    replaced.set(number);
  }
  int64_t slotBytes = 0;
  for (const auto &[index, group] : used)
    slotBytes = std::max(slotBytes, group.bytes);
  int64_t number = 0;
  for (const auto &[index, group] : used) {
    OpBuilder builder(groups[index]);
    UseWeightsOp::create(builder, groups[index]->getLoc(), number);
    for (auto [argument, offset] : group.offsets)
      stage.setArgAttr(argument.getArgNumber(), attr::kStreamed,
                       StreamedAttr::get(stage.getContext(), number,
                                         number % slots * slotBytes + offset));
    ++number;
  }
  replaced.resize(stage.getNumArguments());
  (void)stage.eraseArguments(replaced);
}
