// Follows a wish for parts backwards, through all the ops that serve only it.

#ifndef BATON_LIB_DISTRIBUTE_SHARD_REACH_H
#define BATON_LIB_DISTRIBUTE_SHARD_REACH_H

#include "Part.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::baton::shard {

using Wish = std::pair<Value, Part>;

/// The ops that a split of one op, the *anchor*, takes with it. From the second
/// product of an MLP it reaches the first, and from attention's output the
/// heads.
class Reach {
public:
  /// The `wishes` are for operands of the `anchor`, or for its result. Ops that
  /// are `gone` have been replaced already. One that `isShort` takes no other
  /// op with a matrix.
  Reach(Operation *anchor, ArrayRef<Wish> wishes,
        const DenseSet<Operation *> &gone, SymbolicSizes &sizes,
        bool isShort = false);

  /// Null if that part is cut from the whole value.
  const Division *findDivision(Value value, const Part &part) const;

  /// The ops whose whole results nothing needs any more, the last first.
  SetVector<Operation *> replaced;
  /// The parts that ops make, and the other wishes.
  SmallVector<std::pair<Wish, Division>, 0> made;
  SmallVector<Wish, 0> cut;

private:
  void wish(Value value, const Part &part);
  bool isNeededWhole(Operation *op) const;
  void visit(Operation *op);

  Operation *anchor;
  const DenseSet<Operation *> &gone;
  SymbolicSizes &sizes;
  bool isShort;
  DenseMap<Value, SmallVector<Part, 0>> wished;
  /// What the divided ops read whole.
  DenseSet<Value> readWhole;
  SmallVector<Operation *> pending;
};

} // namespace mlir::baton::shard

#endif // BATON_LIB_DISTRIBUTE_SHARD_REACH_H
