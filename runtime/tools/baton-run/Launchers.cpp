// Keeps the processes of a launcher from each running the whole job.

#include "Launchers.h"
#include "common/Error.h"

#include <array>
#include <cstdlib>

using namespace baton;

namespace {
struct Launcher {
  const char *name;
  /// The variables that give a process its rank, and their number.
  const char *rank;
  const char *size;
  const char *remedy;
};
} // namespace

// A batch script has SLURM_NTASKS too, but is no step.
constexpr std::array<Launcher, 3> kLaunchers = {{
    {"torchrun", "RANK", "WORLD_SIZE", "use mpirun, or the Python package"},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
     "use srun --mpi=pmix, or mpirun in the allocation"},
    {"another MPI's launcher", "PMI_RANK", "PMI_SIZE",
     "use the mpirun of the MPI that Baton was built with"},
}};

void baton::checkLauncher(int joined) {
  // Open MPI's own launcher is the innermost.
  if (joined > 1 || std::getenv("OMPI_COMM_WORLD_SIZE"))
    return;
  for (const Launcher &launcher : kLaunchers) {
    const char *size = std::getenv(launcher.size);
    if (size && std::getenv(launcher.rank) &&
        std::strtol(size, nullptr, 10) > 1)
      throw Error(Status::WrongUsage, launcher.name, " has started ", size,
                  " processes, which Baton cannot join into one job; ",
                  launcher.remedy, ", or unset ", launcher.size,
                  " if each is to run a job of its own");
  }
}
