// Chooses among the engines that cuDNN offers for a graph.

#include "drivers/cudnn/Engines.h"
#include "drivers/cuda/DnnLibrary.h"

#include <algorithm>

using namespace baton;
using namespace baton::cudnn;

/// These lose precision, or give other answers from run to run.
constexpr std::array kBarredNotes = {
    CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
    CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
    CUDNN_NUMERICAL_NOTE_FFT,
    CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13};

static bool isAcceptable(const Descriptor &configuration,
                         bool allowsTensorCores) {
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT>
      notes{};
  size_t count =
      configuration
          .read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
          .at(0)
          .read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                notes.data(), notes.size());
  for (cudnnBackendNumericalNote_t note : std::span(notes).first(count))
    if (std::ranges::count(kBarredNotes, note) > 0 ||
        (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !allowsTensorCores))
      return false;
  size_t workspaceBytes = 0;
  configuration.read(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                     &workspaceBytes);
  return workspaceBytes <= cuda::DnnLibrary::kMaxWorkspaceBytes;
}

static std::vector<Descriptor> askHeuristic(const Descriptor &operations,
                                            cudnnBackendHeurMode_t mode,
                                            const Descriptor *device) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations)
      .setOne(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (device)
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *device);
  int64_t count = 0;
  // A mode may have nothing to say about a kind of graph.
  if (cudnnBackendFinalize(heuristic.get()) != CUDNN_STATUS_SUCCESS ||
      cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                               CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count,
                               nullptr) != CUDNN_STATUS_SUCCESS ||
      count == 0)
    return {};
  return heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

std::vector<Descriptor> cudnn::listEngines(const Descriptor &operations,
                                           bool allowsTensorCores,
                                           const Descriptor *device) {
  std::vector<Descriptor> engines;
  for (auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK})
    if (engines.empty())
      for (const Descriptor &each : askHeuristic(operations, mode, device))
        if (isAcceptable(each, allowsTensorCores))
          engines.push_back(each);
  return engines;
}
