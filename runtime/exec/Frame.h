// One micro-batch in flight, and the services that its code calls.

#ifndef BATON_RUNTIME_EXEC_FRAME_H
#define BATON_RUNTIME_EXEC_FRAME_H

#include "exec/Offloader.h"
#include "exec/Residence.h"

#include <deque>
#include <exception>
#include <functional>
#include <unordered_map>

namespace baton {

/// Owns a micro-batch's transfers and their buffers, from its prefetched
/// receives until it has drained.
class Frame : private BatonCall {
public:
  /// Returns where to write the result with this index and these sizes.
  using ResultPlacer = std::function<std::byte *(size_t, const int64_t *)>;

  /// `member` is its place in every chain that it is part of.
  Frame(RankServices &rank, size_t member);

  void start(int64_t index, int64_t firstRow, int64_t rowCount,
             const int64_t *const *wholeSizes);
  /// Sets what the next call takes and gives.
  void bind(const BatonTensor *tensors, ResultPlacer placer);
  void call(BatonFunction function);
  static void call(BatonWave wave, std::span<Frame *const> members);
  /// Memory that lasts until the frame has drained.
  std::byte *acquire(size_t bytes);
  /// Follows the stage's call, after which nothing can be reloaded.
  void forgetKeys();
  /// Waits for every transfer that is left, and frees the buffers. On a GPU it
  /// may be later compute that waits, and not the host.
  void drain();
  /// The host waits for the oldest of those, until `most` are left.
  static void awaitQueued(RankServices &rank, size_t most);

  /// Sends a GPU's later work to this member's stream.
  void selectStream() const;
  /// Only with an accelerator.
  Residence &getResidence() {
    selectStream();
    return residence;
  }
  int64_t getMicrobatch() const { return microbatch; }
  int64_t getFirstRow() const { return rowOffset; }
  int64_t getRows() const { return rows; }

private:
  struct Ticket {
    explicit Ticket(Recycler *recycler)
        : sizes(recycler), offsets(recycler), copies(recycler),
          sources(recycler) {}

    /// Whether its buffers may be used again.
    bool isOver() const {
      return transfer.complete && (redeemed || !transfer.queuedEnd ||
                                   transfer.queuedEnd->isComplete());
    }

    Transfer transfer;
    Trace::Span span{};
    std::pmr::vector<int64_t> sizes;
    BatonTensor tensor{};
    bool redeemed = false;
    /// Only for a collective.
    std::optional<Exchange> exchange;
    std::pmr::vector<size_t> offsets;
    /// Only for an offload or a reload.
    std::pmr::vector<Offloader::SharedCopy> copies;
    std::pmr::vector<void *> sources;
  };

  /// Waits for the GPU's queued work.
  void download(void *to, const void *from, size_t bytes, int64_t site);

  template <auto Service, typename... Args>
  static auto serve(BatonCall *call, Args... arguments);

  void *arena(int64_t bytes);
  void *allocate(int64_t bytes);
  int64_t deallocate(void *data);
  void *result(int64_t index, const int64_t *sizes);
  int64_t launch(BatonKernel kernel, const int64_t *words, int64_t tasks,
                 int64_t work, int64_t site);
  int64_t send(int64_t stage, void *data, int64_t bytes, int64_t site);
  int64_t receive(int64_t stage, int64_t elementBytes, int64_t dims,
                  const int64_t *sizes, int64_t site);
  const BatonTensor *wait(int64_t ticket, int64_t site);
  int64_t release(int64_t ticket);
  int64_t launchThreads(int64_t kernel, const int64_t *words, int64_t count,
                        int64_t threads, int64_t site);
  int64_t multiply(const BatonGemm *gemm, int64_t site);
  int64_t multiplyAndFinish(const BatonProduct *product, int64_t site);
  int64_t attend(const BatonAttention *attention, int64_t site);
  int64_t convolve(const BatonConvolution *convolution, int64_t site);
  const void *read(const void *data, int64_t bytes, int64_t site);
  void *mirror(const void *constant, int64_t bytes);
  int64_t collective(const BatonCollective *collective, int64_t site) {
    return exchangeRows(collective, site, nullptr);
  }
  int64_t exchangeRows(const BatonCollective *collective, int64_t site,
                       const int64_t *counts);
  int64_t yield(int64_t regroup);
  int64_t useWeights(int64_t group, int64_t site);
  int64_t callExternal(int64_t number, const BatonTensor *operands);

  // In FrameKeys.cpp.
  int64_t offload(const BatonOffload *tensors, int64_t count, int64_t site);
  int64_t reload(int64_t key, int64_t isLast, int64_t site);
  void awaitCopies(const Ticket &ticket, const Manifest::Site &site);
  void releaseCopies(Ticket &ticket);

  Ticket &addTicket(Trace::Category category, int64_t stage, void *data,
                    size_t bytes, int64_t site);
  void redeem(Ticket &ticket, const Manifest::Site &site);
  Accelerator &getAccelerator() const;
  /// Starts the compute that a GPU has held back.
  void flush() const;
  /// Begins now.
  Trace::Span makeSpan(Trace::Category category, int64_t site) const;
  void checkStatus(int32_t status) const;

  static const BatonServices kServices;

  RankServices &rank;
  size_t member;
  BufferPool &pool = rank.getPool(member);
  Residence residence{rank, pool};
  uint64_t lastRead = 0;
  int64_t microbatch = 0;
  ResultPlacer placeResult;
  std::pmr::deque<Ticket> tickets{&rank.recycler};
  /// Tickets whose buffers may be freed as soon as they are complete.
  std::pmr::deque<Ticket *> released{&rank.recycler};
  std::pmr::unordered_map<void *, Buffer> buffers{&rank.recycler};
  /// The keys that await a reload.
  std::pmr::unordered_map<int64_t, Offloader::SharedStored> keys{
      &rank.recycler};
  /// Where each key's latest capture went.
  std::pmr::unordered_map<int64_t, Captures::Region *> captured{&rank.recycler};
  /// The last offload to be released, which is left to run.
  Ticket *lingering = nullptr;
  size_t offloadedBytes = 0;
  std::exception_ptr failure;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_FRAME_H
