// Inlines calls bottom-up, within limits on depth and size.
//
// Upstream's inliner silently leaves what it cannot inline, and lets a deep
// call tree grow exponentially.

#include "SymbolUsers.h"
#include "baton/Import/Import.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::baton;

constexpr size_t kMaxCallDepth = 256;
constexpr int64_t kMaxInlinedOps = 1'000'000;

namespace {
class Inliner {
public:
  Inliner(ModuleOp module, function_ref<bool(func::FuncOp)> keep)
      : symbols(module), keep(keep) {}

  LogicalResult inlineInto(func::FuncOp function);

private:
  void inlineCall(func::CallOp call, func::FuncOp callee);

  SymbolTable symbols;
  function_ref<bool(func::FuncOp)> keep;
  DenseSet<Operation *> done;
  DenseSet<Operation *> active;
  int64_t inlinedOps = 0;
};
} // namespace

void Inliner::inlineCall(func::CallOp call, func::FuncOp callee) {
  OpBuilder builder(call);
  IRMapping mapping;
  mapping.map(callee.getArguments(), call.getOperands());
  for (Operation &op : callee.front().without_terminator())
    builder.clone(op, mapping)->walk([&](Operation *copy) {
      copy->setLoc(CallSiteLoc::get(copy->getLoc(), call.getLoc()));
      ++inlinedOps;
    });
  for (auto [result, returned] : llvm::zip(
           call.getResults(), callee.front().getTerminator()->getOperands()))
    result.replaceAllUsesWith(mapping.lookup(returned));
  call.erase();
}

LogicalResult Inliner::inlineInto(func::FuncOp function) {
  if (!done.insert(function).second)
    return success();
  active.insert(function);
  SmallVector<func::CallOp> calls;
  function.walk([&](func::CallOp call) { calls.push_back(call); });
  for (func::CallOp call : calls) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (callee.isExternal())
      return emitError(call.getLoc())
             << "@" << call.getCallee()
             << " is only declared; run baton-import first";
    if (active.contains(callee))
      return emitError(call.getLoc())
             << "recursion is not supported, but this calls @"
             << call.getCallee() << " from within itself; write an scf loop";
    if (active.size() >= kMaxCallDepth)
      return emitError(call.getLoc())
             << "calls may nest at most " << kMaxCallDepth << " deep";
    if (failed(inlineInto(callee)))
      return failure();
    if (inlinedOps > kMaxInlinedOps)
      return emitError(call.getLoc())
             << "a program may grow by at most " << kMaxInlinedOps
             << " ops when its calls are inlined; repeat layers with scf.for";
    if (!keep || !keep(callee))
      inlineCall(call, callee);
  }
  active.erase(function);
  return success();
}

LogicalResult baton::inlineCalls(ModuleOp module,
                                 function_ref<bool(func::FuncOp)> keep) {
  Inliner inliner(module, keep);
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && failed(inliner.inlineInto(function)))
      return failure();

  SymbolUsers users = findSymbolUsers(module);
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (!function.isPublic() && !users.contains(function.getSymNameAttr()))
      function.erase();
  return success();
}
