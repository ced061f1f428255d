// The axis rules of the baton_ext ops, and the verifiers that follow from them.

#include "baton/Dialect/ExtOps.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::ext;

#include "baton/Dialect/ExtDialect.cpp.inc"

#define GET_OP_CLASSES
#include "baton/Dialect/ExtOps.cpp.inc"

void ExtDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "baton/Dialect/ExtOps.cpp.inc"
      >();
}

static ArrayRef<int64_t> getShape(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}

static LogicalResult verifyRanks(Operation *op, size_t least,
                                 StringRef because) {
  size_t rank = getShape(op->getOperand(0)).size();
  for (Value operand : op->getOperands())
    if (getShape(operand).size() != rank)
      return op->emitOpError() << "needs operands of one rank, but has ranks "
                               << rank << " and " << getShape(operand).size();
  if (rank < least)
    return op->emitOpError() << "needs a rank of at least " << least << " for "
                             << because << ", but has rank " << rank;
  return success();
}

static LogicalResult verifySizes(Operation *op) {
  SizeFacts facts;
  AxisRule rule = cast<AxisOpInterface>(op).getAxisRule(facts);
  LogicalResult result = success();
  rule.forEachEquality([&](AxisRule::Place a, AxisRule::Place b) {
    int64_t first = getShape(rule.getValue(a.port))[a.dim];
    int64_t second = getShape(rule.getValue(b.port))[b.dim];
    if (succeeded(result) && failed(verifyCompatibleDims({first, second})))
      result = op->emitOpError()
               << "needs dimension " << a.dim << " of operand " << a.port
               << " to equal dimension " << b.dim << " of operand " << b.port
               << ", but they are " << first << " and " << second;
  });
  return result;
}

/// The body takes two elements of each of `sources`.
template <typename Op>
static LogicalResult verifyAlongDimension(Op op, ValueRange sources,
                                          Type yielded) {
  SmallVector<Type> arguments;
  for (Value source : sources)
    arguments.append(2, getElementTypeOrSelf(source));
  Block &body = op.getRegion().front();
  if (!llvm::equal(body.getArgumentTypes(), arguments) || body.empty() ||
      !llvm::equal(body.back().getOperandTypes(), ArrayRef(yielded)))
    return op.emitOpError() << "needs a body that takes " << arguments
                            << " and yields " << yielded;
  if (failed(verifyRanks(op, op.getDimension() + 1, "its dimension")))
    return failure();
  return verifySizes(op);
}

static bool isBroadcast(Value narrow, Value wide, int64_t dim) {
  return getShape(narrow)[dim] == 1 && getShape(wide)[dim] != 1;
}

constexpr StringLiteral kRepeatsOneRow = "it repeats one row for all";

/// All dimensions but one are parallel. Along that one, the operands from
/// `firstOther` on have a size of their own.
static AxisRule getRuleAlong(Operation *op, int64_t along, unsigned firstOther,
                             StringRef reason, OpOperand *broadcast = nullptr) {
  AxisRule rule(op);
  for (int64_t dim : llvm::seq(std::ssize(getShape(op->getOperand(0))))) {
    unsigned factor = dim == along ? rule.addMixed(reason) : rule.addParallel();
    for (OpOperand &operand : op->getOpOperands()) {
      if (dim == along && operand.getOperandNumber() == firstOther)
        factor = rule.addMixed(reason);
      bool repeats = &operand == broadcast && dim != along &&
                     isBroadcast(operand.get(), op->getOperand(0), dim);
      rule.append(operand.getOperandNumber(),
                  repeats ? rule.addMixed(kRepeatsOneRow) : factor);
    }
  }
  rule.copyDestinations();
  return rule;
}

AxisRule ScanOp::getAxisRule(SizeFacts &) {
  return getRuleAlong(*this, getDimension(), 0, "it accumulates along {0}");
}

LogicalResult ScanOp::verify() {
  return verifyAlongDimension(*this, getInput(),
                              getElementTypeOrSelf(getInput()));
}

AxisRule SortOp::getAxisRule(SizeFacts &) {
  return getRuleAlong(*this, getDimension(), 0, "it sorts along {0}");
}

LogicalResult SortOp::verify() {
  if (getOutputs().empty())
    return emitOpError("needs a tensor to sort");
  return verifyAlongDimension(*this, getOutputs(),
                              IntegerType::get(getContext(), 1));
}

AxisRule TopkOp::getAxisRule(SizeFacts &) {
  return getRuleAlong(*this, getDimension(), 1, "it selects along {0}");
}

LogicalResult TopkOp::verify() {
  if (failed(verifyAlongDimension(*this, getInput(),
                                  IntegerType::get(getContext(), 1))))
    return failure();
  int64_t given = getShape(getInput())[getDimension()];
  int64_t wanted = getShape(getValues())[getDimension()];
  if (ShapedType::isStatic(given) && wanted > given)
    return emitOpError() << "cannot select " << wanted << " of " << given
                         << " elements";
  return success();
}

AxisRule ScatterOp::getAxisRule(SizeFacts &) {
  return getRuleAlong(*this, getDimension(), 2, "it scatters along {0}",
                      &getIndicesMutable());
}

LogicalResult ScatterOp::verify() {
  return verifyAlongDimension(*this, getUpdates(),
                              getElementTypeOrSelf(getUpdates()));
}

