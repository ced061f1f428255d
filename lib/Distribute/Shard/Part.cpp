// One rank's part of a tensor, and what an op needs in order to make only that.

#include "Part.h"
#include "baton/Analysis/Counters.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/Foreign.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;

Part Part::ofDim(unsigned dim, int64_t size, int64_t count, int64_t width) {
  return {{dim, 1, size / count},
          count,
          0,
          count,
          llvm::divideCeilSigned(count, width)};
}

bool Part::operator==(const Part &other) const {
  auto inElements = [](const Part &part) {
    const Polynomial &inner = part.axis.inner;
    return std::tuple(part.axis.dim, part.axis.outer, inner * part.first,
                      inner * part.used, inner * part.each);
  };
  return inElements(*this) == inElements(other);
}

/// A part of a stretch is a part of the source. That is how a fused projection
/// comes apart.
static std::optional<Division> divideStretch(tensor::ExtractSliceOp slice,
                                             const Part &part) {
  unsigned dim = part.axis.dim;
  std::optional<int64_t> inner = part.axis.inner.asConstant();
  if (slice.getDroppedDims().any() || part.axis.outer != 1 || !inner ||
      slice.getSourceType().isDynamicDim(dim) || slice.isDynamicOffset(dim) ||
      slice.getStaticStrides()[dim] != 1)
    return std::nullopt;
  int64_t size = slice.getSourceType().getDimSize(dim);
  int64_t offset = slice.getStaticOffset(dim);
  int64_t unit = std::gcd(*inner, std::gcd(size, offset));
  int64_t scale = *inner / unit;
  Part source{{dim, 1, unit},
              size / unit,
              offset / unit + part.first * scale,
              part.used * scale,
              part.each * scale};
  Division division;
  division.operands.resize(slice->getNumOperands());
  division.operands[0] = source;
  division.axes.operands = {source.axis};
  division.axes.results = {part.axis};
  return division;
}

static void findReads(linalg::LinalgOp op, const Part &loop,
                      Division &division) {
  int64_t range = op.getStaticLoopRanges()[loop.axis.dim];
  op->walk([&](tensor::ExtractOp read) {
    for (auto [dim, index] : llvm::enumerate(read.getIndices()))
      if (getLoopOfIndex(index) == loop.axis.dim &&
          read.getTensor().getType().getDimSize(dim) == range &&
          ShapedType::isStatic(range) &&
          dependsOnlyOnWeights(read.getTensor())) {
        division.reads.emplace_back(read, loop.at(loop.axis.at(dim)));
        return;
      }
  });
}

std::optional<Division> shard::divide(OpResult result, const Part &part,
                                      SymbolicSizes &sizes) {
  Operation *op = result.getOwner();
  // Their rules are promises about the batch alone, and effects happen whole.
  if (isa<func::CallOp, ExternalOp, WaitOp>(op) ||
      (isForeign(op) && !actsOnlyThroughResults(op)))
    return std::nullopt;
  Division division{followFromResult(result, part.axis, sizes), {}, {}};
  if (!division.axes.refusal.empty()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
    return slice ? divideStretch(slice, part) : std::nullopt;
  }
  for (const std::optional<Axis> &axis : division.axes.operands) {
    if (axis && !sizes.followsFromInputs(axis->outer * axis->inner))
      return std::nullopt;
    division.operands.push_back(axis ? std::optional(part.at(*axis))
                                     : std::nullopt);
  }
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    findReads(loops, part.at(*division.axes.factor), division);
  return division;
}
