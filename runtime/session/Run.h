// One run of an entry: its tensors, and what each rank does with them.

#ifndef BATON_RUNTIME_SESSION_RUN_H
#define BATON_RUNTIME_SESSION_RUN_H

#include "session/LocalRank.h"
#include "session/RunQueue.h"

namespace baton {

class Session;
struct Entry;

/// What a caller asks for. The tensors' memory, the traces and `consume` must
/// last until the run is done.
struct Request {
  /// Whole if the ranks are threads, and else this rank's shards.
  std::span<const Tensor> inputs;
  /// Empty, or for each output where it goes, if the caller says.
  std::span<const std::optional<Tensor>> targets{};
  /// On a GPU, the stream whose work comes first. CU_STREAM_LEGACY stands for
  /// that of each rank's GPU.
  std::optional<void *> stream{};
  /// Empty, or one for each rank of this process.
  std::span<Trace> traces{};
  /// If set, each rank calls it with its index when it has ended, and it takes
  /// that rank's outputs. The run then has none.
  const std::function<void(size_t, Rank &)> *consume = nullptr;
  /// Whether the outputs without a target stay on their GPUs, unless sharded.
  bool leavesOutputsOnGpus = false;
  /// Only readies the GPUs for such a run.
  bool isRehearsal = false;
};

/// Used again for later runs, which find their memory there.
class Run final : public RunQueue::Task {
public:
  /// Unless it `keepsOutputs`, they last only until the entry's next run.
  Run(Entry &entry, bool keepsOutputs);

  Entry &getEntry() const { return entry; }
  /// Null if no rank of this process makes it. The run has succeeded.
  const Tensor *getOutput(size_t output) const { return outputs[output]; }
  /// When the last rank of this process ended it. The run has succeeded.
  Clock::time_point getEnd() const { return end; }
  /// Whether either run writes memory that the other uses.
  bool conflictsWith(const Request &other) const;

  /// For a caller that hands runs out, to keep their session alive.
  std::shared_ptr<Session> owner;

private:
  friend Session;

  /// A tensor whose memory is kept for the next run.
  struct Copy {
    std::byte *resize(const TensorType &type);
    Tensor tensor;
    std::vector<uint64_t> words;
  };
  /// What one rank of this process works on.
  struct Share {
    std::vector<Tensor> inputs;
    std::vector<Copy> shards;
    std::vector<Result> ownResults;
    std::span<Result> results;
  };

  void take(const Request &request);
  bool hasOwnResults() const { return keepsOutputs && !request.consume; }
  /// Of all that decides what a GPU allocates and launches.
  uint64_t hashTensors() const;
  /// The layout that has been rehearsed for these, or 0.
  uint64_t findLayout(uint64_t tensors) const;
  void addLayout(uint64_t tensors);
  void execute(size_t rank) override;
  void conclude() override;
  void joinOutputs();
  void shardInputs(Share &share, int rank);
  const Tensor &join(size_t firstRank, size_t result);

  Entry &entry;
  bool keepsOutputs;
  /// Its spans point to the copies below.
  Request request;
  std::vector<Tensor> inputs;
  std::vector<std::optional<Tensor>> targets;
  Fence callersWork;
  Clock::time_point end;
  /// Equal in two runs if a GPU need not rehearse between them.
  uint64_t layout = 0;
  /// The tensors that its own results have been given room for.
  std::set<uint64_t> sizedFor;
  /// That of the connection between the processes which it was agreed on over.
  uint64_t connection = 0;
  bool isAgreed = false;
  bool isJudged = true;
  std::exception_ptr verdict;
  std::vector<Share> shares;
  std::vector<Copy> joined;
  std::vector<const Tensor *> outputs;
};

/// A program that a session has loaded.
struct Entry {
  const Manifest &getManifest() const { return artefact->getManifest(); }
  /// Whether this process splits and joins the tensors that are sharded.
  bool holdsWholeTensors() const {
    return getManifest().width > 1 && ranks.size() > 1;
  }
  /// Throws if a run cannot take these tensors, as they are and where they lie.
  void check(const Request &request) const;

  Session &session;
  std::deque<LocalRank> &ranks;
  size_t index;
  std::unique_ptr<Artefact> artefact;
  /// What messages call it.
  std::string name;
  /// For the hash of a run's tensors, the number of their layout, which counts
  /// from 1 and is the same in all processes.
  std::map<uint64_t, uint64_t> layouts{};
  uint64_t lastLayout = 0;
  /// The first is for the runs that block.
  std::deque<Run> runs{};
  std::vector<Run *> idleRuns{};
  /// Set by a caller that will start no more runs. A later load frees it.
  bool isClosed = false;
};

} // namespace baton

#endif // BATON_RUNTIME_SESSION_RUN_H
