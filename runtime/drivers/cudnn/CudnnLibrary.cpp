// The plugin that plans and runs graphs with cuDNN.

#include "common/Error.h"
#include "drivers/cuda/DnnLibrary.h"
#include "drivers/cudnn/Engines.h"
#include "drivers/cudnn/Graphs.h"

#include <numeric>

using namespace baton;
using namespace baton::cuda;
using namespace baton::cudnn;

/// Before this one, attention has known faults, and mishandles a bias of -inf.
constexpr size_t kOldestVersion = 91500;

namespace {
class Plan final : public DnnPlan {
public:
  /// This is where cuDNN compiles attention's kernel.
  Plan(cudnnHandle_t handle, Graph graph, const Descriptor &engine)
      : handle(handle), graph(std::move(graph)) {
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine)
        .finalize()
        .read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
              &workspaceBytes);
  }

  size_t getWorkspaceBytes() const override { return workspaceBytes; }
  void run(const DnnOperands &operands, void *workspace) const override;

private:
  cudnnHandle_t handle;
  Graph graph;
  Descriptor plan{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  size_t workspaceBytes = 0;
};

class Library final : public DnnLibrary {
public:
  Library(CUstream stream, bool tf32) : tf32(tf32) {
    cudnnHandle_t made = nullptr;
    check(cudnnCreate(&made), "start");
    handle.reset(made, cudnnDestroy);
    check(cudnnSetStream(made, stream), "start");
  }

  std::unique_ptr<DnnPlan> plan(const BatonAttention &work) override {
    return planAny(work);
  }
  std::unique_ptr<DnnPlan> plan(const BatonConvolution &work) override {
    return planAny(work);
  }

private:
  std::unique_ptr<DnnPlan> planAny(const auto &work);

  std::shared_ptr<cudnnContext> handle;
  bool tf32;
};
} // namespace

void Plan::run(const DnnOperands &operands, void *workspace) const {
  std::vector<const void *> data(operands.begin(),
                                 operands.begin() + graph.operands);
  for (const float &scalar : graph.scalars)
    data.push_back(&scalar);
  std::vector<int64_t> ids(data.size());
  std::iota(ids.begin(), ids.end(), 1);
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
           static_cast<const void *>(data.data()), data.size())
      .setOne(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
  check(cudnnBackendExecute(handle, plan.get(), arguments.get()), "run");
}

/// cuDNN can refuse at any step, and an engine can fail to compile.
std::unique_ptr<DnnPlan> Library::planAny(const auto &work) {
  try {
    Graph graph = describe(work, handle.get());
    for (const Descriptor &engine :
         listEngines(graph.operations, tf32 || work.type != BATON_GEMM_F32)) {
      try {
        return std::make_unique<Plan>(handle.get(), graph, engine);
      } catch (const Error &) {
        continue;
      }
    }
  } catch (const Error &) {
    return nullptr;
  }
  return nullptr;
}

DnnLibrary *batonOpenCudnn(CUstream stream, bool tf32) {
  if (size_t version = cudnnGetVersion(); version < kOldestVersion)
    throw Error(Status::RunFailure, "cuDNN ", version / 10000, ".",
                version / 100 % 100, " is too old; install 9.15 or later");
  return new Library(stream, tf32);
}
