// Attention and convolutions through cuDNN, where that is installed.

#include "drivers/cuda/Dnn.h"
#include "common/Error.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iostream>

using namespace baton;
using namespace baton::cuda;

constexpr int64_t kMaxHeadSize = 256;
/// Attention moves 16 bytes at a time, which are so many elements.
constexpr int64_t kVector = 8;

/// A tensor's dimensions, from the one whose neighbours are next to each other.
using Order = std::array<int, 4>;
constexpr Order kChannelsFirst = {3, 2, 1, 0};
constexpr Order kChannelsLast = {1, 3, 2, 0};

static auto listTensors(BatonAttention &work) {
  return std::array{&work.queries, &work.keys, &work.values, &work.out,
                    &work.bias};
}

static auto listTensors(BatonConvolution &work) {
  return std::array{&work.image, &work.filter, &work.out};
}

static DnnOperands getOperands(auto &work) {
  DnnOperands operands{};
  std::ranges::transform(listTensors(work), operands.begin(),
                         &BatonStrided::data);
  return operands;
}

/// In elements, from the first to past the last.
static int64_t getExtent(const BatonStrided &tensor) {
  int64_t extent = 1;
  for (int dim = 0; dim < 4; ++dim)
    extent += (tensor.sizes[dim] - 1) * tensor.strides[dim];
  return extent;
}

/// Not all of cuDNN's kernels index in 64 bits.
static bool isAddressable(const BatonStrided &tensor) {
  for (int dim = 0; dim < 4; ++dim)
    if (tensor.sizes[dim] < 1 ||
        (tensor.sizes[dim] > 1 && tensor.strides[dim] < 0))
      return false;
  return getExtent(tensor) <= INT32_MAX;
}

/// The stride of a dimension of size 1 can be anything, but cuDNN judges it
/// like the others. So it gets the one that it would have in a packed tensor.
static void settleStrides(BatonStrided &tensor, const Order &order) {
  int64_t next = 1;
  for (int dim : order) {
    if (tensor.sizes[dim] == 1)
      tensor.strides[dim] = next;
    next = std::max(next, tensor.sizes[dim] * tensor.strides[dim]);
  }
}

/// Whether its dimensions nest in that order.
static bool hasOrder(BatonStrided tensor, const Order &order, bool isPacked) {
  settleStrides(tensor, order);
  int64_t next = 1;
  for (int dim : order) {
    bool allowsGaps = !isPacked && dim != order[0];
    if (allowsGaps ? tensor.strides[dim] < next : tensor.strides[dim] != next)
      return false;
    next = tensor.sizes[dim] * tensor.strides[dim];
  }
  return true;
}

/// Returns false outside the documented limits. cuDNN checks few of them
/// itself: misaligned rows, for one, give wrong answers.
static bool normalise(BatonAttention &work) {
  if ((work.type != BATON_GEMM_F16 && work.type != BATON_GEMM_BF16) ||
      work.keys.sizes[2] == 1)
    return false;
  for (BatonStrided *tensor : listTensors(work)) {
    bool isBias = tensor == &work.bias;
    if (isBias && !tensor->data)
      continue;
    if (!isAddressable(*tensor) || getDnnAlignment(tensor->data) < 16)
      return false;
    for (int dim = 0; isBias && dim < 2; ++dim)
      if (tensor->strides[dim] == 0)
        tensor->sizes[dim] = 1;
    settleStrides(*tensor, kChannelsFirst);
    if (tensor->strides[3] != 1)
      return false;
    if (isBias)
      continue;
    if (tensor->sizes[3] % kVector != 0 || tensor->sizes[3] > kMaxHeadSize)
      return false;
    for (int64_t stride : std::span(tensor->strides).first(3))
      if (stride == 0 || stride % kVector != 0)
        return false;
  }
  return true;
}

/// Returns false unless each tensor has its channels first or last.
static bool normalise(BatonConvolution &work) {
  auto tensors = listTensors(work);
  if (!std::ranges::all_of(tensors, [](auto *t) { return isAddressable(*t); }))
    return false;
  auto fits = [&](const BatonStrided *tensor, const Order &order) {
    return hasOrder(*tensor, order, /*isPacked=*/tensor == &work.filter);
  };
  // With sizes of 1 a tensor may have both orders, and then follows the others.
  auto count = [&](const Order &order) {
    return std::ranges::count_if(tensors,
                                 [&](auto *t) { return fits(t, order); });
  };
  std::array orders = {kChannelsLast, kChannelsFirst};
  if (count(orders[0]) < count(orders[1]))
    std::swap(orders[0], orders[1]);
  for (BatonStrided *tensor : tensors) {
    const Order &order = orders[fits(tensor, orders[0]) ? 0 : 1];
    if (!fits(tensor, order))
      return false;
    settleStrides(*tensor, order);
  }
  return true;
}

