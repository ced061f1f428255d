// What later phases need to know of stages and the batch.

#include "baton/Distribute/Staging.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Distribute/Passes.h"

using namespace mlir;
using namespace mlir::baton;

OpPassManager baton::buildStagingPipeline() {
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addPass(createPartitionPass());
  return pm;
}

bool baton::isStaged(ModuleOp module) {
  return module->hasAttr(attr::kInputs) && module->hasAttr(attr::kMesh) &&
         llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
           return function->hasAttr(attr::kStage);
         });
}

bool baton::isSplitOverRanks(ModuleOp module, bool countsWeights) {
  return containsAny(module, [&](Operation *op) {
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function)
      return Collective::of(op).has_value();
    SmallVector<DictionaryAttr> ports;
    function.getAllArgAttrs(ports);
    function.getAllResultAttrs(ports);
    return llvm::any_of(ports, [&](DictionaryAttr port) {
      return (port.contains(attr::kShard) &&
              (countsWeights || !port.contains(attr::kParam))) ||
             port.contains(attr::kPart);
    });
  });
}

FailureOr<InputDim> baton::findBatch(ModuleOp module, StringRef option) {
  auto [input, dim] = option.split(':');
  InputDim batch;
  if (input.getAsInteger(10, batch.input) || dim.getAsInteger(10, batch.dim) ||
      batch.input < 0 || batch.dim < 0)
    return emitError(module.getLoc())
           << "the batch is given as INPUT:DIMENSION, such as 0:1, not '"
           << option << "'";
  SmallVector<RankedTensorType> types = getInputTypes(module);
  if (batch.input >= std::ssize(types))
    return emitError(module.getLoc())
           << "the batch is in input " << batch.input
           << ", but the program has " << types.size()
           << " inputs; choose another with --batch";
  if (batch.dim >= types[batch.input].getRank())
    return emitError(module.getLoc())
           << "the batch is dimension " << batch.dim << " of input "
           << batch.input << ", but that input is a " << types[batch.input]
           << "; choose another with --batch";
  return batch;
}
