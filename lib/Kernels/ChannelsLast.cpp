// Moves the channels of convolutions, and of what follows them, to the end.

#include "baton/Analysis/Weights.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::baton {
#define GEN_PASS_DEF_CHANNELSLASTPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

constexpr std::array<int64_t, 4> kToChannelsLast = {0, 2, 3, 1};
constexpr std::array<int64_t, 4> kToChannelsFirst = {0, 3, 1, 2};

static Value transpose(OpBuilder &builder, Value tensor,
                       ArrayRef<int64_t> order) {
  Location loc = tensor.getLoc();
  Value empty = tensor::EmptyOp::create(
      builder, loc,
      applyPermutation(tensor::getMixedSizes(builder, loc, tensor), order),
      getElementTypeOrSelf(tensor));
  if (tensor.getDefiningOp<tensor::EmptyOp>())
    return empty;
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    return linalg::FillOp::create(builder, loc, fill.value(), empty)
        .getResult(0);
  return linalg::TransposeOp::create(builder, loc, tensor, empty, order)
      .getResult()[0];
}

namespace {
/// A tensor's *twin* has the same elements with the channels last. An op that
/// reads a tensor with a twin is made to read that, and to give a twin itself.
class Converter {
public:
  void visit(linalg::GenericOp op, bool isConvolution);
  void visit(tensor::PadOp op);

private:
  /// Gives `result` the new layout, and its users the old one.
  void turn(OpResult result, Type type);

  DenseMap<Value, Value> twins;
};
} // namespace

void Converter::turn(OpResult result, Type type) {
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  Type old = result.getType();
  result.setType(type);
  OpBuilder builder(result.getContext());
  builder.setInsertionPointAfterValue(result);
  Value original = builder.createOrFold<tensor::CastOp>(
      result.getLoc(), old, transpose(builder, result, kToChannelsFirst));
  for (OpOperand *use : uses)
    use->set(original);
  twins[original] = result;
}

void Converter::visit(linalg::GenericOp op, bool isConvolution) {
  auto hasTwin = [&](Value value) { return twins.contains(value); };
  if (op.getNumResults() != 1 || op.getRank(op.getDpsInitOperand(0)) != 4 ||
      !(isConvolution || llvm::any_of(op.getInputs(), hasTwin)))
    return;
  OpBuilder builder(op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (auto [operand, map] : llvm::zip(op->getOpOperands(), maps)) {
    Value twin = twins.lookup(operand.get());
    if (!twin && !op.isDpsInit(&operand))
      continue;
    operand.set(twin ? twin
                     : transpose(builder, operand.get(), kToChannelsLast));
    map = AffineMap::getPermutationMap(kToChannelsLast, op.getContext())
              .compose(map);
  }
  op.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
  turn(op->getResult(0), op.getOutputs()[0].getType());
}

void Converter::visit(tensor::PadOp op) {
  Value twin = twins.lookup(op.getSource());
  if (!twin || !op.getConstantPaddingValue() || !op.getLow().empty() ||
      !op.getHigh().empty())
    return;
  op.getSourceMutable().set(twin);
  op.setStaticLow(applyPermutation(op.getStaticLow(), kToChannelsLast));
  op.setStaticHigh(applyPermutation(op.getStaticHigh(), kToChannelsLast));
  turn(op->getResult(0), op.getType().clone(applyPermutation(
                             op.getType().getShape(), kToChannelsLast)));
}

namespace {
struct ChannelsLastPass : baton::impl::ChannelsLastPassBase<ChannelsLastPass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<linalg::LinalgOp, tensor::PadOp>(op))
        ops.push_back(op);
    });
    auto isConvolution = [](Operation *op) {
      return isa<linalg::Conv2DNchwFchwOp>(op) &&
             dependsOnlyOnWeights(op->getOperand(1));
    };
    if (llvm::none_of(ops, isConvolution))
      return markAllAnalysesPreserved();
    Converter converter;
    IRRewriter rewriter(&getContext());
    for (Operation *op : ops) {
      if (auto pad = dyn_cast<tensor::PadOp>(op)) {
        converter.visit(pad);
        continue;
      }
      bool starts = isConvolution(op);
      auto generic = dyn_cast<linalg::GenericOp>(op);
      rewriter.setInsertionPoint(op);
      if (!generic && !isa<linalg::FillOp>(op))
        generic =
            linalg::generalizeNamedOp(rewriter, cast<linalg::LinalgOp>(op))
                .value_or(nullptr);
      if (generic)
        converter.visit(generic, starts);
    }
  }
};
} // namespace
