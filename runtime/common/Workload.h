// What a compiled program does, in terms that hold on any machine.

#ifndef BATON_RUNTIME_COMMON_WORKLOAD_H
#define BATON_RUNTIME_COMMON_WORKLOAD_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace baton {

/// Amounts that follow the batch are for the whole of it.
struct Workload {
  struct Step {
    enum class Kind : uint8_t {
      Compute,
      Send,
      Recv,
      /// Posted a micro-batch early.
      Prefetch,
      Collective,
      Wait,
      Yield
    };
    Kind kind = Kind::Compute;
    /// Of the transfer that this starts or waits for.
    int64_t transfer = 0;
    /// What a rank sends, or what compute other than GEMMs reads and writes.
    double bytes = 0;
    /// Of the GEMMs with weights.
    double weightFlops = 0;
    /// Of everything else, in the time of such a flop.
    double otherFlops = 0;
    /// These two are the same for each micro-batch, however small.
    double weightBytes = 0;
    double launches = 0;
  };

  struct Stage {
    std::vector<Step> steps;
    bool yields = false;
    /// The weights that each wave fetches.
    double fetchBytes = 0;
    double weightBytes = 0;
    /// The memory that depends on the micro-batches, and the rest.
    double workingBytes = 0;
    double fixedBytes = 0;
  };

  std::string toJson() const;
  /// Nothing if the text is not a workload's. It does not throw.
  static std::optional<Workload> parse(std::string_view json);

  std::vector<Stage> stages;
  int64_t transfers = 0;
  int64_t width = 1;
  /// The size that each `?` of the inputs was taken to have.
  int64_t assumedSize = 1;
  bool onGpu = false;
  /// The operands of one micro-batch's launches, over all stages.
  double movedBytes = 0;
};

/// How the batch goes through the stages.
struct Plan {
  int64_t batch = 1;
  int64_t microbatches = 1;
  int64_t chain = 1;
  int64_t prefetch = 1;
  bool overlaps = true;
  int64_t threads = 1;
  /// The size of the inputs, over the size that was assumed.
  double scale = 1;
};

} // namespace baton

#endif // BATON_RUNTIME_COMMON_WORKLOAD_H
