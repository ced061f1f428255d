// Loads a GPU's code for the GEMMs that a rehearsal cannot reach.

#ifndef BATON_RUNTIME_EXEC_GEMMWARMUP_H
#define BATON_RUNTIME_EXEC_GEMMWARMUP_H

#include "exec/RankServices.h"

namespace baton {

/// Runs each of the manifest's GEMMs on scratch memory, and for each form one
/// so badly aligned that its code can serve any other.
void warmUpGemms(RankServices &rank);

} // namespace baton

#endif // BATON_RUNTIME_EXEC_GEMMWARMUP_H
