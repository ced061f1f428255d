// Judges and computes the graphs that the double of cuDNN is given.

#ifndef BATON_RUNTIME_TEST_CUDA_DOUBLES_DNNGRAPHS_H
#define BATON_RUNTIME_TEST_CUDA_DOUBLES_DNNGRAPHS_H

#include <cudnn_graph.h>
#include <map>
#include <memory>
#include <vector>

namespace doubles::dnn {

/// A descriptor of any kind.
struct Node {
  using Name = cudnnBackendAttributeName_t;

  explicit Node(cudnnBackendDescriptorType_t kind) : kind(kind) {}

  int64_t get(Name name, size_t index = 0) const {
    return numbers.at(name).at(index);
  }
  const Node &follow(Name name) const { return *links.at(name).at(0); }

  cudnnBackendDescriptorType_t kind;
  std::map<Name, std::vector<int64_t>> numbers;
  std::map<Name, std::vector<std::shared_ptr<Node>>> links;
  bool isFinal = false;
  bool isDestroyed = false;
  bool hasRun = false;
};

struct Arguments {
  std::map<const Node *, uint64_t> addresses;
  /// Those passed by value, which cuDNN reads before the call returns.
  std::map<const Node *, float> scalars;
};

bool hasEngine(const Node &graph, bool hasTensorCores);
int64_t getWorkspaceBytes(const Node &graph);
/// Ends the process for what the real one would take and get wrong.
Arguments bind(const Node &graph, const Node &pack);
void compute(const Node &graph, const Arguments &arguments,
             bool hasTensorCores);

} // namespace doubles::dnn

#endif // BATON_RUNTIME_TEST_CUDA_DOUBLES_DNNGRAPHS_H
