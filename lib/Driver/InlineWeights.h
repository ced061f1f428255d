// Saves the weights that were in a program's text.

#ifndef BATON_LIB_DRIVER_INLINEWEIGHTS_H
#define BATON_LIB_DRIVER_INLINEWEIGHTS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

using InlineWeights = SmallVector<std::pair<StringAttr, ElementsAttr>>;

/// Takes the values out of an imported module's globals.
InlineWeights takeInlineWeights(ModuleOp module);

void writeSafetensors(const InlineWeights &weights, raw_ostream &stream);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_INLINEWEIGHTS_H
