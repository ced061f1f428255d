// A loaded artefact, as Python runs it.

#ifndef BATON_PYTHON_PROGRAM_H
#define BATON_PYTHON_PROGRAM_H

#include "Job.h"
#include "common/Profile.h"
#include "common/Timeline.h"
#include "generate/Generator.h"

#include <unistd.h>

namespace baton::python {

/// A session, and what it borrows. It ends without the GIL.
struct Ranks : std::enable_shared_from_this<Ranks> {
  Ranks() = default;
  Ranks(const Ranks &) = delete;
  Ranks &operator=(const Ranks &) = delete;
  ~Ranks() { close(); }

  void close();
  /// Waits for its steps, which write to a program's traces.
  void endGenerator();
  /// Throws if it has been closed, or its threads are another process's.
  Session &get() const;

  std::unique_ptr<Session> session;
  /// It ends before the session.
  std::unique_ptr<Generator> generator;
  /// Null if the ranks are threads.
  Job *job = nullptr;
  pid_t process = getpid();
};

/// One thread at a time calls it, without the GIL.
class Program {
public:
  Program(std::shared_ptr<Ranks> ranks, const std::string &artefact,
          const std::string &name, int64_t batch);

  Program(const Program &) = delete;
  Program &operator=(const Program &) = delete;
  ~Program() { ranks->endGenerator(); }

  const Manifest &getManifest() const { return manifest; }
  /// The type of an input before it is sharded.
  TensorType getInputType(size_t input) const;
  /// The GPU on which an input or an output may lie, if there is one.
  std::optional<int> findGpu(Manifest::Port::Source source, size_t index) const;

  /// That of this process's first rank, to which a run's stream belongs.
  std::optional<int> getFirstGpu() const;

  /// Runs on `inputs`. Each output goes to its target, if it has one. The
  /// caller does `meanwhile` while the ranks work.
  void run(std::optional<void *> stream, bool isTraced,
           const std::function<void()> &meanwhile);
  /// After a run that has succeeded everywhere: the outputs that had no target.
  std::vector<std::optional<Tensor>> takeOutputs();
  /// After a failure elsewhere, in place of that.
  void dropOutputs() { last.reset(); }

  /// That of a decoder's step, which has the ranks to itself.
  Generator &getGenerator();
  /// Starts its counts again, and a trace of its first steps.
  void beginGenerating();

  struct Capture {
    int rank;
    std::string key;
    Tensor tensor;
  };
  /// Those of every rank, from the last run. All processes call it together.
  std::vector<Capture> gatherCaptures() const;

  // These describe the last run, on the ranks of this process.
  std::vector<TimelineSpan> getSpans() const;
  /// On the device, and offloaded.
  std::vector<std::pair<size_t, size_t>> getPeakBytes() const;
  std::string_view getTransportName() const;
  unsigned getThreads() const { return getEntry().ranks[0].getThreads(); }
  int64_t countMicrobatches() const;
  std::optional<double> predict(const Profile &profile) const;

  std::vector<Tensor> inputs;
  std::vector<std::optional<Tensor>> targets;
  bool leavesOutputsOnGpus = false;
  std::optional<int64_t> variant;
  double seconds = 0;

private:
  Entry &getEntry() const {
    ranks->get();
    return *entry;
  }
  Rank &getRank(LocalRank &local) const {
    return *local.getPart(entry->index).rank;
  }
  /// One rank's inputs, without their data.
  std::vector<Tensor> describeShards() const;
  std::vector<Capture> readCaptures() const;
  void waitOrCancel(Run &run, const std::function<void()> &meanwhile);
  Tensor share(const Manifest::Port &port, int firstRank);

  std::shared_ptr<Ranks> ranks;
  Entry *entry;
  Manifest manifest;
  std::vector<Trace> traces;
  Clock::time_point start;
  /// It goes back to the session once no output points into it.
  std::shared_ptr<Run> last;
};

} // namespace baton::python

#endif // BATON_PYTHON_PROGRAM_H
