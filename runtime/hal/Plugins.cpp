// Loads the devices and transports that need libraries of their own.

#include "hal/Plugins.h"
#include "common/Error.h"

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>

using namespace baton;

/// Global and never closed, because these libraries load plugins of their own.
static void *openLibrary(const std::filesystem::path &path) {
  return dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
}

/// Where pip may have put packages: beside Baton's own, if `plugin` is part of
/// one, and on the path of the user's Python.
static std::vector<std::filesystem::path>
listPackageDirectories(const std::filesystem::path &plugin) {
  std::vector<std::filesystem::path> directories;
  std::filesystem::path package =
      plugin.lexically_normal().parent_path().parent_path();
  if (package.filename() == "baton")
    directories.push_back(package.parent_path());
  std::unique_ptr<FILE, int (*)(FILE *)> python(
      // NOLINTNEXTLINE(bugprone-command-processor): it is a constant.
      popen("python3 -c 'import sys; print(*filter(None, sys.path), "
            "sep=chr(10))' 2>/dev/null",
            "re"),
      pclose);
  for (std::array<char, PATH_MAX> line{};
       python && std::fgets(line.data(), line.size(), python.get());)
    directories.emplace_back(
        std::string_view(line.data(), std::strcspn(line.data(), "\n")));
  return directories;
}

/// Loads the library that the loader's `complaint` starts with, if one of
/// NVIDIA's pip packages has it. PyTorch brings its libraries that way, where
/// the loader does not look.
static bool loadFromPip(std::string_view complaint,
                        const std::filesystem::path &plugin) {
  std::string_view name = complaint.substr(0, complaint.find(':'));
  if (!name.starts_with("libcublasLt.so") && !name.starts_with("libcudnn.so") &&
      !name.starts_with("libnccl.so"))
    return false;
  for (const std::filesystem::path &directory :
       listPackageDirectories(plugin)) {
    std::error_code absent;
    for (const auto &package :
         std::filesystem::directory_iterator(directory / "nvidia", absent))
      if (openLibrary(package.path() / "lib" / name))
        return true;
  }
  return false;
}

/// What to do about the loader's `complaint`, if it is about the driver or
/// cuBLASLt, which every plugin for GPUs needs.
static std::string findRemedy(std::string_view complaint) {
  if (complaint.starts_with("libcuda.so"))
    return "the NVIDIA driver is not installed; install it, give a container "
           "access to the GPUs, or use --device host";
  if (complaint.find("undefined symbol: cu") != std::string_view::npos &&
      complaint.find("undefined symbol: cublas") == std::string_view::npos)
    return "the NVIDIA driver is too old; update it to one for CUDA 12.4 or "
           "later";
  if (complaint.starts_with("libcublasLt.so"))
    return concat("cuBLASLt is not installed; pip install nvidia-cublas",
                  complaint.starts_with("libcublasLt.so.12") ? "-cu12" : "",
                  ", or put its folder in LD_LIBRARY_PATH");
  return "";
}

void *baton::loadPlugin(const std::filesystem::path &path, const char *symbol,
                        std::string_view what, std::string_view remedy) {
  for (std::string cause, previous;; previous = cause) {
    void *library = openLibrary(path);
    if (void *address = library ? dlsym(library, symbol) : nullptr)
      return address;
    cause = dlerror();
    if (cause != previous && loadFromPip(cause, path))
      continue;
    std::string known = findRemedy(cause);
    throw Error(Status::RunFailure, "cannot load ", what, ": ", cause, "; ",
                known.empty() ? remedy : known);
  }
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

ContextSwap baton::loadCudaContextSwap(const std::filesystem::path &directory) {
  return reinterpret_cast<decltype(&batonSwapCudaContext)>(
      loadCuda(directory, "batonSwapCudaContext"));
}
