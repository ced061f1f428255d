// What an artefact's manifest.json says.

#ifndef BATON_RUNTIME_COMMON_MANIFEST_H
#define BATON_RUNTIME_COMMON_MANIFEST_H

#include "common/Shards.h"

#include <array>
#include <filesystem>
#include <set>

namespace baton {

struct Manifest {
  /// Dimension `dim` is `outer` x the batch x the rest.
  struct BatchAxis {
    size_t dim = 0;
    int64_t outer = 1;
  };

  /// An argument or result of a function; its type is one micro-batch's.
  struct Port {
    enum class Source : uint8_t {
      Input,
      Param,
      Inline,
      Prepared,
      Output,
      State,
      RankIndex
    };
    TensorType type;
    Source source = Source::Output;
    /// Of the input, the prepare function or the output.
    size_t index = 0;
    /// Of the weight.
    std::string name;
    std::optional<BatchAxis> batch;
    ShardDim shard;
    /// For a weight that the compiler has split over the ranks.
    std::optional<WeightPart> part;
    /// For some rows of a weight, or of that: its first row, and how many the
    /// whole has.
    std::optional<std::array<int64_t, 2>> rows;
    /// For a weight that is fetched: its group, and its offset in the window.
    std::optional<std::array<size_t, 2>> streamed;
    /// The name of the global, if runs update it. Its source is then Inline if
    /// it starts as a weight, and else State.
    std::string state;
    /// The bytes of each element at the start; empty if they may be any.
    std::vector<uint8_t> fill;
  };

  struct Key {
    std::string name;
    TensorType type;
    std::optional<BatchAxis> batch;
    bool isCaptured = true;
  };

  struct Function {
    std::string symbol;
    /// Posts the receives that a stage wants a micro-batch early; may be empty.
    std::string prefetchSymbol;
    std::vector<Port> arguments;
    std::vector<Port> results;
    bool yields = false;
    /// Takes a whole chain's turns; may be empty.
    std::string waveSymbol{};
  };

  struct Site {
    std::string location;
    std::string text;
  };

  struct ExternalCall {
    std::string function;
    size_t site = 0;
    /// The inputs, and then the outputs.
    std::vector<TensorType> operands;
    size_t inputs = 0;
  };

  struct Library {
    size_t bytes = 0;
    std::string fingerprint;
  };

  /// What a generator must know of a program that is its step.
  struct Decoder {
    int64_t vocabulary = 0;
    int64_t maxLength = 0;
    int64_t maxSequences = 0;
    int64_t stepTokens = 0;
    /// Whether a step may hold several sequences.
    bool isBatched = true;
    /// For each pool of pages; a window of 0 is none.
    std::vector<int64_t> windows, pages;
    std::vector<int64_t> endTokens;
  };

  /// From one rank to another.
  using Edge = std::array<int, 2>;
  /// A BatonGemm's type, batch, rows, columns and depth, which may be `?`,
  /// and then its BatonProduct's flags.
  using GemmShape = std::array<int64_t, 6>;

  /// Reads the file, and checks that every index in it is in range.
  static Manifest read(const std::filesystem::path &path);

  int countRanks() const { return static_cast<int>(stages.size()) * width; }
  /// Each use of a weight from `source`.
  std::vector<const Port *> listWeights(Port::Source source) const;
  /// What all ranks must have in common.
  std::string describePlan() const;

  /// One rank's.
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  std::vector<ShardDim> inputShards;
  /// The inputs and the weights whose integers the program takes as signed.
  std::set<size_t> signedInputs;
  std::set<std::string> signedParams;
  /// The outputs whose last dimension holds the parts of a complex number.
  std::set<size_t> complexOutputs;
  int width = 1;
  bool hasCollectives = false;
  bool hasState = false;
  std::optional<Decoder> decoder;
  int64_t chain = 1;
  int64_t prefetch = 1;
  bool overlaps = true;
  bool hasMemberStreams = false;
  /// Rows of (input, dim, input, dim).
  std::vector<std::array<size_t, 4>> equalSizes;
  int64_t microbatches = 1;
  size_t batchInput = 0;
  size_t batchDim = 0;
  /// The batch sizes that have code of their own.
  std::set<int64_t> variants;
  std::vector<Function> stages;
  std::vector<Function> prepare;
  /// Equal for two of those only if they compute the same; may be empty.
  std::vector<std::string> prepareFingerprints;
  std::vector<Site> sites;
  std::vector<Key> keys;
  std::vector<ExternalCall> externalCalls;
  std::vector<Library> libraries;
  /// The JSON of a Workload; may be empty.
  std::string workload;
  std::optional<size_t> memoryBudget;
  std::string architecture;
  std::string cpu;
  std::vector<std::string> features;
  size_t codeBytes = 0;
  std::string sourceFingerprint;
  /// Of the scheduled program, which is the same for every CPU.
  std::string scheduleFingerprint;

  std::string device;
  /// The rest is set only if that is "cuda".
  std::string cudaArch;
  bool tf32 = false;
  size_t ptxBytes = 0;
  std::vector<std::string> kernels;
  std::vector<GemmShape> gemms;
  /// Those that carry messages, in order.
  std::set<Edge> edges;
};

} // namespace baton

#endif // BATON_RUNTIME_COMMON_MANIFEST_H
