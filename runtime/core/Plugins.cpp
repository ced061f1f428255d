// Loads the transports that need libraries of their own.

#include "core/Plugins.h"
#include "core/Error.h"

#include <cstdlib>
#include <dlfcn.h>

using namespace baton;

bool baton::isLaunchedByMpi() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMIX_RANK") ||
         std::getenv("PMI_SIZE");
}

std::unique_ptr<Transport>
baton::loadMpiTransport(const std::filesystem::path &directory) {
  // Global and never closed, because Open MPI loads plugins of its own.
  void *library =
      dlopen((directory / "libbaton-mpi.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
  void *create = library ? dlsym(library, "batonCreateMpiTransport") : nullptr;
  if (!create)
    throw Error(Status::RunFailure,
                "cannot load the MPI transport: ", dlerror(),
                "; install Open MPI and build Baton again");
  return std::unique_ptr<Transport>(
      reinterpret_cast<decltype(&batonCreateMpiTransport)>(create)());
}
