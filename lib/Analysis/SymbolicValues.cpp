// The scalar half of SymbolicSizes: integer arithmetic to and from polynomials.

#include "baton/Analysis/SymbolicSizes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::baton;

/// Narrower integers wrap around where polynomials do not.
static bool is64Bit(Type type) { return type.isIndex() || type.isInteger(64); }

/// Repeated products would grow without bound, and no real size needs them.
static bool isSmall(const Polynomial &polynomial) {
  return polynomial.getTerms().size() <= 16 &&
         llvm::all_of(polynomial.getTerms(),
                      [](const auto &term) { return term.first.size() <= 8; });
}

Polynomial SymbolicSizes::getValue(OpFoldResult scalar) {
  if (std::optional<int64_t> constant = getConstantIntValue(scalar))
    return *constant;
  auto value = cast<Value>(scalar);
  auto known = valueOf.find(value);
  return known != valueOf.end() ? known->second : getOpaqueValue(value);
}

Polynomial SymbolicSizes::getOpaqueValue(Value value) {
  Operation *op = value.getDefiningOp();
  bool follows = op && op->getNumRegions() == 0 &&
                 isa_and_present<arith::ArithDialect, affine::AffineDialect,
                                 math::MathDialect>(op->getDialect()) &&
                 isMemoryEffectFree(op);
  std::vector<Polynomial> operands;
  for (unsigned i = 0; follows && i < op->getNumOperands(); ++i)
    follows =
        followsFromInputs(operands.emplace_back(getValue(op->getOperand(i))));
  if (!follows) {
    auto [entry, isNew] = opaqueSymbols.try_emplace({value, -1});
    if (isNew)
      entry->second =
          makeSymbol({{}, value, {}, /*followsFromInputs=*/false, {}});
    return entry->second;
  }
  // The same computation is the same symbol, in whichever stage it stands.
  auto [entry, isNew] = expressionSymbols.try_emplace(
      {op->getName().getAsOpaquePointer(),
       op->getAttrDictionary().getAsOpaquePointer(),
       value.getType().getAsOpaquePointer(),
       cast<OpResult>(value).getResultNumber(), operands});
  if (isNew)
    entry->second =
        makeSymbol({{}, value, {}, /*followsFromInputs=*/true, operands});
  return entry->second;
}

std::optional<InputDim>
SymbolicSizes::asInputSize(const Polynomial &polynomial) const {
  std::optional<unsigned> id = polynomial.asSymbol();
  return id && symbols[*id].input != kRows ? symbols[*id].input : std::nullopt;
}

bool SymbolicSizes::followsFromInputs(const Polynomial &polynomial) const {
  return llvm::all_of(polynomial.getTerms(), [&](const auto &term) {
    return llvm::all_of(
        term.first, [&](unsigned id) { return symbols[id].followsFromInputs; });
  });
}

std::optional<Polynomial> SymbolicSizes::divide(const Polynomial &lhs,
                                                const Polynomial &rhs) const {
  // Data may have wrapped around or be negative; sizes are neither.
  if (!followsFromInputs(lhs) || !followsFromInputs(rhs) ||
      isLess(lhs, 0) == true || isLess(rhs, 0) == true)
    return std::nullopt;
  return lhs.divideExactly(rhs);
}

/// Decides `lhs < rhs` from the fact that no tensor has 2^48 elements.
std::optional<bool> SymbolicSizes::isLess(const Polynomial &lhs,
                                          const Polynomial &rhs) const {
  if (lhs == rhs)
    return false;
  if (auto a = lhs.asConstant(), b = rhs.asConstant(); a && b)
    return *a < *b;
  std::map<Polynomial::Monomial, long double> difference;
  for (const auto &[monomial, coefficient] : lhs.getTerms())
    difference[monomial] += coefficient;
  for (const auto &[monomial, coefficient] : rhs.getTerms())
    difference[monomial] -= coefficient;
  long double low = 0;
  long double high = 0;
  for (const auto &[monomial, coefficient] : difference) {
    if (llvm::any_of(monomial, [&](unsigned id) { return !symbols[id].input; }))
      return std::nullopt;
    long double least = monomial.empty() ? coefficient : 0;
    long double most = monomial.empty() ? coefficient : coefficient * 0x1p48L;
    low += std::min(least, most);
    high += std::max(least, most);
  }
  if (high < 0 || low >= 0)
    return high < 0;
  return std::nullopt;
}

