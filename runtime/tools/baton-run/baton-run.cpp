// Runs a model as a pipeline, on threads or as one of MPI's processes.

#include "Job.h"
#include "core/Collectives.h"
#include "core/Error.h"
#include "core/Plugins.h"

#include <iostream>

using namespace baton;

static void run(std::span<char *> arguments, Transport *mpi,
                std::optional<Job> &job) {
  Options options;
  auto parse = [&] { options = Options::parse(arguments); };
  mpi ? Collectives(*mpi).together(parse) : parse();
  if (!options.information.empty())
    std::cout << options.information;
  else if (mpi)
    job.emplace(std::move(options)).runAsRank(*mpi);
  else
    job.emplace(std::move(options)).runOnThreads();
}

static int report(Status status, std::string_view message) {
  // In one piece, so that other processes' lines cannot come between.
  std::cerr << concat("baton-run: error: ", message, '\n');
  return static_cast<int>(status);
}

static int runAndReport(std::span<char *> arguments) {
  // Both outlive the handlers, since their end may be the end of the process.
  std::unique_ptr<Transport> mpi;
  std::optional<Job> job;
  try {
    if (isLaunchedByMpi())
      mpi = loadMpiTransport(getPluginDirectory());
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
  int status = runAndReport({argv + 1, argv + argc});
  // A GPU driver's exit handlers would wait for work that may never end.
  if (status == static_cast<int>(Status::RunFailure))
    std::_Exit(status);
  return status;
}
