// Rough costs of ops and transfers, enough to balance stages.

#include "baton/Analysis/Cost.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Program.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::baton;

constexpr double kNominalTripCount = 8;
constexpr double kElementCost = 6;
constexpr double kTranscendentalCost = 20;

double baton::estimateElements(ArrayRef<int64_t> sizes) {
  double elements = 1;
  for (int64_t size : sizes)
    elements *=
        static_cast<double>(ShapedType::isDynamic(size) ? kAssumedSize : size);
  return elements;
}

double baton::estimateElements(Value tensor, SymbolicSizes &sizes) {
  Polynomial product = 1;
  for (const Polynomial &size : sizes.getSizes(tensor))
    product = product * size;
  double elements = 0;
  for (const auto &[symbols, factor] : product.getTerms())
    elements +=
        static_cast<double>(factor) * std::pow(kAssumedSize, symbols.size());
  return std::max(elements, 1.0);
}

double baton::estimateIterationCost(linalg::LinalgOp op) {
  if (op.getNumDpsInputs() >= 2 && op.getNumReductionLoops() > 0 &&
      (linalg::isaContractionOpInterface(op) ||
       isa<linalg::ConvolutionOpInterface>(*op)))
    return 2;
  return kElementCost + estimateBodyCost(*op.getBlock());
}

double baton::estimateBodyCost(Block &body) {
  double cost = 0;
  body.walk([&](Operation *nested) {
    cost += isa_and_present<math::MathDialect>(nested->getDialect())
                ? kTranscendentalCost
                : 1;
  });
  return cost;
}

static double estimateExtCost(Operation *op) {
  auto getShape = [&](unsigned operand) {
    return cast<ShapedType>(op->getOperand(operand).getType()).getShape();
  };
  double first = estimateElements(getShape(0));
  if (isa<ext::AttentionOp>(op)) {
    double scores = estimateElements(getShape(0).drop_back()) *
                    estimateElements(getShape(1).drop_back().back());
    return scores * (2 * estimateElements(getShape(1).back()) +
                     2 * estimateElements(getShape(2).back()) +
                     4 * kElementCost + kTranscendentalCost);
  }
  if (isa<ext::PagedAttentionOp>(op))
    return 4 * first * kAssumedKeys;
  if (isa<ext::RoutedMatmulOp>(op))
    return kElementCost * first * estimateElements(getShape(1)[1]);
  if (isa<ext::ScanOp>(op))
    return kElementCost * first;
  // The rest sort, and search at each level.
  int64_t dim = op->getAttrOfType<IntegerAttr>("dimension").getInt();
  double levels = std::log2(estimateElements(getShape(0)[dim]) + 1);
  if (isa<ext::ScatterOp>(op))
    return kElementCost * levels *
           (levels * estimateElements(getShape(1)) +
            estimateElements(getShape(2)));
  return kElementCost * levels * levels * first;
}

/// Its iterations are the combinations of the axes that it can be split along
/// or reduces, times the most of all others that one tensor has.
static double estimateForeignCost(Operation *op) {
  std::optional<AxisRule> rule = findAxisRule(op);
  AxisRule ports(op);
  llvm::SmallMapVector<unsigned, double, 4> axes;
  double others = 1, each = kElementCost;
  for (unsigned port : llvm::seq(ports.countPorts())) {
    RankedTensorType type = getTensorType(ports.getValue(port));
    double own = 1;
    for (int64_t dim : llvm::seq(type ? type.getRank() : 0)) {
      double size = estimateElements(type.getDimSize(dim));
      ArrayRef<unsigned> factors;
      if (rule)
        factors = rule->getDims(port)[dim];
      if (factors.size() > 1)
        continue;
      if (factors.empty() ||
          rule->getFactor(factors[0]).kind == AxisRule::Kind::Mixed) {
        own *= size;
        continue;
      }
      axes.insert({factors[0], size});
      if (rule->getFactor(factors[0]).kind != AxisRule::Kind::Parallel)
        each = 2;
    }
    others = std::max(others, own);
  }
  if (auto real = op->getAttrOfType<FloatAttr>(attr::kCost))
    each = real.getValueAsDouble();
  else if (auto whole = op->getAttrOfType<IntegerAttr>(attr::kCost))
    each = whole.getValue().roundToDouble();
  else if (rule)
    each = rule->getCost().value_or(each);
  return each * others * llvm::product_of(llvm::make_second_range(axes), 1.0);
}

double baton::estimateCost(Operation *op) {
  if (isForeign(op))
    return estimateForeignCost(op);
  if (isa_and_present<ext::ExtDialect>(op->getDialect()))
    return estimateExtCost(op);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return estimateElements(structured.getStaticLoopRanges()) *
           estimateIterationCost(structured);
  if (isa<tensor::PadOp, tensor::ConcatOp, tensor::InsertSliceOp>(op))
    return kElementCost *
           estimateElements(
               cast<ShapedType>(op->getResult(0).getType()).getShape());
  // All that is known of such a kernel is what it reads and writes.
  if (isa<ExternalOp>(op)) {
    double elements = 0;
    for (Type type : op->getOperandTypes())
      elements += estimateElements(cast<ShapedType>(type).getShape());
    return kElementCost * elements;
  }
  if (auto call = dyn_cast<func::CallOp>(op))
    return estimateCost(
        SymbolTable::lookupNearestSymbolFrom(op, call.getCalleeAttr()));

  double cost = 0;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      cost += estimateCost(&nested);
  return cost * estimateTrips(op);
}

double baton::estimateTrips(Operation *op) {
  auto loop = dyn_cast<LoopLikeOpInterface>(op);
  if (!loop)
    return 1;
  std::optional<APInt> trips = loop.getStaticTripCount();
  return trips ? trips->roundToDouble() : kNominalTripCount;
}

double baton::estimateBytes(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return 1;
  return estimateElements(tensor.getShape()) *
         static_cast<double>(getElementBytes(tensor.getElementType()));
}
