// Replaces the weights of products by what a few bits of each can hold.

#include "LoopSpace.h"
#include "Matrices.h"
#include "Weights/Tables.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Utils.h"
#include "baton/Kernels/Contraction.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

namespace mlir::baton {
#define GEN_PASS_DEF_QUANTIZEPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;
using Values = SmallVector<Value>;

/// With 8 bits, twice the scales cost little and take off a quarter of the
/// error.
constexpr int64_t kGroup = 32, kInt8Group = 16;
/// A narrower matrix saves next to nothing, and is often a router or a gate,
/// whose errors count for much.
constexpr int64_t kLeastColumns = 16;

namespace {
/// Builds the weight that is left after groups along one dimension have been
/// rounded to levels. It is plain linalg, as a program might have written it.
class Quantizer {
public:
  Quantizer(Value weight, int64_t dim, int64_t group);
  Value buildInt8();
  Value buildInt4();

private:
  /// Folds each group into totals. `step` takes the weight in f32, each of
  /// `known` for the group, and the totals.
  Values reduce(ValueRange known, Type type, ArrayRef<double> starts,
                TensorBuilder::Body step);
  /// From tensors with an element for each group, one more of bf16.
  Value mapGroups(ValueRange tensors, function_ref<Value(ValueRange)> body);
  /// From a tensor like the weight, and ones with an element for each group.
  Value mapElements(Value tensor, ValueRange shared, Type type,
                    function_ref<Value(ValueRange)> body);
  Value decode(Value levels, ValueRange scaling);
  Value findLevel(Value distance, Value scale, double least, double most);
  Value real(double value) { return b.real(b.getF32Type(), value); }
  Value wide(Value value) { return b.convert(value, b.getF32Type()); }
  Value divide(Value x, Value y) { return arith::DivFOp::create(b, x, y); }

