// Sends each of a rank's routed rows to the rank that has its expert, and back.

#ifndef BATON_LIB_DISTRIBUTE_SHARD_DISPATCH_H
#define BATON_LIB_DISTRIBUTE_SHARD_DISPATCH_H

#include "RowBuilder.h"

namespace mlir::baton::shard {

/// A rank has room for all the rows of all ranks, so none is ever dropped.
class Dispatch {
public:
  struct Routing {
    /// Those of all ranks, and where a rank's `own` lie in them.
    Value routes;
    Axis axis;
    Value own;
    /// Of all ranks, and of each.
    int64_t experts, each;
  };

  Dispatch(RowBuilder &rows, const Routing &routing);

  /// The routes of the rows that arrive, which count in this rank's matrices.
  Value sendRoutes();
  /// Gives the rows of `whole` that arrive, and then zeros.
  Value send(Value whole, Value own);
  /// Gives this rank's own rows. One that has no expert is zeros.
  Value combine(Value whole, Value answers);

private:
  Value findOwners(TensorBuilder &b);
  Value countRows(TensorBuilder &b);
  Value exchange(TensorBuilder &b, Value whole, Value sent, bool isReturn);

  RowBuilder &rows;
  Routing routing;
  /// The rank that each row goes to, or the width; the rows in the order of
  /// that; and how many each rank sends to each.
  Value owners, order, counts;
};

} // namespace mlir::baton::shard

#endif // BATON_LIB_DISTRIBUTE_SHARD_DISPATCH_H
