// Lowers the ops that move elements by computed indices.

#ifndef BATON_LIB_IMPORT_INDEXEDOPS_H
#define BATON_LIB_IMPORT_INDEXEDOPS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::baton {

/// For `tensor.gather`, `tensor.scatter`, `linalg.pack` and `linalg.unpack`.
void populateIndexedOpPatterns(RewritePatternSet &patterns);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_INDEXEDOPS_H
