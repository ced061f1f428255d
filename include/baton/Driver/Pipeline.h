// Baton's whole pass pipeline, and the registration of everything in it.

#ifndef BATON_DRIVER_PIPELINE_H
#define BATON_DRIVER_PIPELINE_H

#include "baton/Codegen/Device.h"
#include "baton/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::baton {

struct CompileOptions {
  std::string entry;
  /// 0 for the program's own.
  unsigned stages = 0;
  unsigned microbatches = 1;
  std::string batch = "0:0";
  /// Empty for this machine's, or with a GPU for any of its architecture.
  std::string targetCpu;
  Device device = Device::Host;
  /// The oldest GPU that the PTX is for.
  std::string cudaArch = "sm_80";
  /// Whether a GPU may round the factors of f32 GEMMs to TF32.
  bool tf32 = false;
  /// The batch sizes that get a variant of their own.
  std::vector<int64_t> specialize{};
  /// 0 for the program's own.
  unsigned width = 0;
  SchedulePassOptions scheduling{};
  /// The bytes of device memory that a rank may take; 0 for any.
  int64_t memoryBudget = 0;
  /// The flops that a rank does while its link carries one byte.
  double linkCost = PartitionPassOptions().linkCost;
  /// The files that define the program's external functions.
  std::vector<std::string> libraries{};
  /// The bits, 8 or 4, to which the weights of products are rounded; 0 for
  /// none.
  unsigned weightBits = 0;
  /// Each is PATTERN=DIMENSION or PATTERN=whole, for the weights that match.
  std::vector<std::string> shard{};
  /// Whether a stage's ranks share out the rows; by default, if that pays.
  std::optional<bool> splitsRows{};
};

/// Adds the passes from a model to the LLVM dialect.
void buildPipeline(OpPassManager &pm, const CompileOptions &options);

/// The two parts of that which follow the import. Only the second depends on
/// the runtime shape.
void addScheduling(OpPassManager &pm, const CompileOptions &options);
void addCodegen(OpPassManager &pm, const CompileOptions &options);

/// Adds Baton's dialect, and every upstream dialect and extension.
void registerDialects(DialectRegistry &registry);

/// Registers Baton's passes and pipelines by name. Calling it again is
/// harmless.
void registerPasses();

} // namespace mlir::baton

#endif // BATON_DRIVER_PIPELINE_H
