// Finds the ways to split a product over ranks, and the cheapest of them.

#ifndef BATON_LIB_DISTRIBUTE_SHARD_CHOICES_H
#define BATON_LIB_DISTRIBUTE_SHARD_CHOICES_H

#include "Hints.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::baton::shard {

/// Costs are in flops.
struct Machine {
  int64_t width;
  double linkPerByte;
  Hints hints{};
};

/// However short a collective is, it costs about as much as these.
constexpr double kLatencyBytes = 16384;

/// Copying an element takes as long as so many flops.
constexpr double kCopyCost = 8;

/// In each run.
double estimateWork(Operation *op, SymbolicSizes &sizes);
double estimateBytes(Value tensor, SymbolicSizes &sizes);

/// Null unless `op` sums over a matrix of weights in every run.
Value findMatrix(Operation *op);

/// A split of one of a product's loops. The ranks' results are then added up if
/// it `isReduced`, and else joined.
struct Choice {
  Part loop;
  bool isReduced;
  /// For each operand, or for the result of a product that is joined.
  SmallVector<std::optional<Part>, 0> parts;
  Reach reach;
  /// What it saves, against every rank doing all of the work.
  double gain = 0;
  /// How many hints it follows, which counts before that.
  int followed = 0;
};

std::optional<Choice> choose(Operation *op, const Machine &machine,
                             const DenseSet<Operation *> &gone,
                             SymbolicSizes &sizes);

/// Whether every part that the reach cuts from a whole, or counts along, is
/// static.
bool canBuild(const Reach &reach);

} // namespace mlir::baton::shard

#endif // BATON_LIB_DISTRIBUTE_SHARD_CHOICES_H
