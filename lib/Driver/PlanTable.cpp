// Shows a plan, stage by stage.

#include "PlanTable.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

/// With three digits, in the largest of `units` that leaves it at least 1.
static std::string describe(double amount, double step,
                            llvm::ArrayRef<const char *> units) {
  for (; amount >= step && units.size() > 1; units = units.drop_front())
    amount /= step;
  int decimals = amount >= 100 || amount == 0 ? 0 : amount >= 10 ? 1 : 2;
  return llvm::formatv("{0} {1}", llvm::format("%.*f", decimals, amount),
                       units.front());
}

std::string mlir::baton::describeTime(double seconds) {
  return describe(seconds * 1e6, 1000, {"us", "ms", "s"});
}

std::string mlir::baton::describeBytes(double bytes) {
  return describe(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

void mlir::baton::printPlan(const ::baton::Workload &workload,
                            const ::baton::Plan &plan,
                            const ::baton::Prediction &prediction,
                            bool showsMesh, llvm::raw_ostream &os) {
  os << "Plan: ";
  if (showsMesh)
    os << llvm::formatv("--stages {0} --width {1} ", workload.stages.size(),
                        workload.width);
  os << llvm::formatv(
      "--microbatches {0} --chain {1} --prefetch {2}, predicted {3}\n",
      plan.microbatches, plan.chain, plan.prefetch,
      describeTime(prediction.seconds));
  const char *row = "{0,5}  {1,9}  {2,10}  {3,10}  {4,5}\n";
  os << llvm::formatv(row, "stage", "time", "memory", "sent", "idle");
  for (size_t i = 0; i < workload.stages.size(); ++i) {
    const ::baton::Workload::Stage &stage = workload.stages[i];
    auto [busySeconds, sentBytes] = prediction.stages[i];
    double idle = std::max(1 - busySeconds / prediction.seconds, 0.0);
    os << llvm::formatv(row, i, describeTime(busySeconds),
                        describeBytes(stage.fixedBytes + stage.workingBytes),
                        describeBytes(sentBytes),
                        llvm::formatv("{0:P0}", idle).str());
  }
}
