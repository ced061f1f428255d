// Restates attention as a library takes it: a scale, a causal flag and a bias.

#include "Libraries/Libraries.h"
#include "LoopSpace.h"
#include "Weights/ScaledLevels.h"
#include "baton/Dialect/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::baton;

/// The largest head that cuDNN takes on any GPU, and what its size must be a
/// multiple of.
constexpr int64_t kMostFeatures = 256, kFeatureUnit = 8;

namespace {
class Restater {
public:
  explicit Restater(TiledAttentionOp op)
      : op(op), b(op), body(op.getScore().front()),
        maps(op.getMaps().getAsValueRange<AffineMapAttr>()),
        type(op.getOut().getType().getElementType()) {}

  bool matchLayout();
  bool matchScore();
  void rewrite();

private:
  Value getCounter(int64_t loop) {
    return body.getArguments().take_back(op.getDepthLoop() + 1)[loop];
  }
  bool isStrided(AffineMap map, int64_t step);
  void addCondition(Value condition, bool hides);
  bool matchStep(Value &score);
  SetVector<Value> findSlice(ValueRange roots);
  Access buildBias();

  TiledAttentionOp op;
  TensorBuilder b;
  Block &body;
  SmallVector<AffineMap> maps;
  Type type;
  int64_t batchLoop = -1, headLoop = -1, group = 1;
  double scale = 1;
  bool causal = false;
  /// What is added to a score, or null.
  Value term;
  /// Each with the value at which it hides a score.
  SmallVector<std::pair<Value, bool>> conditions;
};
} // namespace

/// Whether each index is linear in the loops, and moves only every `step`
/// heads.
bool Restater::isStrided(AffineMap map, int64_t step) {
  auto enter = [&](int64_t member) {
    if (headLoop < 0)
      return simplifyAffineMap(map);
    AffineExpr head = b.getAffineDimExpr(headLoop);
    return simplifyAffineMap(
        map.replace(head, head * step + member, map.getNumDims(), 0));
  };
  bool divides = false;
  enter(0).walkExprs([&](AffineExpr part) {
    divides |=
        isa<AffineBinaryOpExpr>(part) && part.getKind() > AffineExprKind::Mul;
  });
  return !divides && llvm::all_of(llvm::seq(step), [&](int64_t member) {
    return enter(member) == enter(0);
  });
}

bool Restater::matchLayout() {
  ArrayRef<int64_t> shape = op.getOut().getType().getShape();
  auto isHead = [](int64_t size) {
    return size <= kMostFeatures && size % kFeatureUnit == 0;
  };
  if (!type.isFloat(16) || !isHead(shape[op.getFeatureLoop()]) ||
      !isHead(op.getDepthAttr().getInt()) ||
      llvm::any_of(op.getInputs().take_front(3), [&](Value input) {
        return getElementTypeOrSelf(input) != type;
      }))
    return false;
  for (auto [loop, size] : llvm::enumerate(shape)) {
    if (size == 1 || loop == op.getQueryLoop() || loop == op.getFeatureLoop())
      continue;
    if (batchLoop >= 0)
      return false;
    batchLoop = std::exchange(headLoop, loop);
  }
  maps[1].walkExprs([&](AffineExpr part) {
    if (part.getKind() == AffineExprKind::FloorDiv)
      if (auto divisor = dyn_cast<AffineConstantExpr>(
              cast<AffineBinaryOpExpr>(part).getRHS()))
        group = divisor.getValue();
  });
  if (headLoop >= 0 && shape[headLoop] > 0 &&
      !maps[1].isFunctionOfDim(headLoop))
    group = shape[headLoop];
  return (group == 1 || (headLoop >= 0 && shape[headLoop] > 0 && group > 0 &&
                         shape[headLoop] % group == 0)) &&
         isStrided(maps[0], 1) && isStrided(maps[1], group) &&
         isStrided(maps[2], group) &&
         !maps[1].isFunctionOfDim(op.getQueryLoop()) &&
         !maps[2].isFunctionOfDim(op.getQueryLoop());
}