Dnn::Dnn(Context &context, CUstream stream, const AcceleratorSetup &setup)
    : context(context), stream(stream),
      plugin(setup.pluginDirectory / "libbaton-cudnn.so"),
      tf32(setup.manifest.tf32) {}

static bool takeOne(int &left) {
  if (left == 0)
    return false;
  --left;
  return true;
}

bool Dnn::admit(const BatonAttention &work) {
  return takeOne(work.queries.sizes[2] == 1 ? decodesLeft : attentionsLeft);
}

bool Dnn::admit(const BatonConvolution &) { return takeOne(convolutionsLeft); }

bool Dnn::open() {
  if (library || isMissing)
    return !isMissing;
  std::string remedy =
      concat("install cuDNN 9.15 or later, for instance with 'pip install "
             "nvidia-cudnn-cu",
             CUDA_VERSION / 1000, "'");
  try {
    if (!std::filesystem::exists(plugin))
      throw Error(Status::RunFailure, "this runtime was built without cuDNN; ",
                  remedy, ", and build it again");
    auto *opened = reinterpret_cast<decltype(&batonOpenCudnn)>(
        loadPlugin(plugin, "batonOpenCudnn", "cuDNN", remedy))(stream, tf32);
    library = context.own(opened, std::default_delete<DnnLibrary>());
  } catch (const Error &error) {
    isMissing = true;
    static std::atomic_flag hasWarned;
    if (!hasWarned.test_and_set())
      std::cerr << concat("baton: warning: attention and convolutions run on "
                          "slower kernels: ",
                          error.what(), "\n");
  }
  return !isMissing;
}

/// Doubling keeps all the workspaces that plans hold below twice the largest.
bool Dnn::reserve(size_t bytes) {
  if (bytes <= workspaceBytes)
    return true;
  CUdeviceptr address = 0;
  if (cuMemAlloc(&address, std::bit_ceil(bytes)) != CUDA_SUCCESS)
    return false;
  workspaceBytes = std::bit_ceil(bytes);
  workspace = context.own(std::bit_cast<std::byte *>(address),
                          [](std::byte *data) { cuMemFree(toAddress(data)); });
  return true;
}

template <typename Work>
Dnn::Key Dnn::getKey(Work work) {
  for (BatonStrided *tensor : listTensors(work))
    if (tensor->data)
      tensor->data = std::bit_cast<void *>(getDnnAlignment(tensor->data));
  Key key = {std::is_same_v<Work, BatonAttention>};
  static_assert(sizeof work < sizeof key);
  std::memcpy(&key[1], &work, sizeof work);
  return key;
}

template <typename Work>
bool Dnn::prepareAny(Work work, bool mayBlock) {
  if (!normalise(work))
    return false;
  Key key = getKey(work);
  if (auto known = entries.find(key); known != entries.end())
    return known->second.plan != nullptr;
  if (!mayBlock || !open() || !admit(work))
    return false;
  Entry &entry = entries[key];
  std::unique_ptr<DnnPlan> plan = library->plan(work);
  if (!plan || !reserve(plan->getWorkspaceBytes()))
    return false;
  try {
    plan->run(getOperands(work), workspace.get());
  } catch (const Error &) {
    // Some kernels refuse only now. A fault of the GPU shows at the next wait.
    return false;
  }
  entry = {context.own(plan.release(), std::default_delete<DnnPlan>()),
           workspace};
  return true;
}

template <typename Work>
void Dnn::runAny(Work work) const {
  normalise(work);
  const Entry &entry = entries.at(getKey(work));
  entry.plan->run(getOperands(work), entry.workspace.get());
}

bool Dnn::prepare(const BatonAttention &work, bool mayBlock) {
  return prepareAny(work, mayBlock);
}

bool Dnn::prepare(const BatonConvolution &work, bool mayBlock) {
  return prepareAny(work, mayBlock);
}

void Dnn::run(const BatonAttention &work) const { runAny(work); }

void Dnn::run(const BatonConvolution &work) const { runAny(work); }
