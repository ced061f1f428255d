// The passes on tensors, from a model to scheduled stages.

#ifndef BATON_TRANSFORMS_PASSES_H
#define BATON_TRANSFORMS_PASSES_H

#include "baton/Distribute/Passes.h"
#include "baton/Import/Passes.h"
#include "baton/Schedule/Passes.h"

namespace mlir::baton {

inline void registerBatonTransformsPasses() {
  registerBatonImportPasses();
  registerBatonDistributePasses();
  registerBatonSchedulePasses();
}

} // namespace mlir::baton

#endif // BATON_TRANSFORMS_PASSES_H
