// Lets the ranks of a caller's communicator agree, and connect their own links.

#include "common/Error.h"
#include "drivers/nccl/Borrowed.h"
#include "hal/Plugins.h"
#include "hal/Polling.h"

#include <cstring>

using namespace baton;
using namespace baton::cuda;

constexpr size_t kPieceBytes = 4096;

namespace {
/// A control message is waited for at once, so the wait does all the work.
class NcclControl final : public Transport {
public:
  NcclControl(void *communicator, Clock::duration timeout)
      : nccl(communicator, timeout) {
    check(cuMemAlloc(&staging, kPieceBytes), "allocate memory");
    check(cuMemHostAlloc(&pinned, kPieceBytes, 0), "pin host memory");
  }
  NcclControl(const NcclControl &) = delete;
  NcclControl &operator=(const NcclControl &) = delete;
  ~NcclControl() override {
    // Freeing would wait for a transfer that may never end.
    if (aborted)
      return;
    cuMemFree(staging);
    cuMemFreeHost(pinned);
  }

  std::string_view getName() const override { return "nccl"; }
  int getRank() const override { return nccl.rank; }
  int getSize() const override { return nccl.size; }
  /// Its transfers would reach the GPU in no fixed order with those of a run.
  bool admitsOtherThreads() const override { return false; }

  void send(Transfer &transfer) override { post(transfer, /*isSend=*/true); }
  void receive(Transfer &transfer) override {
    post(transfer, /*isSend=*/false);
  }
  void poll() override {}
  void abort() noexcept override { aborted = true; }

  bool wait(Transfer &transfer, Clock::time_point deadline) override {
    for (size_t done = 0; !transfer.complete && done < transfer.bytes;
         done += kPieceBytes)
      if (!movePiece(transfer.peer, transfer.data + done,
                     std::min(kPieceBytes, transfer.bytes - done), deadline))
        return false;
    return transfer.complete = true;
  }

private:
  /// The links' other messages only compare sizes, which goes unchecked here.
  void post(Transfer &transfer, bool isSend) {
    sends = isSend;
    transfer.complete = transfer.channel != Channel::Control;
  }

  bool movePiece(int peer, std::byte *data, size_t bytes,
                 Clock::time_point deadline) {
    CUstream stream = nccl.stream.get();
    if (sends) {
      std::memcpy(pinned, data, bytes);
      check(cuMemcpyHtoDAsync(staging, pinned, bytes, stream), "copy memory");
    }
    nccl.post(sends, peer, std::bit_cast<void *>(staging), bytes);
    if (!sends)
      check(cuMemcpyDtoHAsync(pinned, staging, bytes, stream), "copy memory");
    CUresult state = CUDA_ERROR_NOT_READY;
    if (!pollUntil(deadline, [&] {
          isReady(nccl.communicator);
          state = cuStreamQuery(stream);
          return state != CUDA_ERROR_NOT_READY;
        }))
      return false;
    check(state, "finish a transfer");
    if (!sends)
      std::memcpy(data, pinned, bytes);
    return true;
  }

  Borrowed nccl;
  CUdeviceptr staging = 0;
  void *pinned = nullptr;
  bool sends = false;
  bool aborted = false;
};
} // namespace

Transport *batonAdoptNcclCommunicator(void *communicator,
                                      Clock::duration timeout) {
  return new NcclControl(communicator, timeout);
}
