// Converts between the workload of the IR and that of the simulator.

#include "baton/Analysis/Workload.h"

#include <cmath>

using namespace mlir;
using namespace mlir::baton;
using ::baton::Workload;

static_assert(static_cast<int>(WorkKind::Yield) ==
              static_cast<int>(Workload::Step::Kind::Yield));

static int64_t toAmount(double number) {
  return static_cast<int64_t>(std::clamp(std::ceil(number), 0.0, 0x1p62));
}

static double toNumber(int64_t amount) { return static_cast<double>(amount); }

void mlir::baton::setWorkload(ModuleOp module, const Workload &workload) {
  MLIRContext *context = module.getContext();
  auto describeStep = [&](const Workload::Step &step) {
    return WorkAttr::get(context, static_cast<WorkKind>(step.kind),
                         step.transfer, toAmount(step.bytes),
                         toAmount(step.weightFlops), toAmount(step.otherFlops),
                         toAmount(step.weightBytes), toAmount(step.launches));
  };
  auto describeStage = [&](const Workload::Stage &stage) {
    return StageWorkAttr::get(context, stage.yields, toAmount(stage.fetchBytes),
                              toAmount(stage.weightBytes),
                              toAmount(stage.workingBytes),
                              toAmount(stage.fixedBytes),
                              llvm::map_to_vector(stage.steps, describeStep));
  };
  module->setAttr(
      attr::kWorkload,
      WorkloadAttr::get(context, workload.transfers, workload.width,
                        workload.assumedSize, workload.onGpu,
                        toAmount(workload.movedBytes),
                        llvm::map_to_vector(workload.stages, describeStage)));
}

std::optional<Workload> mlir::baton::getWorkload(ModuleOp module) {
  // The first release wrote the manifest's JSON.
  if (auto json = module->getAttrOfType<StringAttr>(attr::kWorkload))
    return Workload::parse(json.strref());
  auto described = module->getAttrOfType<WorkloadAttr>(attr::kWorkload);
  if (!described)
    return std::nullopt;
  Workload workload{{},
                    described.getTransfers(),
                    described.getWidth(),
                    described.getAssumedSize(),
                    described.getOnGpu(),
                    toNumber(described.getMovedBytes())};
  for (StageWorkAttr stage : described.getStages()) {
    workload.stages.push_back({{},
                               stage.getYields(),
                               toNumber(stage.getFetchBytes()),
                               toNumber(stage.getWeightBytes()),
                               toNumber(stage.getWorkingBytes()),
                               toNumber(stage.getFixedBytes())});
    for (WorkAttr work : stage.getSteps())
      workload.stages.back().steps.push_back(
          {static_cast<Workload::Step::Kind>(work.getKind()),
           work.getTransfer(), toNumber(work.getBytes()),
           toNumber(work.getWeightFlops()), toNumber(work.getOtherFlops()),
           toNumber(work.getWeightBytes()), toNumber(work.getLaunches())});
  }
  return workload;
}
