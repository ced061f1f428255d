// Keeps the processes of a launcher from each running the whole job.

#ifndef BATON_RUNTIME_TOOLS_LAUNCHERS_H
#define BATON_RUNTIME_TOOLS_LAUNCHERS_H

namespace baton {

/// Throws if a launcher has started several processes, of which MPI has
/// `joined` only this one.
void checkLauncher(int joined);

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_LAUNCHERS_H
