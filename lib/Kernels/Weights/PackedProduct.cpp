// Chooses the instructions, and so the packing, of a CPU's product with a
// weight.

#include "Weights/PackedProduct.h"
#include "Matrices.h"

using namespace mlir;
using namespace mlir::baton;

/// Shorter runs cost more to find than to copy, and a longer one is more than
/// a kernel takes in at a time.
constexpr int64_t kLeastRun = 3;
constexpr int64_t kMostRun = 4096;

PackedProduct::PackedProduct(const HostTarget &target, WeightMatrix &weights,
                             Type sumType, Type narrowLhs)
    : weights(weights), lhsType(sumType),
      width(target.choosePanelWidth(sumType, weights.getSizes()[2])) {
  Type level = weights.getLevelType();
  // A pair of bf16 also widens faster than two apart.
  inPairs = sumType.isF32() && level.isBF16();
  if (inPairs && narrowLhs.isBF16() &&
      (target.hasAmx() || target.hasBf16Pairs())) {
    lhsType = narrowLhs;
    inAmxTiles = target.hasAmx();
    width = inAmxTiles ? HostTarget::kAmxBlock : width;
  } else if (narrowLhs.isInteger(16) && !level.isInteger(32) &&
             target.hasIntegerPairs()) {
    lhsType = narrowLhs;
    inPairs = true;
  }
}

bool PackedProduct::admitsRuns(int64_t run) const {
  return !weights.hasScales() && !inAmxTiles && run >= kLeastRun &&
         run <= kMostRun &&
         (run % 2 == 0 || lhsType.getIntOrFloatBitWidth() > 16);
}

Panels PackedProduct::pack(TensorBuilder &b, int64_t run) {
  return weights.pack(b, width, inPairs && run % 2 == 0,
                      inAmxTiles ? HostTarget::kAmxBlock : 1);
}

GemmOp baton::multiplyByPanels(TensorBuilder &b, Value lhs,
                               const Panels &panels, Value out,
                               WindowsAttr windows, Value routes) {
  SmallVector<Value> extras = panels.getExtras();
  if (routes)
    extras.push_back(routes);
  if (!windows)
    lhs = padToMultiple(b, lhs, 2, panels.depthUnit);
  auto gemm = GemmOp::create(b, out.getType(), lhs, panels.words, out, extras);
  gemm.setEncodingAttr(panels.encoding);
  gemm.setWindowsAttr(windows);
  gemm.setRouted(routes != Value());
  return gemm;
}
