// A rank's compute stream, which replays its launches as graphs.

#include "drivers/cuda/ComputeQueue.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace baton;
using namespace baton::cuda;

/// In a segment, these stand where a kernel's number would.
constexpr int64_t kProduct = -1;
constexpr int64_t kAttention = -2;
constexpr int64_t kConvolution = -3;
/// Past these, a graph's memory costs more than its launches save.
constexpr size_t kMaxGraphLaunches = 2048;
constexpr size_t kMaxKeptLaunches = size_t{1} << 18;

template <typename Work>
static auto toWords(const Work &work) {
  return std::bit_cast<std::array<int64_t, sizeof(Work) / sizeof(int64_t)>>(
      work);
}

template <typename Work>
static Work fromWords(std::span<const int64_t> words) {
  Work work;
  std::memcpy(&work, words.data(), sizeof work);
  return work;
}

ComputeQueue::ComputeQueue(Context &context, const Stream &stream,
                           Kernels &kernels, const AcceleratorSetup &setup)
    : context(context), stream(stream), kernels(kernels),
      dnn(context, stream.get(), setup) {
  if (!setup.manifest.gemms.empty())
    gemms.emplace(context, stream.get(), setup.manifest.tf32);
}

void ComputeQueue::setPhase(Phase next) {
  flush();
  phase = next;
}

void ComputeQueue::forgetGraphs() {
  graphs.clear();
  keptLaunches = 0;
}

/// A size that looks like such an address costs only a launch by itself.
bool ComputeQueue::isMovable(int64_t word) const {
  return std::ranges::any_of(movable, [&](std::span<const std::byte> memory) {
    return static_cast<CUdeviceptr>(word) - toAddress(memory.data()) <
           memory.size();
  });
}

void ComputeQueue::launch(size_t kernel, std::span<const int64_t> arguments,
                          int64_t threads) {
  if (threads > 0)
    append(static_cast<int64_t>(kernel), threads, arguments);
}

void ComputeQueue::multiply(const BatonProduct &product) {
  const BatonGemm &gemm = product.gemm;
  if (gemm.batch <= 0 || gemm.rows <= 0 || gemm.columns <= 0)
    return;
  if (isRehearsing())
    gemms.value().warmUp(product);
  // What is not used may be anything, and would keep a graph from matching.
  BatonProduct used = product;
  if (!(product.flags & BATON_PRODUCT_BIAS))
    used.bias = nullptr;
  if (!(product.flags & BATON_PRODUCT_ADDEND))
    used.addend = {};
  append(kProduct, 0, toWords(used));
}

bool ComputeQueue::offer(int64_t kind, const auto &work) {
  // A new plan's first run writes to memory that earlier launches may read.
  if (phase == Phase::Loading)
    flush();
  if (!dnn.prepare(work, mayBlock()))
    return false;
  append(kind, 0, toWords(work));
  return true;
}

bool ComputeQueue::offer(const BatonAttention &attention) {
  BatonAttention used = attention;
  if (!used.bias.data)
    used.bias = {};
  return offer(kAttention, used);
}

bool ComputeQueue::offer(const BatonConvolution &convolution) {
  return offer(kConvolution, convolution);
}

void ComputeQueue::append(int64_t kernel, int64_t threads,
                          std::span<const int64_t> words) {
  bool goesAlone =
      std::ranges::any_of(words, [&](int64_t word) { return isMovable(word); });
  if (goesAlone)
    flush();
  pending.insert(pending.end(), {kernel, threads, std::ssize(words)});
  pending.insert(pending.end(), words.begin(), words.end());
  if (++pendingLaunches == kMaxGraphLaunches || goesAlone)
    flush();
}

void ComputeQueue::issue(const Segment &segment) {
  for (std::span<const int64_t> rest = segment; !rest.empty();) {
    std::span<const int64_t> words = rest.subspan(3, rest[2]);
    if (rest[0] == kProduct)
      gemms.value().run(fromWords<BatonProduct>(words),
                        phase == Phase::Loading);
    else if (rest[0] == kAttention)
      dnn.run(fromWords<BatonAttention>(words));
    else if (rest[0] == kConvolution)
      dnn.run(fromWords<BatonConvolution>(words));
    else
      kernels.launch(rest[0], words, rest[1], stream.get());
    rest = rest.subspan(3 + words.size());
  }
}

void ComputeQueue::capture(const Segment &segment) {
  // Local to the thread, since other ranks may be allocating meanwhile.
  check(cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "capture a graph");
  std::exception_ptr failure;
  try {
    issue(segment);
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph graph = nullptr;
  CUresult result = cuStreamEndCapture(stream.get(), &graph);
  CUgraphExec executable = nullptr;
  if (result == CUDA_SUCCESS) {
    result = cuGraphInstantiate(&executable, graph, 0);
    cuGraphDestroy(graph);
  }
  if (result == CUDA_SUCCESS)
    graphs[segment] = context.own(executable, cuGraphExecDestroy);
  if (failure)
    std::rethrow_exception(failure);
  check(result, "capture a graph");
  keptLaunches += pendingLaunches;
  check(cuGraphUpload(executable, stream.get()), "upload a graph");
}

void ComputeQueue::flush() {
  if (pendingLaunches == 0)
    return;
  auto graph = graphs.find(pending);
  if (phase == Phase::Running && graph != graphs.end())
    check(cuGraphLaunch(graph->second.get(), stream.get()), "launch a graph");
  else if (phase == Phase::Running || phase == Phase::Loading)
    issue(pending);
  else if (phase == Phase::Capturing && graph == graphs.end() &&
           pendingLaunches > 1 &&
           keptLaunches + pendingLaunches <= kMaxKeptLaunches)
    capture(pending);
  pending.clear();
  pendingLaunches = 0;
}

void ComputeQueue::discard() {
  pending.clear();
  pendingLaunches = 0;
  phase = Phase::Loading;
}

SharedMarker ComputeQueue::mark() {
  flush();
  return stream.mark();
}
