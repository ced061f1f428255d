// The steps of the import that other phases take too.

#ifndef BATON_IMPORT_IMPORT_H
#define BATON_IMPORT_IMPORT_H

#include "baton/Dialect/Utils.h"

namespace mlir::baton {

/// The two halves of `baton-import`. Only the first reads weights' values.
void addWeightExtraction(OpPassManager &pm, StringRef entry, unsigned width,
                         bool admitsForeign);
void addNormalization(OpPassManager &pm);

/// Inlines every call but those to functions that `keep` accepts, and erases
/// the private functions that are left unused. Recursion is an error.
LogicalResult inlineCalls(ModuleOp module,
                          function_ref<bool(func::FuncOp)> keep = nullptr);

/// How to export instead, if `text` has ops of a front end's own dialect.
StringRef getExportAdvice(StringRef text);

} // namespace mlir::baton

#endif // BATON_IMPORT_IMPORT_H