SetVector<Value> Restater::findSlice(ValueRange roots) {
  SetVector<Value> values(roots.begin(), roots.end());
  for (size_t i = 0; i < values.size(); ++i)
    if (Operation *step = Value(values[i]).getDefiningOp();
        step && step->getBlock() == &body)
      values.insert_range(step->getOperands());
  return values;
}

static Value skipIndexCast(Value value) {
  auto cast = value.getDefiningOp<arith::IndexCastOp>();
  return cast && cast.getIn().getType().isIndex() &&
                 cast.getType().getIntOrFloatBitWidth() >= 32
             ? cast.getIn()
             : value;
}

void Restater::addCondition(Value condition, bool hides) {
  Operation *step = condition.getDefiningOp();
  if (hides ? isa_and_present<arith::OrIOp>(step)
            : isa_and_present<arith::AndIOp>(step)) {
    for (Value part : step->getOperands())
      addCondition(part, hides);
    return;
  }
  if (auto test = dyn_cast_if_present<arith::CmpIOp>(step)) {
    using enum arith::CmpIPredicate;
    arith::CmpIPredicate shows =
        hides ? arith::invertPredicate(test.getPredicate())
              : test.getPredicate();
    Value lower = skipIndexCast(test.getLhs());
    Value upper = skipIndexCast(test.getRhs());
    if (shows == sge || shows == uge)
      std::swap(lower, upper);
    if (llvm::is_contained({sle, ule, sge, uge}, shows) &&
        lower == getCounter(op.getKeyLoop()) &&
        upper == getCounter(op.getQueryLoop())) {
      causal = true;
      return;
    }
  }
  conditions.emplace_back(condition, hides);
}

/// Takes the last step off `score`.
bool Restater::matchStep(Value &score) {
  Operation *step = score.getDefiningOp();
  auto varies = [&](Value value) {
    return findSlice(value).contains(body.getArgument(0));
  };
  if (!step || llvm::count_if(step->getOperands(), varies) != 1)
    return false;
  score = *llvm::find_if(step->getOperands(), varies);
  if (isa<arith::ExtFOp, arith::TruncFOp>(step))
    return step->getResultTypes()[0].getIntOrFloatBitWidth() >= 16;
  if (!isa<arith::MulFOp, arith::DivFOp, arith::AddFOp, arith::SelectOp>(step))
    return false;
  Value other = step->getOperands().back() == score
                    ? step->getOperand(step->getNumOperands() - 2)
                    : step->getOperands().back();
  APFloat constant(0.0);
  bool isConstant = matchPattern(other, m_ConstantFloat(&constant));
  if (isa<arith::MulFOp, arith::DivFOp>(step)) {
    bool divides = isa<arith::DivFOp>(step);
    double factor = constant.convertToDouble();
    scale *= divides ? 1 / factor : factor;
    return isConstant && std::isnormal(factor) && factor > 0 &&
           (!divides || score == step->getOperand(0));
  }
  if (auto choice = dyn_cast<arith::SelectOp>(step)) {
    if (!isConstant || !constant.isNegInfinity() ||
        score == choice.getCondition())
      return false;
    addCondition(choice.getCondition(), other == choice.getTrueValue());
    return true;
  }
  // The bias has the inputs' type, so any other term would be rounded.
  if (term || scale != 1)
    return false;
  term = skipWidening(other);
  return term.getType() == type;
}

bool Restater::matchScore() {
  for (Value score = body.getTerminator()->getOperand(0);
       score != body.getArgument(0);)
    if (!matchStep(score))
      return false;
  return true;
}

