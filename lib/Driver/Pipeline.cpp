// Baton's whole pass pipeline, and the registration of everything in it.

#include "baton/Driver/Pipeline.h"
#include "baton/Codegen/Passes.h"
#include "baton/Conversion/Passes.h"
#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Transforms/Passes.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Pass/PassRegistry.h"

#include <mutex>

using namespace mlir;
using namespace mlir::baton;

void baton::buildPipeline(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(
      createImportPass({options.entry, options.width, /*foreignOps=*/false}));
  addScheduling(pm, options);
  addCodegen(pm, options);
}

void baton::addScheduling(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(
      createShardPass({options.width, options.linkCost,
                       llvm::to_vector(options.shard), /*localShards=*/true}));
  PartitionPassOptions cuts{options.stages};
  cuts.linkCost = options.linkCost;
  pm.addPass(createPartitionPass(cuts));
  pm.addPass(createSplitBatchPass({options.microbatches, options.batch}));
  pm.addPass(createVerifySchedulePass());
  bool isChained = options.microbatches > 1 && options.scheduling.chain > 1 &&
                   options.scheduling.overlap;
  if (options.splitsRows.value_or(true))
    pm.addPass(createSplitRowsPass(
        {options.linkCost, isChained, options.splitsRows.has_value()}));
  if (options.memoryBudget > 0)
    pm.addPass(createSliceWeightsPass({options.memoryBudget}));
  // The later checks are of Baton's own work, and would only repeat a warning.
  pm.addPass(createSchedulePass(options.scheduling));
  pm.addPass(createVerifySchedulePass({/*warn=*/false}));
}

void baton::addCodegen(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createSpecializePass({options.batch}));
  buildCodegenPipeline(pm, options.device, options.targetCpu,
                       options.weightBits);
  pm.addPass(createVerifySchedulePass({/*warn=*/false}));
  pm.addPass(createConvertBatonToLLVMPass());
}

void baton::registerDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registry.insert<BatonDialect, ext::ExtDialect>();
  registerCodegenExternalModels(registry);
}

namespace {

enum Bits : unsigned { Unchanged = 0, Int4 = 4, Int8 = 8 };

struct CodegenOptions : PassPipelineOptions<CodegenOptions> {
  Option<Device> device{*this, "device",
                        llvm::cl::desc("The device to generate code for"),
                        getDeviceNames()};
  Option<std::string> targetCpu{
      *this, "target-cpu",
      llvm::cl::desc("The CPU to tile for; by default this one")};
  Option<Bits> weightBits{
      *this, "quantize", llvm::cl::desc("Rounds the weights of products"),
      llvm::cl::values(clEnumValN(Unchanged, "none", "Not at all"),
                       clEnumValN(Int8, "int8", "To 8 bits"),
                       clEnumValN(Int4, "int4", "To 4 bits"))};
};

struct PipelineOptions : CodegenOptions {
  Option<std::string> entry{*this, "entry",
                            llvm::cl::desc("The entry function")};
  Option<unsigned> stages{*this, "stages",
                          llvm::cl::desc("The number of stages")};
  Option<unsigned> microbatches{*this, "microbatches",
                                llvm::cl::desc("The number of micro-batches"),
                                llvm::cl::init(1)};
  Option<std::string> batch{*this, "batch",
                            llvm::cl::desc("Where the batch is, as INPUT:DIM"),
                            llvm::cl::init("0:0")};
  Option<unsigned> width{*this, "width",
                         llvm::cl::desc("The ranks of each stage")};
  Option<unsigned> chain{*this, "chain",
                         llvm::cl::desc("How many micro-batches take turns"),
                         llvm::cl::init(2)};
  Option<std::string> schedule{*this, "schedule",
                               llvm::cl::desc("The active yield schedule"),
                               llvm::cl::init("default")};
  Option<int64_t> memoryBudget{*this, "memory-budget",
                               llvm::cl::desc("Device bytes for each rank")};
};
} // namespace

static void registerOnce() {
  registerBatonTransformsPasses();
  registerBatonCodegenPasses();
  registerBatonConversionPasses();
  PassPipelineRegistration<CodegenOptions>(
      "baton-codegen", "Turns stages into buffers, kernels and launches",
      [](OpPassManager &pm, const CodegenOptions &options) {
        pm.addPass(createPartitionPass());
        buildCodegenPipeline(pm, options.device, options.targetCpu,
                             options.weightBits);
      });
  PassPipelineRegistration<PipelineOptions>(
      "baton-pipeline", "Compiles a model to the LLVM dialect",
      [](OpPassManager &pm, const PipelineOptions &options) {
        CompileOptions all{options.entry,        options.stages,
                           options.microbatches, options.batch,
                           options.targetCpu,    options.device};
        all.width = options.width;
        all.scheduling.chain = options.chain;
        all.scheduling.schedule = options.schedule;
        all.memoryBudget = options.memoryBudget;
        all.weightBits = options.weightBits;
        buildPipeline(pm, all);
      });
}

void baton::registerPasses() {
  static std::once_flag once;
  std::call_once(once, registerOnce);
}
