// The ops that an adaptor runs on, as they were before it ran.

#ifndef BATON_LIB_PASSCACHE_SIBLINGS_H
#define BATON_LIB_PASSCACHE_SIBLINGS_H

#include "Snapshot.h"

namespace mlir::baton {

/// What a pass on a nested op may see besides that op: the attributes of its
/// ancestors, and the symbols that it refers to.
struct Surroundings {
  Digest digest;
  /// For the passes that read locations.
  std::vector<const Content *> contents;
  DenseSet<StringAttr> symbols;
};

/// They are all hashed first, since their passes run at the same time.
class Siblings {
public:
  Siblings(Operation *parent, const Surroundings &outer,
           ConstantDigests &constants);

  /// Null if `op` or its surroundings cannot be hashed. Any thread may call
  /// this, once for each op.
  const Snapshot *claim(Operation *op, Surroundings &surroundings);

  /// Whether the passes changed only the ops that they ran on. Some add
  /// declarations beside them, which a hit would not do.
  bool isRestUnchanged() const;

private:
  struct Sibling {
    Operation *op;
    std::optional<Snapshot> snapshot{};
    SetVector<StringAttr> references{};
    bool isCallable = false;
    bool claimed = false;
  };

  Operation *parent;
  const Surroundings &outer;
  ConstantDigests &constants;
  std::optional<Snapshot> shell;
  std::vector<Sibling> siblings;
  DenseMap<Operation *, Sibling *> byOp;
  DenseMap<StringAttr, Sibling *> byName;
};

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_SIBLINGS_H
