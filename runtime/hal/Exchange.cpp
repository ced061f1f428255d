// The layout and the arithmetic of a collective.

#include "common/Error.h"
#include "hal/Group.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

using namespace baton;
using Kind = ElementType::Kind;

void Exchange::describe(const BatonCollective &collective, int width,
                        std::span<int64_t> sizes) {
  constexpr std::array kKinds = {Kind::Bool, Kind::Signed, Kind::Float,
                                 Kind::BFloat};
  reduction = collective.reduction;
  element = {kKinds.at(collective.elementKind),
             static_cast<size_t>(collective.elementBytes)};
  source = static_cast<const std::byte *>(collective.data);
  std::copy_n(collective.sizes, collective.rank, sizes.begin());
  auto countRuns = [&](int64_t dim) {
    return std::max<size_t>(1,
                            std::accumulate(sizes.begin(), sizes.begin() + dim,
                                            size_t{1}, std::multiplies<>()));
  };
  if (int64_t dim = collective.split; dim >= 0) {
    if (sizes[dim] % width != 0)
      throw Error(Status::RunFailure, "dimension ", dim, " of a ",
                  TensorType{element, {sizes.begin(), sizes.end()}}.getName(),
                  " does not split evenly among ", width, " ranks");
    sizes[dim] /= width;
    splitRuns = countRuns(dim);
  }
  blockBytes = countBytes(element, sizes);
  if (int64_t dim = collective.concat; dim >= 0) {
    joinRuns = countRuns(dim);
    sizes[dim] *= width;
  }
}

void Exchange::count(const BatonCollective &collective, const int64_t *counts,
                     int index, std::span<size_t> offsets) {
  size_t width = offsets.size() / 2 - 1;
  bool goesBack = splitRuns > 0;
  int64_t room =
      collective.sizes[0] / static_cast<int64_t>(goesBack ? width : 1);
  // Every rank checks all of them, so that all fail alike.
  for (size_t from = 0; from < width; ++from) {
    int64_t left = room;
    for (int64_t rows : std::span(counts + from * width, width)) {
      if (rows < 0 || rows > left)
        throw Error(Status::RunFailure,
                    "the counts of an all-to-all do not fit the ", room,
                    " rows of the stage's rank ", from);
      left -= rows;
    }
  }
  size_t rowBytes = blockBytes / std::max<int64_t>(room, 1);
  std::span<size_t> out = offsets.first(width + 1),
                    in = offsets.last(width + 1);
  out[0] = in[0] = 0;
  for (size_t peer = 0; peer < width; ++peer) {
    out[peer + 1] = out[peer] + rowBytes * counts[index * width + peer];
    in[peer + 1] = in[peer] + rowBytes * counts[peer * width + index];
  }
  sent = goesBack ? in : out;
  received = goesBack ? out : in;
}

/// A NaN wins, as in arith.maximumf.
template <typename T>
static T combine(int64_t reduction, T a, T b) {
  if (reduction != BATON_REDUCE_SUM)
    return (reduction == BATON_REDUCE_MAX ? a < b : b < a) || std::isnan(b) ? b
                                                                            : a;
  if constexpr (std::is_integral_v<T>)
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  else
    return a + b;
}

template <typename T>
static void reduceAs(int64_t reduction, std::byte *total, const std::byte *left,
                     const std::byte *right, size_t bytes) {
  auto *out = reinterpret_cast<T *>(total);
  const auto *a = reinterpret_cast<const T *>(left);
  const auto *b = reinterpret_cast<const T *>(right);
  // A loop of its own, so that it is vectorised.
  if (reduction == BATON_REDUCE_SUM)
    for (size_t i = 0; i < bytes / sizeof(T); ++i)
      out[i] = combine(BATON_REDUCE_SUM, a[i], b[i]);
  else
    for (size_t i = 0; i < bytes / sizeof(T); ++i)
      out[i] = combine(reduction, a[i], b[i]);
}

/// Sums in f32, and rounds once.
static void reduceHalves(const Exchange &exchange, std::byte *total,
                         std::span<const std::byte *const> blocks,
                         size_t bytes) {
  Tensor view{{exchange.element, {}}, {}};
  auto at = [&](const std::byte *data) -> const Tensor & {
    view.pointAt(const_cast<std::byte *>(data));
    return view;
  };
  for (size_t i = 0; i < bytes / 2; ++i) {
    auto value = static_cast<float>(at(blocks[0]).getNumber(i));
    for (const std::byte *block : blocks.subspan(1))
      value = combine(exchange.reduction, value,
                      static_cast<float>(at(block).getNumber(i)));
    at(total).setNumber(i, value);
  }
}

void baton::reduce(const Exchange &exchange, std::byte *total,
                   std::span<const std::byte *const> blocks, size_t bytes) {
  size_t size = exchange.element.bytes;
  if (exchange.element.isFloat() && size == 2)
    return reduceHalves(exchange, total, blocks, bytes);
  auto loop = exchange.element.isFloat()
                  ? (size == 4 ? reduceAs<float> : reduceAs<double>)
              : size == 1 ? reduceAs<int8_t>
              : size == 2 ? reduceAs<int16_t>
              : size == 4 ? reduceAs<int32_t>
                          : reduceAs<int64_t>;
  for (size_t i = 1; i < blocks.size(); ++i)
    loop(exchange.reduction, total, i == 1 ? blocks[0] : total, blocks[i],
         bytes);
}
