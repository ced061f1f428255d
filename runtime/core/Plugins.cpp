// Loads the devices and transports that need libraries of their own.

#include "core/Plugins.h"
#include "core/Error.h"

#include <cstdlib>
#include <dlfcn.h>

using namespace baton;

void *baton::loadPlugin(const std::filesystem::path &path, const char *symbol,
                        std::string_view what, std::string_view remedy) {
  // Global and never closed, because these libraries load plugins of their own.
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (void *address = library ? dlsym(library, symbol) : nullptr)
    return address;
  throw Error(Status::RunFailure, "cannot load ", what, ": ", dlerror(), "; ",
              remedy);
}

bool baton::isLaunchedByMpi() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMIX_RANK") ||
         std::getenv("PMI_SIZE");
}

std::unique_ptr<Transport>
baton::loadMpiTransport(const std::filesystem::path &directory) {
  return std::unique_ptr<Transport>(
      reinterpret_cast<decltype(&batonCreateMpiTransport)>(loadPlugin(
          directory / "libbaton-mpi.so", "batonCreateMpiTransport",
          "the MPI transport", "install Open MPI and build Baton again"))());
}

static void *loadCuda(const std::filesystem::path &directory,
                      const char *symbol) {
  std::filesystem::path path = directory / "libbaton-cuda.so";
  if (!std::filesystem::exists(path))
    throw Error(Status::RunFailure,
                "this runtime was built without CUDA, so it can use no GPU; "
                "install the CUDA toolkit and driver and build it again, or "
                "use --device host");
  return loadPlugin(
      path, symbol, "CUDA",
      "--device cuda needs an NVIDIA GPU, its driver and cuBLAS; without "
      "them use --device host");
}

std::unique_ptr<Accelerator>
baton::loadCudaDevice(const AcceleratorSetup &setup) {
  return std::unique_ptr<Accelerator>(
      reinterpret_cast<decltype(&batonCreateCudaDevice)>(
          loadCuda(setup.pluginDirectory, "batonCreateCudaDevice"))(setup));
}

std::shared_ptr<void>
baton::saveCudaContext(const std::filesystem::path &directory) {
  auto swap = reinterpret_cast<decltype(&batonSwapCudaContext)>(
      loadCuda(directory, "batonSwapCudaContext"));
  void *context = swap(nullptr);
  swap(context);
  return {context, swap};
}
