// Tells what `baton-shard` has split, and what the collectives cost.

#ifndef BATON_LIB_DRIVER_SPLITTABLE_H
#define BATON_LIB_DRIVER_SPLITTABLE_H

#include "common/Profile.h"
#include "common/Workload.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::baton {

class SplitTable {
public:
  /// `program` has been scheduled. Without a `profile` there are no times.
  SplitTable(ModuleOp program, const ::baton::Workload &workload,
             const std::optional<::baton::Profile> &profile);

  /// Adds `weights` and `collectives`, if a stage has several ranks.
  void addTo(llvm::json::Object &report) const;
  /// Those that differ only in their numbers, as layers do, share a line.
  void print(raw_ostream &os) const;

private:
  struct Weight {
    std::string name;
    /// Nothing if every rank has it whole.
    std::optional<int64_t> dim;
    double share = 1;
    bool isPadded = false;
  };
  struct Exchange {
    std::string kind, place;
    int64_t stage;
    /// What one rank sends for the whole batch.
    double bytes;
    std::optional<double> seconds;
  };

  int64_t width;
  std::vector<Weight> weights;
  std::vector<Exchange> exchanges;
};

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_SPLITTABLE_H
