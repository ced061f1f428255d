// Takes the signs out of the integer types, and records what files must know.

#ifndef BATON_LIB_IMPORT_SIGNEDNESS_H
#define BATON_LIB_IMPORT_SIGNEDNESS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

/// TOSA's lowering has put signedness into the ops; the signature keeps it for
/// the files. This also sets `baton.signed`.
void dropSignedness(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_SIGNEDNESS_H