  TensorBuilder b;
  Value weight;
  int64_t dim;
  int64_t group;
  SmallVector<OpFoldResult> groupSizes;
  Access grouped;
};
} // namespace

Quantizer::Quantizer(Value weight, int64_t dim, int64_t group)
    : b(buildAfter(weight)), weight(weight), dim(dim), group(group) {
  Value padded = padToMultiple(b, weight, dim, group);
  auto type = cast<RankedTensorType>(padded.getType());
  SmallVector<int64_t> shape(type.getShape());
  shape[dim] /= group;
  groupSizes = getAsIndexOpFoldResult(b.getContext(), shape);
  shape.insert(shape.begin() + dim + 1, group);
  SmallVector<ReassociationIndices> parts;
  for (int64_t each : llvm::seq(type.getRank()))
    parts.push_back({each > dim ? each + 1 : each});
  parts[dim].push_back(dim + 1);
  grouped = {tensor::ExpandShapeOp::create(b, type.clone(shape), padded, parts),
             b.getLoops(shape.size())};
}

Values Quantizer::reduce(ValueRange known, Type type, ArrayRef<double> starts,
                         TensorBuilder::Body step) {
  Indices place = grouped.indices;
  place.erase(&place[dim + 1]);
  SmallVector<Access> inputs = {grouped}, totals;
  for (Value tensor : known)
    inputs.push_back({tensor, place});
  for (double start : starts)
    totals.push_back({b.fill(groupSizes, type, start), place});
  return b.loop(inputs, totals, [&](ValueRange in) {
    Values own = in;
    own[0] = wide(own[0]);
    return step(own);
  });
}

Value Quantizer::mapGroups(ValueRange tensors,
                           function_ref<Value(ValueRange)> body) {
  Indices loops = b.getLoops(groupSizes.size());
  SmallVector<Access> inputs;
  for (Value tensor : tensors)
    inputs.push_back({tensor, loops});
  return b.loop(inputs, {{b.empty(groupSizes, b.getBF16Type()), loops}},
                [&](ValueRange in) {
                  return Values{b.convert(body(in), b.getBF16Type())};
                })[0];
}

Value Quantizer::mapElements(Value tensor, ValueRange shared, Type type,
                             function_ref<Value(ValueRange)> body) {
  Indices loops = b.getLoops(groupSizes.size()), place = loops;
  place[dim] = place[dim].floorDiv(group);
  SmallVector<Access> inputs = {{tensor, loops}};
  for (Value each : shared)
    inputs.push_back({each, place});
  return b.loop(inputs, {{b.empty(b.getSizes(weight), type), loops}},
                [&](ValueRange in) { return Values{body(in)}; })[0];
}

/// A NaN, as from a scale of zero, gives the least level.
Value Quantizer::findLevel(Value distance, Value scale, double least,
                           double most) {
  Value level = divide(distance, scale);
  for (auto [holds, limit] : {std::pair(arith::CmpFPredicate::OGT, least),
                              {arith::CmpFPredicate::OLT, most}})
    level = b.select(arith::CmpFOp::create(b, holds, level, real(limit)), level,
                     real(limit));
  return math::RoundEvenOp::create(b, level);
}

Value Quantizer::decode(Value levels, ValueRange scaling) {
  Type type = getElementTypeOrSelf(weight);
  return mapElements(levels, scaling, type, [&](ValueRange in) {
    // Beside this rounding, a kernel's own of the other factor does not count.
    Value level = wide(in[0]);
    Value value =
        arith::MulFOp::create(b, level, wide(in[1]), arith::FastMathFlags::afn);
    if (scaling.size() > 1)
      value = b.add(value, wide(in[2]));
    if (type.isF32())
      return value;
    // A kernel need not round it to the model's type.
    auto narrow = arith::TruncFOp::create(b, type, value);
    narrow.setFastmath(arith::FastMathFlags::contract);
    return narrow.getResult();
  });
}

/// Of a few scales that just reach the largest weight, takes the one whose
/// levels happen to lie nearest.
Value Quantizer::buildInt8() {
  Values largest = reduce({}, b.getF32Type(), {0}, [&](ValueRange in) {
    return Values{
        arith::MaximumFOp::create(b, in[1], math::AbsFOp::create(b, in[0]))};
  });
  constexpr size_t kTries = 4;
  // The margin keeps the largest level in range when the scale is rounded down.
  auto getScale = [&](Value most, size_t attempt) {
    Value exact = divide(most, real(126.9 - static_cast<double>(attempt)));
    return wide(b.convert(exact, b.getBF16Type()));
  };
  // In thousandths of a squared step, which take little memory.
  Values errors =
      reduce(largest, b.getI16Type(), std::array<double, kTries>{},
             [&](ValueRange in) {
               Values totals = in.take_back(kTries);
               for (auto [attempt, total] : llvm::enumerate(totals)) {
                 Value steps = divide(in[0], getScale(in[1], attempt));
                 Value miss = b.sub(steps, math::RoundEvenOp::create(b, steps));
                 Value square =
                     findLevel(b.mul(miss, miss), real(1e-3), 0, 250);
                 total = b.add(total, b.convert(square, b.getI16Type()));
               }
               return totals;
             });
  errors.push_back(largest[0]);
  Value scales = mapGroups(errors, [&](ValueRange in) {
    Value least = in[0], best = getScale(in[kTries], 0);
    for (size_t attempt = 1; attempt < kTries; ++attempt) {
      best = b.select(b.isBelow(in[attempt], least),
                      getScale(in[kTries], attempt), best);
      least = b.min(least, in[attempt]);
    }
    return best;
  });
  Value levels = mapElements(weight, scales, b.getI8Type(), [&](ValueRange in) {
    return b.convert(findLevel(wide(in[0]), wide(in[1]), -127, 127),
                     b.getI8Type());
  });
  return decode(levels, scales);
}

/// The levels first span each group's range evenly. The scale and the offset
/// are then the line that fits the weights best at those levels.
Value Quantizer::buildInt4() {
  Values range =
      reduce({}, b.getF32Type(), {INFINITY, -INFINITY}, [&](ValueRange in) {
        return Values{arith::MinimumFOp::create(b, in[1], in[0]),
                      arith::MaximumFOp::create(b, in[2], in[0])};
      });
  Values sums = reduce(range, b.getF32Type(), {0, 0, 0, 0}, [&](ValueRange in) {
    Value above = b.sub(in[0], in[1]);
    Value level =
        findLevel(above, divide(b.sub(in[2], in[1]), real(15)), 0, 15);
    return Values{b.add(in[3], level), b.add(in[4], b.mul(level, level)),
                  b.add(in[5], above), b.add(in[6], b.mul(level, above))};
  });
  Value scales = mapGroups(sums, [&](ValueRange in) {
    Value spread = b.sub(b.mul(real(static_cast<double>(group)), in[1]),
                         b.mul(in[0], in[0]));
    return divide(b.sub(b.mul(real(static_cast<double>(group)), in[3]),
                        b.mul(in[0], in[2])),
                  arith::MaximumFOp::create(b, spread, real(1)));
  });
  Value offsets =
      mapGroups({range[0], sums[0], sums[2], scales}, [&](ValueRange in) {
        return b.add(in[0], divide(b.sub(in[2], b.mul(wide(in[3]), in[1])),
                                   real(static_cast<double>(group))));
      });
  Value levels = mapElements(
      weight, {scales, offsets}, b.getI8Type(), [&](ValueRange in) -> Value {
        Value level =
            findLevel(b.sub(wide(in[0]), wide(in[2])), wide(in[1]), 0, 15);
        // The mask shows how many bits a level needs.
        return arith::AndIOp::create(b, b.convert(level, b.getI8Type()),
                                     arith::ConstantIntOp::create(b, 15, 8));
      });
  return decode(levels, {scales, offsets});
}

/// What names the stored weight that `tensor` is, or is a slice of, in every
/// stage; or null.
static Attribute getWeightName(Value tensor) {
  if (auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>())
    tensor = slice.getSource();
  if (auto load = tensor.getDefiningOp<ml_program::GlobalLoadConstOp>())
    return load.getGlobal();
  if (!isStoredWeight(tensor))
    return {};
  auto argument = cast<BlockArgument>(tensor);
  DictionaryAttr source = cast<func::FuncOp>(argument.getOwner()->getParentOp())
                              .getArgAttrDict(argument.getArgNumber());
  auto stored = source.getAs<StringAttr>(attr::kInline);
  return stored ? FlatSymbolRefAttr::get(stored) : source.get(attr::kParam);
}

/// Whether it comes from stored floats, and not from levels or from nothing.
static bool isWorthQuantizing(Value tensor, int64_t dim) {
  auto type = cast<RankedTensorType>(tensor.getType());
  auto isWideFloat = [](Type element) {
    return element.isF32() || element.isFloat(16);
  };
  SetVector<Operation *> ops;
  if (!type.hasStaticShape() || !isWideFloat(type.getElementType()) ||
      type.getDimSize(dim) < kGroup ||
      type.getNumElements() < kLeastColumns * type.getDimSize(dim) ||
      !dependsOnlyOnWeights(tensor, &ops))
    return false;
  SetVector<Value> values;
  values.insert(tensor);
  for (Operation *op : ops)
    values.insert_range(getOperandsAndCaptures(op));
  return llvm::any_of(values, [&](Value value) {
    auto stored = dyn_cast<RankedTensorType>(value.getType());
    return stored && stored.hasStaticShape() &&
           stored.getNumElements() * 4 >= type.getNumElements() &&
           isWideFloat(stored.getElementType()) &&
           (isStoredWeight(value) ||
            value.getDefiningOp<arith::ConstantOp>() != nullptr);
  });
}

/// Each weight of a product, with the dimension that is summed over.
static llvm::MapVector<Value, int64_t> findWeights(ModuleOp module) {
  llvm::MapVector<Value, int64_t> weights;
  module.walk([&](ext::RoutedMatmulOp op) {
    if (isWorthQuantizing(op.getWeights(), 2))
      weights.insert({op.getWeights(), 2});
  });
  module.walk([&](linalg::GenericOp op) {
    std::optional<Contraction> found = Contraction::match(op);
    // A convolution's depth is in another order on each device.
    if (!found || dependsOnlyOnWeights(op.getResult(0)) ||
        !found->lhs.map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        !found->rhs.map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        (found->k.size() > 1 &&
         op.getStaticLoopRanges()[found->k.back()] % kGroup != 0))
      return;
    for (const Contraction::Factor *factor : {&found->lhs, &found->rhs})
      if (std::optional<unsigned> dim = factor->map.getResultPosition(
              getAffineDimExpr(found->k.back(), op.getContext()));
          dim && isWorthQuantizing(factor->source, *dim))
        weights.insert({factor->source, *dim});
  });
  return weights;
}

namespace {
struct QuantizePass : baton::impl::QuantizePassBase<QuantizePass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (bits != 4 && bits != 8) {
      emitError(module.getLoc(), "a weight can have 8 or 4 bits, not ")
          << bits.getValue();
      return signalPassFailure();
    }
    generalizeNamedOps(module);
    llvm::MapVector<Value, int64_t> weights = findWeights(module);
    if (weights.empty())
      emitWarning(module.getLoc(),
                  "nothing was quantised: no product directly reads a "
                  "weight of floats that is at least ")
          << kGroup << " deep and " << kLeastColumns << " wide";
    // A table that a product shares has the same values in every stage.
    DenseMap<Attribute, int64_t> dims;
    for (auto [weight, dim] : weights)
      if (Attribute name = getWeightName(weight))
        dims.try_emplace(name, dim);
    DenseSet<Attribute> tied;
    llvm::MapVector<Value, SmallVector<OpOperand *>> uses;
    for (Value weight : weights.keys())
      uses[weight] =
          llvm::to_vector(llvm::make_pointer_range(weight.getUses()));
    module.walk([&](tensor::ExtractOp read) {
      Value table = read.getTensor();
      Attribute name = getWeightName(table);
      if (!name || !dims.contains(name) || read.getIndices().size() != 2 ||
          dims[name] != 1 || !isMadeInEachRun(read) ||
          !isWorthQuantizing(table, 1))
        return;
      tied.insert(name);
      if (!weights.contains(table))
        uses[table].push_back(&read.getTensorMutable());
    });
    for (auto &[weight, own] : uses) {
      // A token's embedding is one row, whose errors nothing averages out.
      bool isInt8 = bits == 8 || tied.contains(getWeightName(weight));
      Quantizer quantizer(weight,
                          weights.contains(weight) ? weights[weight] : 1,
                          isInt8 ? kInt8Group : kGroup);
      Value left = isInt8 ? quantizer.buildInt8() : quantizer.buildInt4();
      for (OpOperand *use : own)
        use->set(left);
    }
  }
};
} // namespace
