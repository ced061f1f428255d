// What a user has said about the dimensions along which weights are split.

#ifndef BATON_LIB_DISTRIBUTE_SHARD_HINTS_H
#define BATON_LIB_DISTRIBUTE_SHARD_HINTS_H

#include "Reach.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::baton::shard {

class Hints {
public:
  /// Takes the `baton.shard` of each weight, and then the `patterns`. Of those
  /// that match one name, the last counts.
  LogicalResult read(func::FuncOp entry, ArrayRef<std::string> patterns);

  /// How many of the weights that it splits were asked for so, or -1 if it
  /// splits one otherwise.
  int countFollowed(const Reach &reach) const;
  /// After the split: reports a weight that is not split as it was asked.
  LogicalResult check(func::FuncOp entry) const;

private:
  /// Nothing for a weight that stays whole.
  std::map<std::string, std::optional<int64_t>, std::less<>> dims;
};

} // namespace mlir::baton::shard

#endif // BATON_LIB_DISTRIBUTE_SHARD_HINTS_H
