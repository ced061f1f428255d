// The ring of the C interface.

#include "baton/runtime/chain.h"
#include "api/Boundary.h"
#include "exec/Ring.h"
#include "hal/MemberStreams.h"

#include <cstring>
#include <memory>
#include <utility>

using namespace baton;

constexpr size_t kMaxMembers = 4096;

/// The innermost ring that this thread is running.
static thread_local BatonRingData *running = nullptr;
static thread_local void *threadStream = nullptr;

struct BatonRingData {
  explicit BatonRingData(const BatonRingOptions &given)
      : options(given), schedule(given.schedule ? given.schedule : "default"),
        ring(given.stackBytes ? given.stackBytes : Ring::kStackBytes) {}

  void *getStream() const {
    return options.getStream ? options.getStream(options.user) : threadStream;
  }
  void setStream(void *stream) const {
    if (options.setStream)
      options.setStream(options.user, stream);
    else
      threadStream = stream;
  }
  void run(BatonMemberFunction function, size_t count);

  BatonRingOptions options;
  std::string schedule;
  Ring ring;
  std::unique_ptr<MemberStreams> ownStreams;
  /// Empty if the members share the caller's.
  std::vector<void *> streams;

  bool isRunning = false;
  void *const *contexts = nullptr;
  size_t member = 0;
};

void BatonRingData::run(BatonMemberFunction function, size_t count) {
  void *callers = getStream();
  for (size_t i = 0; i < count && ownStreams; ++i)
    ownStreams->order(callers, streams[i]);
  BatonRingData *outer = std::exchange(running, this);
  isRunning = true;
  std::exception_ptr failure;
  try {
    ring.run(count, [&](size_t index) {
      member = index;
      setStream(streams.empty() ? callers : streams[index]);
      std::unique_ptr<BatonErrorData, void (*)(BatonError)> error(
          function(index, contexts ? contexts[index] : nullptr),
          batonErrorDestroy);
      if (error)
        throw Error(Status::RunFailure, "member ", index, ": ",
                    batonErrorGetMessage(error.get()));
    });
  } catch (...) {
    failure = std::current_exception();
  }
  isRunning = false;
  running = outer;
  setStream(callers);
  for (size_t i = 0; i < count && ownStreams; ++i)
    ownStreams->order(streams[i], callers);
  if (failure)
    std::rethrow_exception(failure);
}

#undef batonRingCreate
BatonError batonRingCreate(const BatonRingOptions *options, BatonRing *ring) {
  return batonRingCreateSized(BATON_SIZE_UP_TO(BatonRingOptions, stackBytes),
                              options, ring);
}

BatonError batonRingCreateSized(size_t optionsBytes,
                                const BatonRingOptions *options,
                                BatonRing *ring) {
  return guard([&] {
    require(options && ring,
            "batonRingCreate needs options, and a place for the ring");
    BatonRingOptions known = readOptions(options, optionsBytes);
    options = &known;
    require(options->members >= 1 && options->members <= kMaxMembers,
            "a ring has from 1 to 4096 members");
    require(!options->getStream == !options->setStream,
            "give a ring both getStream and setStream, or neither");
    auto made = std::make_unique<BatonRingData>(*options);
    if (options->streamKind == BATON_STREAMS_GIVEN) {
      require(options->streams,
              "BATON_STREAMS_GIVEN needs a stream for each member");
      made->streams.assign(options->streams,
                           options->streams + options->members);
    } else if (options->streamKind == BATON_STREAMS_CUDA) {
      made->ownStreams.reset(
          reinterpret_cast<decltype(&batonCreateCudaStreams)>(
              loadEntry("cuda", "batonCreateCudaStreams"))(options->members));
      for (size_t i = 0; i < options->members; ++i)
        made->streams.push_back(made->ownStreams->get(i));
    }
    *ring = made.release();
  });
}

void batonRingDestroy(BatonRing ring) { delete ring; }

BatonError batonRingRun(BatonRing ring, BatonMemberFunction function,
                        void *const *contexts, size_t count) {
  return guard([&] {
    require(ring && function, "batonRingRun needs a ring and a function");
    require(count <= ring->options.members,
            "the ring was made for fewer members");
    require(!ring->isRunning,
            "this ring is already running; make another to nest in it");
    ring->contexts = contexts;
    ring->run(function, count);
  });
}

void batonYield(const char *schedule) {
  BatonRingData *ring = running;
  if (!ring ||
      std::strcmp(ring->schedule.c_str(), schedule ? schedule : "default") != 0)
    return;
  size_t member = ring->member;
  void *stream = ring->getStream();
  ring->ring.yield();
  ring->member = member;
  ring->setStream(stream);
}

ptrdiff_t batonGetMember() {
  return running ? static_cast<ptrdiff_t>(running->member) : -1;
}

void *batonGetMemberContext() {
  return running && running->contexts ? running->contexts[running->member]
                                      : nullptr;
}

void *batonGetStream() { return running ? running->getStream() : threadStream; }

void batonSetStream(void *stream) {
  if (running)
    running->setStream(stream);
  else
    threadStream = stream;
}
