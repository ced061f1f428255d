// The part of cuDNN's graph interface that Baton uses, on the simulated GPUs.

#include "DnnGraphs.h"
#include "Floats.h"
#include "Gpu.h"

#include <algorithm>
#include <utility>

using namespace doubles;
using namespace doubles::dnn;

// NOLINTBEGIN(readability-identifier-naming): cudnn_graph.h names the API.
struct cudnnContext {
  CUstream stream = nullptr;
};

/// The handles are these, so that a descriptor can outlive its handle.
using Handle = std::shared_ptr<Node>;

static Handle &unwrap(cudnnBackendDescriptor_t descriptor) {
  return *static_cast<Handle *>(descriptor);
}

size_t cudnnGetVersion() { return getSetting("CUDNN_VERSION", 91900); }

const char *cudnnGetErrorString(cudnnStatus_t) {
  return "an error of the double";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  auto held = lock();
  block("cudnnCreate");
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                           cudnnBackendDescriptor_t *made) {
  *made = new Handle(std::make_shared<Node>(kind));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t owned) {
  auto held = lock();
  unwrap(owned)->isDestroyed = true;
  delete &unwrap(owned);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type,
                                       int64_t count, const void *values) {
  Node &node = *unwrap(descriptor);
  if (node.isFinal)
    return CUDNN_STATUS_BAD_PARAM;
  const auto *bytes = static_cast<const std::byte *>(values);
  for (int64_t i = 0; i < count; ++i) {
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      if (!node.links[name]
               .emplace_back(unwrap(loadAs<void *>(bytes, i)))
               ->isFinal)
        return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    } else if (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
               type == CUDNN_TYPE_HANDLE) {
      node.numbers[name].push_back(loadAs<int64_t>(bytes, i));
    } else if (type == CUDNN_TYPE_FLOAT || type == CUDNN_TYPE_DOUBLE) {
      node.numbers[name].push_back(std::lround(
          load(type == CUDNN_TYPE_FLOAT ? Float::F32 : Float::F64, bytes, i)));
    } else {
      node.numbers[name].push_back(type == CUDNN_TYPE_BOOLEAN
                                       ? loadAs<bool>(bytes, i)
                                       : loadAs<int32_t>(bytes, i));
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

/// As with the real one, the first has tensor cores and wants a workspace.
static void offerEngines(Node &heuristic) {
  const Handle &graph =
      heuristic.links.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)[0];
  auto &offers = heuristic.links[CUDNN_ATTR_ENGINEHEUR_RESULTS];
  for (bool hasTensorCores : {true, false}) {
    if (hasFault("no-engines") || !hasEngine(*graph, hasTensorCores))
      continue;
    auto engine = std::make_shared<Node>(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    engine->numbers[CUDNN_ATTR_ENGINE_NUMERICAL_NOTE].assign(
        hasTensorCores, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    engine->links[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {graph};
    Node &offer = *offers.emplace_back(
        std::make_shared<Node>(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
    offer.links[CUDNN_ATTR_ENGINECFG_ENGINE] = {engine};
    offer.numbers[CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE] = {
        hasTensorCores ? getWorkspaceBytes(*graph) : 0};
    offer.isFinal = engine->isFinal = true;
  }
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  auto held = lock();
  Node &node = *unwrap(descriptor);
  if (node.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
    offerEngines(node);
  if (node.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    block("building a cuDNN plan");
    log("plan with cuDNN");
    node.numbers[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] = {
        node.follow(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
            .get(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE)};
  }
  node.isFinal = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type,
                                       int64_t room, int64_t *count,
                                       void *values) {
  const Node &node = *unwrap(descriptor);
  if (!node.isFinal)
    return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  bool isLink = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  *count = isLink ? std::ssize(node.links.at(name))
                  : std::ssize(node.numbers.at(name));
  for (int64_t i = 0; i < std::min(room, *count); ++i) {
    if (isLink)
      *unwrap(static_cast<void **>(values)[i]) = *node.links.at(name)[i];
    else if (type == CUDNN_TYPE_INT64)
      static_cast<int64_t *>(values)[i] = node.numbers.at(name)[i];
    else
      static_cast<int32_t *>(values)[i] = node.numbers.at(name)[i];
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle,
                                  cudnnBackendDescriptor_t planHandle,
                                  cudnnBackendDescriptor_t packHandle) {
  auto held = lock();
  const Handle &plan = unwrap(planHandle);
  const Node &pack = *unwrap(packHandle);
  const Node &engine = plan->follow(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                           .follow(CUDNN_ATTR_ENGINECFG_ENGINE);
  const Node &graph = engine.follow(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  Arguments arguments = bind(graph, pack);
  CUdeviceptr workspace = pack.get(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  size_t workspaceBytes = plan->get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  static auto *owners = new std::map<CUdeviceptr, CUstream>;
  if (workspaceBytes > 0 &&
      owners->try_emplace(workspace, handle->stream).first->second !=
          handle->stream)
    breach("two streams share a cuDNN workspace");
  if (!std::exchange(plan->hasRun, true)) {
    if (handle->stream->captured)
      breach("a cuDNN plan's code is loaded during a capture");
    block("loading a cuDNN plan's code");
  }
  bool hasTensorCores =
      !engine.numbers.at(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE).empty();
  enqueue(handle->stream, [=, &graph] {
    if (plan->isDestroyed)
      breach("a cuDNN plan runs after it was destroyed");
    if (workspaceBytes > 0)
      resolve(workspace, workspaceBytes);
    log("run with cuDNN");
    compute(graph, arguments, hasTensorCores);
  });
  return CUDNN_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
