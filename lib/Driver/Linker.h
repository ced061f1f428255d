// Makes shared libraries with the system's C compiler.

#ifndef BATON_LIB_DRIVER_LINKER_H
#define BATON_LIB_DRIVER_LINKER_H

#include "mlir/IR/Location.h"

namespace mlir::baton {

std::string getLinker();

/// Both give the library's bytes. They may make `folder`, and then remove it.
FailureOr<std::string> linkObjects(ArrayRef<std::string> objects,
                                   StringRef folder, Location loc);
/// `path` is a shared library already, or an object file or an archive.
FailureOr<std::string> linkUserLibrary(StringRef path, StringRef folder,
                                       Location loc);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_LINKER_H
