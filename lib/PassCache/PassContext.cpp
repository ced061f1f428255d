// What passes may know about a compilation beyond the IR.

#include "baton/PassCache/PassContext.h"
#include "mlir/IR/Operation.h"

#include <mutex>

using namespace mlir;
using namespace mlir::baton;

namespace {
struct OpenContexts {
  std::mutex mutex;
  std::vector<const PassContext *> oldestFirst;
};
} // namespace

static OpenContexts &getOpenContexts() {
  static OpenContexts contexts;
  return contexts;
}

PassContext::PassContext(Operation *root, RuntimeShape shape)
    : root(root), shape(shape) {
  std::scoped_lock lock(getOpenContexts().mutex);
  getOpenContexts().oldestFirst.push_back(this);
}

PassContext::~PassContext() {
  std::scoped_lock lock(getOpenContexts().mutex);
  std::erase(getOpenContexts().oldestFirst, this);
}

RuntimeShape PassContext::getShape(Operation *op) {
  std::scoped_lock lock(getOpenContexts().mutex);
  for (; op; op = op->getParentOp())
    for (const PassContext *open : llvm::reverse(getOpenContexts().oldestFirst))
      if (open->root == op)
        return open->shape;
  return std::nullopt;
}

bool PassContext::isOpenInside(Operation *op) {
  DenseSet<Operation *> roots;
  {
    std::scoped_lock lock(getOpenContexts().mutex);
    for (const PassContext *open : getOpenContexts().oldestFirst)
      if (open->root != op)
        roots.insert(open->root);
  }
  // Downwards, since the other roots may be another thread's to change.
  return !roots.empty() &&
         op->walk([&](Operation *inner) {
             return WalkResult(failure(roots.contains(inner)));
           }).wasInterrupted();
}