AxisRule RoutedMatmulOp::getAxisRule(SizeFacts &) {
  AxisRule rule(*this);
  unsigned row = rule.addParallel(), column = rule.addParallel();
  unsigned depth = rule.addReduced();
  unsigned matrix = rule.addMixed("it picks matrices along {0}");
  SmallVector<AxisRule::Dim> ports = {
      {row, depth}, {matrix, column, depth}, {row}, {row, column}};
  for (auto [port, factors] : llvm::enumerate(ports))
    for (unsigned factor : factors)
      rule.append(port, factor);
  rule.copyDestinations();
  return rule;
}

LogicalResult RoutedMatmulOp::verify() { return verifySizes(*this); }

AxisRule AttentionOp::getAxisRule(SizeFacts &) {
  constexpr StringLiteral kAttends = "it attends along {0}";
  constexpr unsigned kQuery = 0, kKey = 1, kValue = 2, kMask = 3;
  unsigned output = getOutputMutable().getOperandNumber();
  int64_t positions = std::ssize(getShape(getQuery())) - 2;
  AxisRule rule(*this);
  auto appendToMask = [&](int64_t dim, bool repeats, ArrayRef<unsigned> own) {
    if (getMask() && repeats && getShape(getMask())[dim] == 1)
      rule.append(kMask, rule.addMixed(kRepeatsOneRow));
    else if (getMask())
      rule.append(kMask, own);
  };
  for (int64_t dim : llvm::seq(positions)) {
    AxisRule::Dim factors = {rule.addParallel()};
    rule.append(kKey, factors);
    rule.append(kValue, factors);
    if (dim == positions - 1 &&
        failed(verifyCompatibleDims(
            {getShape(getQuery())[dim], getShape(getKey())[dim]})))
      factors.push_back(rule.addParallel());
    rule.append(kQuery, factors);
    rule.append(output, factors);
    appendToMask(dim, getShape(getQuery())[dim] != 1, factors);
  }
  unsigned queries = getCausal() ? rule.addMixed(kAttends) : rule.addParallel();
  unsigned keys = rule.addMixed(kAttends), depth = rule.addMixed(kAttends);
  unsigned features = rule.addParallel();
  for (auto [port, rows, columns] : {std::array{kQuery, queries, depth},
                                     {kKey, keys, depth},
                                     {kValue, keys, features},
                                     {output, queries, features}}) {
    rule.append(port, rows);
    rule.append(port, columns);
  }
  appendToMask(positions, getShape(getQuery())[positions] != 1, queries);
  appendToMask(positions + 1, getShape(getKey())[positions] != 1, keys);
  rule.copyDestinations();
  return rule;
}

LogicalResult AttentionOp::verify() {
  if (failed(verifyRanks(*this, 2, "positions and features")))
    return failure();
  if (size_t rank = getShape(getQuery()).size(); rank > 2) {
    int64_t heads = getShape(getQuery())[rank - 3];
    int64_t shared = getShape(getKey())[rank - 3];
    if (failed(verifyCompatibleDims({heads, shared})) &&
        (heads == 0 || shared == 0 || heads % shared != 0))
      return emitOpError() << "needs the query's heads to be a multiple of the "
                              "key's, but they are "
                           << heads << " and " << shared;
  }
  return verifySizes(*this);
}

AxisRule PagedAttentionOp::getAxisRule(SizeFacts &) {
  constexpr StringLiteral kAttends = "it attends along {0}";
  AxisRule rule(*this);
  auto mixed = [&] { return rule.addMixed(kAttends); };
  using Dims = SmallVector<AxisRule::Dim, 4>;
  AxisRule::Dim row = {rule.addParallel()}, column = {mixed()};
  AxisRule::Dim shared = {rule.addParallel()}, heads = {shared[0], mixed()};
  AxisRule::Dim depth = {mixed()}, features = {mixed()};
  SmallVector<Dims, 0> ports = {{row, column, heads, depth},
                                {row, column, shared, depth},
                                {row, column, shared, features},
                                {row, column},
                                {row, column},
                                Dims(1, {mixed()})};
  if (getSinks())
    ports.push_back({heads});
  ports.push_back({{mixed()}, shared, {mixed()}, {mixed()}});
  ports.push_back({row, column, heads, features});
  for (auto [port, dims] : llvm::enumerate(ports))
    for (const AxisRule::Dim &dim : dims)
      rule.append(port, dim);
  if (getNumResults() > 0)
    rule.copyDestinations();
  return rule;
}

void PagedAttentionOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (&operand != &getOutputMutable())
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}

LogicalResult PagedAttentionOp::verify() {
  constexpr int64_t kMostFeatures = 4096;
  for (Value operand : {getQuery(), getKey(), getValue()})
    if (getShape(operand)[2] < 1 || getShape(operand)[3] < 1 ||
        getShape(operand)[3] > kMostFeatures)
      return emitOpError() << "needs a static number of heads, each with 1 to "
                           << kMostFeatures << " features, but has a "
                           << operand.getType();
  int64_t heads = getShape(getQuery())[2], shared = getShape(getKey())[2];
  if (heads % shared != 0)
    return emitOpError() << "needs the query's heads to be a multiple of the "
                            "key's, but they are "
                         << heads << " and " << shared;
  int64_t both = getShape(getKey())[3] + getShape(getValue())[3];
  if (ArrayRef<int64_t> pages = getShape(getPages());
      pages[0] < 1 || pages[2] != both || pages[3] != kPageSlots)
    return emitOpError() << "needs a static number of pages of " << shared
                         << "x" << both << "x" << kPageSlots << ", but has a "
                         << getPages().getType();
  if (getCapAttr() && !(getCapAttr().getValueAsDouble() > 0))
    return emitOpError("needs a positive cap");
  return verifySizes(*this);
}
