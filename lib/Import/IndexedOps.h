// Lowers the ops that move elements by indices from the data.

#ifndef BATON_LIB_IMPORT_INDEXEDOPS_H
#define BATON_LIB_IMPORT_INDEXEDOPS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::baton {

/// For `tensor.gather` and `tensor.scatter`.
void populateIndexedOpPatterns(RewritePatternSet &patterns);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_INDEXEDOPS_H
