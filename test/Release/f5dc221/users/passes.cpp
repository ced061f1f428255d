// Includes each header of the compiler, makes each pass, and compiles a model.

#include "baton/Codegen/Passes.h"
#include "baton/Codegen/Device.h"
#include "baton/Conversion/Passes.h"
#include "baton/Dialect/BatonOps.h"
#include "baton/Driver/Compile.h"
#include "baton/Driver/Pipeline.h"
#include "baton/PassCache/FingerprintedPass.h"
#include "baton/PassCache/Hash.h"
#include "baton/PassCache/OptMain.h"
#include "baton/PassCache/PassCache.h"
#include "baton/PassCache/PassContext.h"
#include "baton/PassCache/Store.h"
#include "baton/Transforms/Passes.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::baton;

static void addEveryPass(OpPassManager &pm) {
  pm.addPass(createSelectEntryPass({"", 0}));
  pm.addPass(createExtractWeightsPass());
  pm.addPass(createNormalizePass());
  pm.addPass(createResolveSizesPass());
  pm.addPass(createImportPass({"", 0}));
  pm.addPass(createPartitionPass({2, 0, 8.0, 8}));
  pm.addPass(createSplitBatchPass({2, "0:0"}));
  pm.addPass(createSliceWeightsPass({0, 1 << 20}));
  pm.addPass(createSchedulePass({2, "default", -1, true, false}));
  pm.addPass(createVerifySchedulePass({true}));
  pm.addPass(createSpecializePass({"0:0"}));
  pm.addPass(createChannelsLastPass());
  pm.addPass(createSelectGemmsPass({Device::Host, ""}));
  pm.addPass(createFusePass());
  pm.addPass(createHoistWeightsPass());
  pm.addPass(createFitMemoryPass({Device::Host}));
  pm.addPass(createAssignBuffersPass());
  pm.addPass(createPlanBuffersPass());
  pm.addPass(createBufferizePass());
  pm.addPass(createDescribeWorkloadPass({Device::Host}));
  pm.addPass(createInsertChecksPass());
  pm.addPass(createSeparateMemoryPass());
  pm.addPass(createOutlineKernelsPass({Device::Cuda, ""}));
  pm.addPass(createExpandMathPass());
  pm.addPass(createConvertBatonToLLVMPass());
  buildBufferPipeline(pm, Device::Host, "");
  addScheduling(pm, {});
  addCodegen(pm, {});
  buildPipeline(pm, {});
}

int main(int argc, char **argv) {
  registerBatonTransformsPasses();
  registerBatonCodegenPasses();
  registerBatonConversionPasses();
  for (StringRef name : {"baton-import", "baton-partition", "baton-schedule",
                         "baton-fuse", "baton-bufferize", "baton-expand-math"})
    if (argc != 3 || !PassInfo::lookup(name))
      return 2;
  registerPasses();
  DialectRegistry registry;
  registerDialects(registry);
  registerCodegenExternalModels(registry);
  MLIRContext context(registry);
  auto unused = PassManager::on<ModuleOp>(&context);
  addEveryPass(unused);

  auto module = parseSourceFile<ModuleOp>(argv[1], &context);
  OwningOpRef<ModuleOp> lowered = module->clone();
  auto pm = PassManager::on<ModuleOp>(&context);
  pm.addPass(createPartitionPass({2}));
  buildCodegenPipeline(pm, Device::Host, "");
  int receives = 0;
  if (failed(pm.run(*lowered)))
    return 1;
  lowered->walk([&](RecvOp) { ++receives; });

  CompileOptions options{"", 2, 3, "0:0", "", Device::Host};
  options.scheduling.chain = 1;
  PassCache cache({});
  return receives != 1 ||
         failed(compileModule(*module, argv[2], options, {}, cache));
}
