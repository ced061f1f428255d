// Follows the keys that a stage offloads and reloads.

#include "ScheduleTracer.h"
#include "baton/Dialect/Keys.h"

using namespace mlir;
using namespace mlir::baton;

static LogicalResult checkType(Operation *op, StringRef key, Type type,
                               Operation *earlier, Type known) {
  if (type == known)
    return success();
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "a key has one type, but \"" << key
                             << "\" is a " << type << " here";
  error.attachNote(earlier->getLoc()) << "it is offloaded here as a " << known;
  return error;
}

void ScheduleGraph::Tracer::traceKeys(Operation *op) {
  if (hasFailed)
    return;
  if (auto offload = dyn_cast<OffloadOp>(op)) {
    for (auto [key, value] : llvm::zip(
             offload.getKeys().getAsRange<StringAttr>(), offload.getValues())) {
      auto [earlier, type] =
          offloaded.try_emplace(key, op, value.getType()).first->second;
      hasFailed = hasFailed ||
                  failed(checkType(op, key, value.getType(), earlier, type));
    }
  }
  auto reload = dyn_cast<ReloadOp>(op);
  if (!reload)
    return;
  if (auto found = offloaded.find(reload.getKeyAttr());
      found != offloaded.end()) {
    hasFailed = failed(checkType(op, reload.getKey(),
                                 reload.getTicket().getType().getPayload(),
                                 found->second.first, found->second.second));
    return;
  }
  hasFailed = true;
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "a reload needs an offload of its key before "
                                "it, in the same stage, but \""
                             << reload.getKey() << "\" has none";
  op->getParentOfType<ModuleOp>().walk([&](OffloadOp offload) {
    if (llvm::is_contained(offload.getKeys(), reload.getKeyAttr()))
      error.attachNote(offload.getLoc())
          << "this offload does not come before it";
  });
}

void ScheduleGraph::Tracer::assumeKeys(Operation *op) {
  forEachReachable(op, symbols, [&](Operation *inner) {
    if (isa<OffloadOp>(inner))
      traceKeys(inner);
  });
  forEachReachable(op, symbols, [&](Operation *inner) { traceKeys(inner); });
}