/// It has the loops that it varies along, and always the keys.
Access Restater::buildBias() {
  SmallVector<Value> roots(llvm::make_first_range(conditions));
  if (term)
    roots.push_back(term);
  SetVector<Value> slice = findSlice(roots);
  SmallVector<unsigned> inputs;
  for (unsigned input : llvm::seq<unsigned>(3, maps.size()))
    if (slice.contains(body.getArgument(input - 2)))
      inputs.push_back(input);

  SmallVector<OpFoldResult> all = b.getSizes(op.getOut()), sizes;
  all.push_back(getAsOpFoldResult(op.getKeys()));
  Indices loops, renumbered(op.getDepthLoop() + 1, b.getAffineConstantExpr(0));
  for (int64_t loop :
       {batchLoop, headLoop, op.getQueryLoopAttr().getInt(), op.getKeyLoop()}) {
    if (loop < 0)
      continue;
    bool varies = loop == op.getKeyLoop() || slice.contains(getCounter(loop)) ||
                  llvm::any_of(inputs, [&](unsigned input) {
                    return maps[input].isFunctionOfDim(loop);
                  });
    if (!varies)
      continue;
    renumbered[loop] = b.getAffineDimExpr(loops.size());
    loops.push_back(b.getAffineDimExpr(loop));
    sizes.push_back(all[loop]);
  }
  // An input may be longer than the loop that reads it.
  Value bias = b.generate(sizes, type, [&](ValueRange at) {
    IRMapping mapping;
    SmallVector<Value> counters;
    for (auto [loop, own] : llvm::enumerate(renumbered)) {
      counters.push_back(buildIndex(b, b.getLoc(), own, at));
      mapping.map(getCounter(static_cast<int64_t>(loop)), counters.back());
    }
    for (unsigned input : inputs)
      mapping.map(body.getArgument(input - 2),
                  b.read(op.getInputs()[input],
                         buildIndices(b, b.getLoc(), maps[input].getResults(),
                                      counters)));
    for (Operation &step : body.without_terminator())
      if (slice.contains(step.getResult(0)))
        b.clone(step, mapping);
    Value element = term ? mapping.lookupOrDefault(term) : b.real(type, 0);
    Value hidden = b.real(type, -INFINITY);
    for (auto [condition, hides] : conditions)
      element = b.select(mapping.lookupOrDefault(condition),
                         hides ? hidden : element, hides ? element : hidden);
    return element;
  });
  return {bias, loops};
}

void Restater::rewrite() {
  SmallVector<Value> inputs = op.getInputs().take_front(3);
  bool hasBias = term || !conditions.empty();
  Access bias = hasBias ? buildBias() : Access();
  maps.truncate(3);
  if (hasBias) {
    inputs.push_back(bias.tensor);
    maps.push_back(
        AffineMap::get(op.getDepthLoop() + 1, 0, bias.indices, b.getContext()));
  }
  op.getInputsMutable().assign(inputs);
  op.setMapsAttr(b.getAffineMapArrayAttr(maps));
  op.setLibraryAttr(LibraryAttentionAttr::get(b.getContext(),
                                              b.getF64FloatAttr(scale), causal,
                                              batchLoop, headLoop, group));

  Type wide = b.getF32Type();
  Block *score = b.createBlock(&op.getScore());
  Value product = score->addArgument(wide, b.getLoc());
  Value bound = hasBias ? b.convert(score->addArgument(type, b.getLoc()), wide)
                        : b.real(wide, 0);
  SmallVector<Value> counters;
  while (std::ssize(counters) <= op.getDepthLoop())
    counters.push_back(score->addArgument(b.getIndexType(), b.getLoc()));
  SmallVector<Value> yielded = {
      b.add(b.mul(product, b.real(wide, scale)), bound), bound};
  for (Value &value : yielded)
    if (causal)
      value = b.select(
          b.isBelow(counters[op.getQueryLoop()], counters[op.getKeyLoop()]),
          b.real(wide, -INFINITY), value);
  KernelYieldOp::create(b, yielded);
  body.erase();
}

void baton::restateAttention(TiledAttentionOp op) {
  if (Restater restater(op);
      !op.getLibrary() && restater.matchLayout() && restater.matchScore())
    restater.rewrite();
}
