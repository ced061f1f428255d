// What the rest of the C interface may know of a program.

#ifndef BATON_RUNTIME_API_PROGRAM_H
#define BATON_RUNTIME_API_PROGRAM_H

#include "session/Run.h"

namespace baton {

Entry &getEntry(BatonProgram program);

} // namespace baton

#endif // BATON_RUNTIME_API_PROGRAM_H
