// Brings each global that is written into one form.

#include "State.h"
#include "SymbolUsers.h"
#include "baton/Dialect/Program.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::baton;
using ml_program::GlobalLoadOp;
using ml_program::GlobalOp;
using ml_program::GlobalStoreOp;

static LogicalResult checkAccesses(GlobalOp global,
                                   ArrayRef<Operation *> accesses) {
  for (Operation *access : accesses) {
    auto function = dyn_cast<func::FuncOp>(access->getParentOp());
    if (!function || !function.isPublic() ||
        access->getBlock() != accesses.front()->getBlock())
      return emitError(access->getLoc())
             << "a global that is written must be used in one stage and "
                "outside loops and branches, but @"
             << global.getName() << " is used here; pass it as a value";
  }
  return success();
}

/// Leaves at most the first load and the last store, which it returns.
static std::pair<GlobalLoadOp, GlobalStoreOp>
forwardStores(MutableArrayRef<Operation *> accesses) {
  llvm::sort(accesses,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  GlobalLoadOp first;
  GlobalStoreOp last;
  for (Operation *access : accesses) {
    if (auto store = dyn_cast<GlobalStoreOp>(access)) {
      if (last)
        last.erase();
      last = store;
    } else if (first || last) {
      access->getResult(0).replaceAllUsesWith(last ? last.getValue()
                                                   : first.getResult());
      access->erase();
    } else {
      first = cast<GlobalLoadOp>(access);
    }
  }
  return {first, last};
}

static void wrapScalar(GlobalOp global, GlobalLoadOp load,
                       GlobalStoreOp store) {
  auto type = RankedTensorType::get({}, global.getType());
  if (auto value = dyn_cast_if_present<TypedAttr>(global.getValueAttr());
      isa_and_present<IntegerAttr, FloatAttr>(value) &&
      value.getType() == global.getType())
    global.setValueAttr(DenseElementsAttr::get(type, value));
  global.setType(type);
  OpBuilder builder(load->getNextNode());
  load.getResult().setType(type);
  auto scalar =
      tensor::ExtractOp::create(builder, load.getLoc(), load, ValueRange());
  load.getResult().replaceAllUsesExcept(scalar, scalar);
  builder.setInsertionPoint(store);
  store.getValueMutable().set(tensor::FromElementsOp::create(
      builder, store.getLoc(), type, store.getValue()));
}

static LogicalResult checkType(GlobalOp global) {
  auto type = dyn_cast<RankedTensorType>(global.getType());
  if (!type || !type.hasStaticShape() ||
      !getRuntimeTypeName(type.getElementType()))
    return emitError(global.getLoc())
           << "state must have a static shape, and hold floats or integers of "
              "1, 8, 16, 32 or 64 bits, but @"
           << global.getName() << " is a " << global.getType();
  if (!global.getValueAttr())
    global.setValueAttr(Builder(global).getZeroAttr(type));
  auto value = dyn_cast<ElementsAttr>(global.getValueAttr());
  if (value ? value.getType() == type
            : isa<ub::PoisonAttr>(global.getValueAttr()))
    return success();
  return emitError(global.getLoc())
         << "@" << global.getName() << " needs an initial value of its type";
}

/// A cut between the two would make the new value travel back.
static void moveTogether(GlobalLoadOp load, GlobalStoreOp store) {
  Block *block = load->getBlock();
  Operation *first = block->getTerminator();
  for (Operation *user : load->getUsers())
    if (user = block->findAncestorOpInBlock(*user);
        user->isBeforeInBlock(first))
      first = user;
  load->moveBefore(first);
  Operation *maker = store.getValue().getDefiningOp();
  store->moveAfter(maker && load->isBeforeInBlock(maker) ? maker : load);
}

FailureOr<SetVector<Operation *>> baton::normalizeState(ModuleOp module) {
  SymbolUsers users = findSymbolUsers(module);
  SmallVector<std::tuple<GlobalOp, GlobalLoadOp, GlobalStoreOp>> written;
  for (auto global : module.getOps<GlobalOp>()) {
    SmallVector<Operation *> accesses = users.lookup(global.getSymNameAttr());
    if (llvm::none_of(accesses, llvm::IsaPred<GlobalStoreOp>))
      continue;
    if (failed(checkAccesses(global, accesses)))
      return failure();
    auto [load, store] = forwardStores(accesses);
    written.emplace_back(global, load, store);
  }
  SetVector<Operation *> state;
  for (auto [global, load, store] : written) {
    if (!load || load->use_empty() || store.getValue() == load.getResult()) {
      store.erase();
      if (load && load->use_empty())
        load.erase();
      continue;
    }
    if (global.getType().isIntOrIndexOrFloat())
      wrapScalar(global, load, store);
    if (failed(checkType(global)))
      return failure();
    moveTogether(load, store);
    state.insert(global);
  }
  return state;
}
