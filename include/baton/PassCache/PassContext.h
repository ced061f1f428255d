// What passes may know about a compilation beyond the IR.

#ifndef BATON_PASSCACHE_PASSCONTEXT_H
#define BATON_PASSCACHE_PASSCONTEXT_H

#include <cstdint>
#include <optional>

namespace mlir {
class Operation;
} // namespace mlir

namespace mlir::baton {

/// The size that code is being specialised for; nothing for general code.
using RuntimeShape = std::optional<int64_t>;

/// While it lives, gives passes on `root` and the ops in it a runtime shape.
/// It belongs to the op and not to a thread, so the pass manager's workers see
/// it and other compilations do not. The context on the nearest op wins, and of
/// those the latest.
class PassContext {
public:
  PassContext(Operation *root, RuntimeShape shape);
  ~PassContext();
  PassContext(const PassContext &) = delete;
  PassContext &operator=(const PassContext &) = delete;

  static RuntimeShape getShape(Operation *op);
  /// Whether an op inside `op` has a context of its own.
  static bool isOpenInside(Operation *op);

private:
  Operation *root;
  RuntimeShape shape;
};

} // namespace mlir::baton

#endif // BATON_PASSCACHE_PASSCONTEXT_H
