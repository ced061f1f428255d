// Describes a module's functions and checks to the runtime.

#ifndef BATON_LIB_CONVERSION_MANIFEST_H
#define BATON_LIB_CONVERSION_MANIFEST_H

#include "baton/Dialect/Program.h"
#include "llvm/Support/JSON.h"

#include <set>

namespace mlir::baton {

class Manifest {
public:
  /// Gives the stages and prepare functions their exported names, and records
  /// their signatures. The module must be bufferized.
  static FailureOr<Manifest> describe(ModuleOp module);

  /// The name of the function that posts a stage's prefetched receives.
  static std::string getPrefetchName(func::FuncOp stage);

  /// Likewise for the function that interleaves a whole wave.
  static std::string getWaveName(StringRef stage);

  /// Records a place in the source that the runtime may name, and returns its
  /// number.
  int64_t addSite(Location loc, StringRef text);

  void addEdge(int64_t from, int64_t to) { edges.insert({from, to}); }
  void addCollective(bool isCounted) {
    root["collectives"] = true;
    hasCounts |= isCounted;
  }
  /// Returns the number of a key of the function that `user` is in. `axis` is
  /// where it has the batch, if that is known here.
  int64_t addKey(Operation *user, StringAttr name, Type type, Attribute axis);
  /// Returns the call's number.
  int64_t addExternalCall(ExternalOp call);
  /// Returns the number by which the host's code launches this CUDA kernel.
  int64_t addCudaKernel(StringRef name);
  /// A BatonProduct's type, its sizes with -1 for each `?`, and its flags.
  using Gemm = std::array<int64_t, 6>;
  void addGemm(const Gemm &gemm) {
    gemms.insert(gemm);
    addLibraryCall();
  }
  void addLibraryCall() { callsLibraries = true; }

  void attachTo(ModuleOp module) &&;

private:
  llvm::json::Object root;
  llvm::json::Array sites;
  SmallVector<Attribute> locations;
  std::set<std::array<int64_t, 2>> edges;
  std::set<Gemm> gemms;
  bool callsLibraries = false;
  bool hasCounts = false;
  llvm::json::Array keys;
  DenseMap<std::pair<Attribute, Attribute>, int64_t> keyNumbers;
  llvm::json::Array externalCalls;
  llvm::json::Array cudaKernels;
  llvm::StringMap<int64_t> cudaKernelNumbers;
};

} // namespace mlir::baton

#endif // BATON_LIB_CONVERSION_MANIFEST_H
