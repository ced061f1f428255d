// A stage's collectives through NCCL, on a stream of their own.

#include "common/Error.h"
#include "drivers/cuda/Link.h"
#include "drivers/nccl/Communicator.h"
#include "hal/Collectives.h"
#include "hal/Polling.h"

#include <numeric>

using namespace baton;
using namespace baton::cuda;
using Kind = ElementType::Kind;

/// Sizes that a rehearsal could not see are tried between these.
constexpr size_t kLeastTriedBytes = 256;
constexpr size_t kMostTriedBytes = size_t{16} << 20;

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
/// All from which NCCL picks an algorithm.
struct Call {
  enum class Form : uint8_t { AllReduce, ReduceScatter, AllGather, AllToAll };

  static Call describe(const Exchange &exchange);
  ncclResult_t make(const std::byte *from, std::byte *to, int width,
                    ncclComm_t comm, CUstream stream) const;
  auto operator<=>(const Call &) const = default;

  Form form = Form::AllReduce;
  ncclDataType_t type = ncclFloat32;
  ncclRedOp_t op = ncclSum;
  /// Of one block.
  size_t count = 0;
  size_t bytes = 0;
};

class NcclGroup final : public GpuGroup {
public:
  NcclGroup(CudaDevice &device, Transport &host, int width);

  /// NCCL wants each rank's block in one piece, on either side.
  size_t getScratchBytes(const Exchange &exchange) const override {
    return exchange.blockBytes * width *
           ((exchange.splitRuns > 1) + (exchange.joinRuns > 1));
  }
  void expect(const Exchange &exchange) override {
    if (!goesThroughHost(exchange) && exchange.blockBytes > 0)
      expected.insert(Call::describe(exchange));
  }
  void connect(bool sawEverything) override;
  void start(Exchange &exchange) override;
  bool wait(Exchange &exchange, Clock::time_point deadline) override;
  void poll() override { communicator.poll(); }
  void abort() noexcept override { communicator.abort(); }

private:
  void expectEverySize();
  void touch(const Call &call);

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
  std::set<Call> expected, touched;
};
} // namespace

NcclGroup::NcclGroup(CudaDevice &device, Transport &host, int width)
    : device(device), host(host), width(width),
      ranks(listRanks(host.getRank(), width)),
      communicator(device, host, ranks, "the rest of its stage"),
      staged(makeStagedGroup(device, host, width)) {
  communicator.connect();
}

Call Call::describe(const Exchange &exchange) {
  size_t bytes = exchange.blockBytes;
  if (exchange.isCounted())
    return {Form::AllToAll, ncclInt8, ncclSum, bytes, bytes};
  if (exchange.joinRuns > 0)
    return {exchange.splitRuns == 0 ? Form::AllGather : Form::AllToAll,
            ncclInt8, ncclSum, bytes, bytes};
  ncclRedOp_t op = exchange.reduction == BATON_REDUCE_SUM   ? ncclSum
                   : exchange.reduction == BATON_REDUCE_MAX ? ncclMax
                                                            : ncclMin;
  return {exchange.splitRuns == 0 ? Form::AllReduce : Form::ReduceScatter,
          getDataType(exchange.element), op, bytes / exchange.element.bytes,
          bytes};
}

ncclResult_t Call::make(const std::byte *from, std::byte *to, int width,
                        ncclComm_t comm, CUstream stream) const {
  if (form == Form::AllGather)
    return ncclAllGather(from, to, count, type, comm, stream);
  if (form != Form::AllToAll)
    return (form == Form::AllReduce ? ncclAllReduce : ncclReduceScatter)(
        from, to, count, type, op, comm, stream);
  for (int peer = 0; peer < width; ++peer)
    for (ncclResult_t result :
         {ncclSend(from + peer * bytes, count, type, peer, comm, stream),
          ncclRecv(to + peer * bytes, count, type, peer, comm, stream)})
      if (result != ncclSuccess && result != ncclInProgress)
        return result;
  return ncclSuccess;
}

static ncclResult_t exchangeRows(const Exchange &exchange, ncclComm_t comm,
                                 CUstream stream) {
  std::span<const size_t> out = exchange.sent, in = exchange.received;
  for (int peer = 0; peer + 1 < std::ssize(out); ++peer) {
    size_t outBytes = out[peer + 1] - out[peer],
           inBytes = in[peer + 1] - in[peer];
    for (ncclResult_t result :
         {outBytes == 0 ? ncclSuccess
                        : ncclSend(exchange.source + out[peer], outBytes,
                                   ncclInt8, peer, comm, stream),
          inBytes == 0 ? ncclSuccess
                       : ncclRecv(exchange.result->data + in[peer], inBytes,
                                  ncclInt8, peer, comm, stream)})
      if (result != ncclSuccess && result != ncclInProgress)
        return result;
  }
  return ncclSuccess;
}

void NcclGroup::expectEverySize() {
  for (size_t bytes = kLeastTriedBytes; bytes <= kMostTriedBytes; bytes *= 4)
    for (size_t splits : {0, 1})
      for (size_t joins : {0, 1})
        if (bytes == kLeastTriedBytes || !(splits && joins))
          expect({joins ? BATON_REDUCE_NONE : BATON_REDUCE_SUM,
                  {},
                  bytes,
                  splits,
                  joins});
}

void NcclGroup::touch(const Call &call) {
  using Form = Call::Form;
  size_t whole = call.bytes * (call.form == Form::AllReduce ? 1 : width);
  // In place, where NCCL allows it, as this memory is outside any budget.
  size_t own = call.bytes * (host.getRank() % width);
  size_t from = call.form == Form::AllGather ? own : 0;
  size_t to = call.form == Form::ReduceScatter ? own
              : call.form == Form::AllToAll    ? whole
                                               : 0;
  communicator.touch(
      call.form == Form::AllToAll ? 2 * whole : whole,
      [=, width = width](ncclComm_t comm, CUstream stream, std::byte *scratch) {
        return call.make(scratch + from, scratch + to, width, comm, stream);
      });
}

/// NCCL connects again for each algorithm, which it picks by size. All ranks
/// make the first one's calls, so that sizes which differ fail in the run, with
/// a message, and do not hang here.
void NcclGroup::connect(bool sawEverything) {
  if (!sawEverything)
    expectEverySize();
  std::vector<Call> calls;
  for (const Call &call : std::exchange(expected, {}))
    if (touched.insert(call).second)
      calls.push_back(call);
  Collectives peers(host);
  if (host.getRank() == ranks[0]) {
    for (int peer = 1; peer < width; ++peer)
      peers.send(ranks[peer], {reinterpret_cast<const char *>(calls.data()),
                               calls.size() * sizeof(Call)});
  } else {
    std::string firsts = peers.receive(ranks[0]);
    calls.resize(firsts.size() / sizeof(Call));
    firsts.copy(reinterpret_cast<char *>(calls.data()), firsts.size());
  }
  for (const Call &call : calls)
    touch(call);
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
  if (size_t end = exchange.isCounted() ? exchange.received.back() : SIZE_MAX;
      end < exchange.result->bytes)
    check(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(result + end), 0,
                          exchange.result->bytes - end, stream.get()),
          "clear memory");
  if (bytes > 0)
    communicator.issue([&](ncclComm_t comm, CUstream on) {
      if (exchange.isCounted())
        return exchangeRows(exchange, comm, on);
      return Call::describe(exchange).make(
          exchange.splitRuns > 1 ? packed : exchange.source,
          exchange.joinRuns > 1 ? arrived : result, width, comm, on);
    });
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
