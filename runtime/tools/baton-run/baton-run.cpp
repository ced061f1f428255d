// Runs a model as a pipeline, on threads or as one of MPI's processes.

#include "Job.h"
#include "Launchers.h"
#include "common/Error.h"
#include "hal/Collectives.h"
#include "hal/Plugins.h"

#include <iostream>

using namespace baton;

static void run(std::span<char *> arguments, Transport *mpi,
                std::optional<Job> &job) {
  Options options;
  auto parse = [&] { options = Options::parse(arguments); };
  mpi ? Collectives(*mpi).together(parse) : parse();
  if (!options.information.empty())
    return print(options.information);
  checkLauncher(mpi ? mpi->getSize() : 1);
  job.emplace(std::move(options)).run(mpi);
}

static int report(Status status, std::string_view message) {
  std::cerr << describeFailure(message);
  return static_cast<int>(status);
}

/// A wrong command line is reported once the ranks can agree on who does it.
static Clock::duration findTimeout(std::span<char *> arguments) {
  try {
    return Options::parse(arguments).timeout;
  } catch (const Error &) {
    return Options().timeout;
  }
}

/// For MPI's own start and end, which wait for every rank with no limit.
static std::unique_ptr<Watchdog> watchMpi(Clock::duration timeout,
                                          std::string_view step) {
  return std::make_unique<Watchdog>(
      timeout + kGrace,
      describeFailure(concat("MPI could not ", step,
                             " within the timeout; another rank is frozen, or "
                             "the link to it is cut")));
}

static int runAndReport(std::span<char *> arguments, Clock::duration timeout,
                        std::unique_ptr<Transport> &mpi) {
  // It outlives the handlers, since its end may be the end of the process.
  std::optional<Job> job;
  try {
    if (isLaunchedByMpi()) {
      std::unique_ptr<Watchdog> watchdog = watchMpi(timeout, "start");
      mpi = loadMpiTransport(getPluginDirectory());
      mpi->watchPeers(timeout);
    }
    run(arguments, mpi.get(), job);
    return 0;
  } catch (const PeerFailed &error) {
    return static_cast<int>(error.getStatus());
  } catch (const Error &error) {
    return report(error.getStatus(), error.what());
  } catch (const std::exception &error) {
    if (mpi)
      mpi->abort();
    bool noMemory = dynamic_cast<const std::bad_alloc *>(&error) != nullptr;
    return report(Status::RunFailure,
                  noMemory ? "out of memory" : error.what());
  }
}

int main(int argc, char **argv) {
  const char *rank = std::getenv("OMPI_COMM_WORLD_RANK");
  // Once a terminated rank ends, Open MPI kills the rest, cleaned up or not.
  handleInterrupts(!rank || rank == std::string_view("0") ? "baton-run" : "",
                   std::chrono::milliseconds(rank ? 500 : 0));
  std::span arguments(argv + 1, argv + argc);
  Clock::duration timeout = findTimeout(arguments);
  std::unique_ptr<Transport> mpi;
  int status = runAndReport(arguments, timeout, mpi);
  if (status != 0)
    keepFailure(status);
  if (mpi) {
    std::unique_ptr<Watchdog> watchdog =
        status == static_cast<int>(Status::RunFailure)
            ? std::make_unique<Watchdog>(kGrace, "")
            : watchMpi(timeout, "end");
    mpi.reset();
  }
  // A GPU driver's exit handlers would wait for work that may never end.
  if (status == static_cast<int>(Status::RunFailure))
    std::_Exit(status);
  return status;
}
