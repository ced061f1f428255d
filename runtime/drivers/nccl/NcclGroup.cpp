// A stage's collectives through NCCL, on a stream of their own.

#include "common/Error.h"
#include "drivers/cuda/Link.h"
#include "drivers/nccl/Communicator.h"
#include "hal/Polling.h"

#include <numeric>

using namespace baton;
using namespace baton::cuda;
using Kind = ElementType::Kind;

static ncclDataType_t getDataType(ElementType element) {
  if (element.kind == Kind::BFloat)
    return ncclBfloat16;
  if (element.isFloat())
    return element.bytes == 2   ? ncclFloat16
           : element.bytes == 4 ? ncclFloat32
                                : ncclFloat64;
  return element.bytes == 1   ? ncclInt8
         : element.bytes == 4 ? ncclInt32
                              : ncclInt64;
}

static bool ncclHasType(const Exchange &exchange) {
  return exchange.reduction == BATON_REDUCE_NONE ||
         exchange.element.isFloat() || exchange.element.bytes != 2;
}

static std::vector<int> listRanks(int rank, int width) {
  std::vector<int> ranks(width);
  std::iota(ranks.begin(), ranks.end(), rank - rank % width);
  return ranks;
}

namespace {
class NcclGroup final : public GpuGroup {
public:
  NcclGroup(CudaDevice &device, Transport &host, int width);

  /// NCCL wants each rank's block in one piece, on either side.
  size_t getScratchBytes(const Exchange &exchange) const override {
    return exchange.blockBytes * width *
           ((exchange.splitRuns > 1) + (exchange.joinRuns > 1));
  }
  void start(Exchange &exchange) override;
  bool wait(Exchange &exchange, Clock::time_point deadline) override;
  void poll() override { communicator.poll(); }
  void abort() noexcept override { communicator.abort(); }

private:
  void issue(const Exchange &exchange, const std::byte *from, std::byte *to);

  /// NCCL drops a NaN from a maximum or a minimum, and rounds a 16-bit sum at
  /// each rank. A communicator of the caller's has no way through the host.
  bool goesThroughHost(const Exchange &exchange) const {
    bool differs = exchange.reduction == BATON_REDUCE_SUM
                       ? exchange.element.bytes == 2 && width > 2
                       : exchange.reduction != BATON_REDUCE_NONE;
    return !ncclHasType(exchange) ||
           (exchange.element.isFloat() && differs && host.getName() != "nccl");
  }

  CudaDevice &device;
  Transport &host;
  int width;
  std::vector<int> ranks;
  Communicator communicator;
  std::unique_ptr<Group> staged;
};
} // namespace

NcclGroup::NcclGroup(CudaDevice &device, Transport &host, int width)
    : device(device), host(host), width(width),
      ranks(listRanks(host.getRank(), width)),
      communicator(device, host, ranks, "the rest of its stage"),
      staged(makeStagedGroup(device, host, width)) {
  constexpr size_t kBytes = 256;
  communicator.connect(2 * kBytes * width, [&](std::byte *scratch) {
    for (size_t splits : {0, 1})
      for (size_t joins : {0, 1})
        issue({joins ? BATON_REDUCE_NONE : BATON_REDUCE_SUM,
               {},
               kBytes,
               splits,
               joins},
              scratch, scratch + kBytes * width);
  });
}

void NcclGroup::issue(const Exchange &exchange, const std::byte *from,
                      std::byte *to) {
  size_t bytes = exchange.blockBytes;
  ncclRedOp_t op = exchange.reduction == BATON_REDUCE_SUM   ? ncclSum
                   : exchange.reduction == BATON_REDUCE_MAX ? ncclMax
                                                            : ncclMin;
  communicator.issue([&](ncclComm_t comm, CUstream stream) {
    if (exchange.joinRuns == 0)
      return (exchange.splitRuns == 0 ? ncclAllReduce : ncclReduceScatter)(
          from, to, bytes / exchange.element.bytes,
          getDataType(exchange.element), op, comm, stream);
    if (exchange.splitRuns == 0)
      return ncclAllGather(from, to, bytes, ncclInt8, comm, stream);
    for (int peer = 0; peer < width; ++peer)
      for (ncclResult_t result :
           {ncclSend(from + peer * bytes, bytes, ncclInt8, peer, comm, stream),
            ncclRecv(to + peer * bytes, bytes, ncclInt8, peer, comm, stream)})
        if (result != ncclSuccess && result != ncclInProgress)
          return result;
    return ncclSuccess;
  });
}

void NcclGroup::start(Exchange &exchange) {
  if (!ncclHasType(exchange) && host.getName() == "nccl")
    throw Error(Status::RunFailure,
                "NCCL cannot reduce 16-bit integers; widen them, or load the "
                "program with an MPI communicator");
  if (goesThroughHost(exchange))
    return staged->start(exchange);
  const Stream &stream = communicator.getStream();
  stream.waitFor(device.markCompute());
  size_t bytes = exchange.blockBytes;
  std::byte *packed = exchange.scratch;
  std::byte *arrived = packed + (exchange.splitRuns > 1 ? width * bytes : 0);
  std::byte *result = exchange.result->data;
  for (int peer = 0; peer < width && bytes > 0 && exchange.splitRuns > 1;
       ++peer) {
    size_t run = bytes / exchange.splitRuns;
    copyRows(packed + peer * bytes, run, exchange.source + peer * run,
             run * width, run, exchange.splitRuns, stream.get());
  }
  if (bytes > 0)
    issue(exchange, exchange.splitRuns > 1 ? packed : exchange.source,
          exchange.joinRuns > 1 ? arrived : result);
  for (int peer = 0; peer < width && bytes > 0 && exchange.joinRuns > 1;
       ++peer) {
    size_t run = bytes / exchange.joinRuns;
    copyRows(result + peer * run, run * width, arrived + peer * bytes, run, run,
             exchange.joinRuns, stream.get());
  }
  int index = host.getRank() % width;
  communicator.track(*exchange.result, bytes, Channel::Collective,
                     ranks[(index + 1) % width],
                     ranks[(index + width - 1) % width]);
}

bool NcclGroup::wait(Exchange &exchange, Clock::time_point deadline) {
  if (goesThroughHost(exchange))
    return staged->wait(exchange, deadline);
  return pollUntil(deadline, [&] {
    device.poll();
    return exchange.result->complete.load();
  });
}

GpuGroup *batonCreateNcclGroup(CudaDevice &device, Transport &host, int width) {
  return new NcclGroup(device, host, width);
}