std::optional<Polynomial> SymbolicSizes::evaluate(AffineExpr expr,
                                                  unsigned dimCount,
                                                  ValueRange operands) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return getValue(operands[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return getValue(operands[dimCount + symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  std::optional<Polynomial> lhs = evaluate(binary.getLHS(), dimCount, operands);
  std::optional<Polynomial> rhs = evaluate(binary.getRHS(), dimCount, operands);
  if (!lhs || !rhs)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add)
    return *lhs + *rhs;
  if (expr.getKind() == AffineExprKind::Mul)
    return *lhs * *rhs;
  std::optional<Polynomial> quotient = divide(*lhs, *rhs);
  if (quotient && expr.getKind() == AffineExprKind::Mod)
    return 0;
  return quotient;
}

std::optional<Polynomial> SymbolicSizes::inferValue(Operation *op) {
  using Result = std::optional<Polynomial>;
  auto operand = [&](unsigned i) { return getValue(op->getOperand(i)); };
  // Unsigned order is signed order when neither side is negative.
  auto less = [&](unsigned i, unsigned j, bool isSigned) {
    bool comparable =
        isSigned || operand(i) == operand(j) ||
        (isLess(operand(i), 0) == false && isLess(operand(j), 0) == false);
    return comparable ? isLess(operand(i), operand(j)) : std::nullopt;
  };
  auto pick = [&](bool larger, bool isSigned) -> Result {
    if (less(0, 1, isSigned) == false)
      return operand(larger ? 0 : 1);
    if (less(1, 0, isSigned) == false)
      return operand(larger ? 1 : 0);
    return std::nullopt;
  };
  auto compare = [&](arith::CmpIPredicate predicate) -> std::optional<bool> {
    using enum arith::CmpIPredicate;
    if (predicate == eq || predicate == ne) {
      if (operand(0) == operand(1))
        return predicate == eq;
      if (less(0, 1, true) == true || less(1, 0, true) == true)
        return predicate == ne;
      return std::nullopt;
    }
    bool swapped = llvm::is_contained({sgt, ugt, sle, ule}, predicate);
    bool negated = llvm::is_contained({sge, uge, sle, ule}, predicate);
    std::optional<bool> holds =
        less(swapped ? 1 : 0, swapped ? 0 : 1,
             llvm::is_contained({slt, sle, sgt, sge}, predicate));
    return holds ? std::optional(*holds != negated) : std::nullopt;
  };

  if (auto cmp = dyn_cast<arith::CmpIOp>(op)) {
    std::optional<bool> holds = is64Bit(cmp.getLhs().getType())
                                    ? compare(cmp.getPredicate())
                                    : std::nullopt;
    // An i1 constant reads as -1 when it is true.
    return holds ? Result(*holds ? -1 : 0) : std::nullopt;
  }
  if (!is64Bit(op->getResult(0).getType()))
    return std::nullopt;
  Result result =
      TypeSwitch<Operation *, Result>(op)
          .Case([&](InputSizeOp size) {
            return getInputSize(
                {size.getInputAttr().getInt(), size.getDimAttr().getInt()});
          })
          .Case([&](tensor::DimOp dim) -> Result {
            RankedTensorType type = getTensorType(dim.getSource());
            std::optional<int64_t> index = dim.getConstantIndex();
            if (!type || !index || *index < 0 || *index >= type.getRank())
              return std::nullopt;
            return getSize(dim.getSource(), *index);
          })
          .Case<arith::IndexCastOp, arith::IndexCastUIOp>([&](auto) {
            return is64Bit(op->getOperand(0).getType()) ? Result(operand(0))
                                                        : std::nullopt;
          })
          .Case([&](arith::AddIOp) { return operand(0) + operand(1); })
          .Case([&](arith::SubIOp) { return operand(0) - operand(1); })
          .Case([&](arith::MulIOp) { return operand(0) * operand(1); })
          .Case<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp,
                arith::CeilDivSIOp, arith::CeilDivUIOp>(
              [&](auto) { return divide(operand(0), operand(1)); })
          .Case<arith::RemSIOp, arith::RemUIOp>([&](auto) {
            return divide(operand(0), operand(1)) ? Result(0) : std::nullopt;
          })
          .Case([&](arith::MaxSIOp) { return pick(true, true); })
          .Case([&](arith::MaxUIOp) { return pick(true, false); })
          .Case([&](arith::MinSIOp) { return pick(false, true); })
          .Case([&](arith::MinUIOp) { return pick(false, false); })
          .Case([&](arith::SelectOp) -> Result {
            if (std::optional<int64_t> condition = operand(0).asConstant())
              return operand(*condition ? 1 : 2);
            return operand(1) == operand(2) ? Result(operand(1)) : std::nullopt;
          })
          .Case([&](affine::AffineApplyOp apply) {
            return evaluate(apply.getMap().getResult(0),
                            apply.getMap().getNumDims(), apply.getOperands());
          })
          .Default(std::nullopt);
  return result && isSmall(*result) ? result : std::nullopt;
}

static Value castTo(OpBuilder &builder, Location loc, Value value, Type type) {
  if (value.getType() == type)
    return value;
  return arith::IndexCastOp::create(builder, loc, type, value);
}

Value SymbolicSizes::materializeSymbol(OpBuilder &builder, Location loc,
                                       unsigned id) {
  const Symbol &symbol = symbols[id];
  if (symbol.input == kRows)
    return MicrobatchOp::create(builder, loc).getRows();
  if (symbol.input)
    return InputSizeOp::create(builder, loc, symbol.input->input,
                               symbol.input->dim);
  if (symbol.dim)
    return tensor::DimOp::create(builder, loc, symbol.value, *symbol.dim);
  if (!symbol.followsFromInputs)
    return symbol.value;
  auto result = cast<OpResult>(symbol.value);
  SmallVector<Value> operands;
  for (auto [operand, type] :
       llvm::zip(symbol.operands, result.getOwner()->getOperandTypes()))
    operands.push_back(materialize(builder, loc, operand, type));
  Operation *copy = builder.clone(*result.getOwner());
  copy->setOperands(operands);
  return copy->getResult(result.getResultNumber());
}

Value SymbolicSizes::materialize(OpBuilder &builder, Location loc,
                                 const Polynomial &polynomial, Type type) {
  Type index = builder.getIndexType();
  type = type ? type : index;
  if (std::optional<int64_t> constant = polynomial.asConstant())
    return arith::ConstantOp::create(builder, loc,
                                     builder.getIntegerAttr(type, *constant));
  if (std::optional<unsigned> id = polynomial.asSymbol())
    return castTo(builder, loc, materializeSymbol(builder, loc, *id), type);
  Value sum = materialize(builder, loc, 0);
  for (const auto &[monomial, coefficient] : polynomial.getTerms()) {
    Value term = materialize(builder, loc, coefficient);
    for (unsigned id : monomial)
      term = builder.createOrFold<arith::MulIOp>(
          loc, materialize(builder, loc, Polynomial::symbol(id)), term);
    sum = builder.createOrFold<arith::AddIOp>(loc, term, sum);
  }
  return castTo(builder, loc, sum, type);
}
