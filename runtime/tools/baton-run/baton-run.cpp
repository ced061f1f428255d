// Runs a model as a pipeline, on threads or as one of MPI's processes.

#include "Job.h"
#include "core/Collectives.h"
#include "core/Error.h"
#include "core/Plugins.h"

#include <iostream>

using namespace baton;

static void run(std::span<char *> arguments, Transport *mpi) {
  Options options;
  auto parse = [&] { options = Options::parse(arguments); };
  mpi ? Collectives(*mpi).together(parse) : parse();
  if (!options.information.empty())
    std::cout << options.information;
  else if (mpi)
    Job(std::move(options)).runAsRank(*mpi);
  else
    Job(std::move(options)).runOnThreads();
}

static int report(Status status, std::string_view message) {
  // In one piece, so that other processes' lines cannot come between.
  std::cerr << concat("baton-run: error: ", message, '\n');
  return static_cast<int>(status);
}

int main(int argc, char **argv) {
  // Outlives the handlers, since its end may be the end of the process.
  std::unique_ptr<Transport> mpi;
  try {
    if (isLaunchedByMpi())
      mpi = loadMpiTransport(getToolDirectory().parent_path() / "lib");
    run({argv + 1, argv + argc}, mpi.get());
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
