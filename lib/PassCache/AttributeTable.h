// Lists of attributes as MLIR bytecode, with some left out and numbered.

#ifndef BATON_LIB_PASSCACHE_ATTRIBUTETABLE_H
#define BATON_LIB_PASSCACHE_ATTRIBUTETABLE_H

#include "mlir/IR/BuiltinAttributes.h"

namespace mlir::baton {

/// A *pin* is an attribute that is written as an index into a list which the
/// reader has too. These are pins:
/// - file locations, so that moving a function does not change its key;
/// - distinct attributes and resources, which would lose their identity;
/// - large constants, which need not be stored again after every pass.
bool isPin(Attribute attribute);

/// Gives the index of a pin, or nothing to have it written out.
using PinNumbering = function_ref<std::optional<uint64_t>(Attribute)>;

/// Gives nothing unless reading the bytes with `pins`, as that list is
/// afterwards, gives back exactly `table`.
std::optional<std::string> writeAttributes(ArrayAttr table,
                                           PinNumbering numbering,
                                           const std::vector<Attribute> &pins);

/// Gives null, and no diagnostic, if the bytes cannot be read.
ArrayAttr readAttributes(StringRef bytes, ArrayRef<Attribute> pins,
                         MLIRContext *context);

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_ATTRIBUTETABLE_H
