// Writes out, as scalar code, how the ops that make a tensor compute one
// element.

#include "Element.h"
#include "baton/Dialect/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::baton;

/// Past so many scalar ops, what is left is read.
constexpr size_t kMaxCost = 512;

bool baton::isTotal(Value value) {
  return value.getDefiningOp<AcrossOp>() != nullptr;
}

Element::Element(Location loc, LoopSpace space, Filter filter,
                 ArrayRef<unsigned> row)
    : space(std::move(space)), filter(std::move(filter)), row(row), b(loc) {
  b.setInsertionPointToEnd(&block);
  while (block.getNumArguments() < this->space.getSizes().size())
    block.addArgument(b.getIndexType(), loc);
}

const Access *Element::getRead(Value value) const {
  auto argument = dyn_cast<BlockArgument>(value);
  size_t loops = space.getSizes().size();
  return argument && argument.getOwner() == &block &&
                 argument.getArgNumber() >= loops
             ? &reads[argument.getArgNumber() - loops]
             : nullptr;
}

Value Element::addRead(const Access &access, Type type) {
  reads.push_back(access);
  return block.addArgument(type, b.getLoc());
}

Value Element::trace(Access access) {
  while (Operation *view = access.tensor.getDefiningOp()) {
    if (!(isReshape(view) || isa<tensor::ExtractSliceOp>(view)) ||
        !filter(view) ||
        !(space.skipReshape(access) || space.skipSlice(access)))
      break;
    traced.insert(view);
  }
  std::pair key(access.tensor, space.getMap(access.indices));
  if (Value found = known.lookup(key))
    return found;
  Value value = lookInto(access);
  return known[key] =
             value ? value
                   : addRead(access, getElementTypeOrSelf(access.tensor));
}

static bool isStraightLine(linalg::GenericOp op) {
  return llvm::all_of(op.getBody()->without_terminator(), [](Operation &step) {
    return step.getNumRegions() == 0 && step.getNumResults() == 1 &&
           isMemoryEffectFree(&step) && !isa<AcrossOp>(step);
  });
}

Value Element::lookInto(const Access &access) {
  if (auto fill = access.tensor.getDefiningOp<linalg::FillOp>();
      fill && fill.value().getType() == getElementTypeOrSelf(access.tensor))
    return fill.value();
  if (SplatElementsAttr splat; matchPattern(access.tensor, m_Constant(&splat)))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  if (auto concat = access.tensor.getDefiningOp<tensor::ConcatOp>())
    return traceConcat(concat, access.indices);
  auto op = access.tensor.getDefiningOp<linalg::GenericOp>();
  if (!op || cost + op.getBody()->getOperations().size() > kMaxCost ||
      !isStraightLine(op) || !filter(op))
    return {};
  auto result = cast<OpResult>(access.tensor);
  std::optional<Indices> counters = space.findCounters(result, access.indices);
  if (!counters)
    return {};
  cost += op.getBody()->getOperations().size();
  if (llvm::is_contained(*counters, AffineExpr()))
    return traceReduction(result, access, *counters);
  traced.insert(op);
  IRMapping copies;
  return copy(
      op, op.getBody()->getTerminator()->getOperand(result.getResultNumber()),
      *counters, copies);
}

/// Every part is read, at an index that wraps around, and one is chosen.
Value Element::traceConcat(tensor::ConcatOp op, ArrayRef<AffineExpr> indices) {
  cost += 4 * op.getNumOperands();
  if (cost > kMaxCost || !filter(op) ||
      llvm::any_of(op.getOperandTypes(), [](Type type) {
        auto part = cast<ShapedType>(type);
        return !part.hasStaticShape() || part.getNumElements() == 0;
      }))
    return {};
  traced.insert(op);
  AffineExpr whole = indices[op.getDim()];
  Value position = buildIndex(b, b.getLoc(), whole, getCounters()), chosen;
  int64_t start = 0;
  for (Value part : op.getInputs()) {
    int64_t size = cast<ShapedType>(part.getType()).getDimSize(op.getDim());
    Access access{part, Indices(indices)};
    access.indices[op.getDim()] =
        space.simplify((whole + (size - start % size) % size) % size);
    Value own = trace(access);
    chosen = chosen ? b.select(b.isBelow(position, b.index(start)), chosen, own)
                    : own;
    start += size;
  }
  return chosen;
}

/// Any order will do, as long as each of the op's terms is taken once.
bool Element::mapToRow(linalg::GenericOp op, Indices &counters) const {
  SmallVector<int64_t> own, wanted;
  for (auto [counter, size] : llvm::zip(counters, op.getStaticLoopRanges()))
    if (!counter)
      own.push_back(size);
  Indices positions;
  for (unsigned loop : row)
    if (space.getSizes()[loop] != 1) {
      wanted.push_back(space.getSizes()[loop]);
      positions.push_back(space.getCounter(loop));
    }
  if (own != wanted) {
    auto isStatic = [](int64_t size) { return size > 0; };
    if (!llvm::all_of(own, isStatic) || !llvm::all_of(wanted, isStatic) ||
        llvm::product_of(own) != llvm::product_of(wanted))
      return false;
    positions = *space.split(*space.join(positions, wanted), own);
  }
  const AffineExpr *next = positions.begin();
  for (AffineExpr &counter : counters)
    counter = counter ? counter : *next++;
  return true;
}

static std::optional<Combiner> getCombiner(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Combiner>>(op)
      .Case([](arith::AddFOp) { return Combiner::Add; })
      .Case([](arith::MaximumFOp) { return Combiner::Maximum; })
      .Case([](arith::MinimumFOp) { return Combiner::Minimum; })
      .Case([](arith::MaxNumFOp) { return Combiner::MaxNum; })
      .Case([](arith::MinNumFOp) { return Combiner::MinNum; })
      .Default(std::nullopt);
}

Value Element::traceReduction(OpResult result, const Access &access,
                              Indices counters) {
  auto op = cast<linalg::GenericOp>(result.getOwner());
  unsigned number = result.getResultNumber();
  Value total = op.getRegionOutputArgs()[number];
  Operation *step =
      op.getBody()->getTerminator()->getOperand(number).getDefiningOp();
  std::optional<Combiner> combiner = step ? getCombiner(step) : std::nullopt;
  if (!combiner || !llvm::is_contained(step->getOperands(), total) ||
      llvm::any_of(
          row,
          [&](unsigned loop) { return dependsOn(access.indices, loop); }) ||
      !mapToRow(op, counters))
    return {};
  Value term = step->getOperand(step->getOperand(0) == total ? 1 : 0);
  // A term that reads a total depends on the order.
  DenseSet<Value> totals(llvm::from_range, op.getRegionOutputArgs());
  for (Operation &part : op.getBody()->without_terminator())
    if (llvm::any_of(part.getOperands(),
                     [&](Value operand) { return totals.contains(operand); }))
      totals.insert(part.getResult(0));
  if (totals.contains(term))
    return {};
  traced.insert(op);
  IRMapping copies;
  Value across = intern(AcrossOp::create(
      b, *combiner, copy(op, term, counters, copies), row.size()));
  copies.map(term, across);
  copies.map(total, trace({op.getOutputs()[number], access.indices}));
  return intern(b.clone(*step, copies));
}

Value Element::copy(linalg::GenericOp op, Value value,
                    ArrayRef<AffineExpr> counters, IRMapping &copies) {
  if (value.getParentBlock() != op.getBody() || copies.contains(value))
    return copies.lookupOrDefault(value);
  Value made;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    OpOperand *operand = op.getMatchingOpOperand(argument);
    AffineMap map = op.getMatchingIndexingMap(operand);
    made = op.isScalar(operand)
               ? operand->get()
               : trace({operand->get(),
                        space.compose(map.getResults(), counters)});
  } else if (auto index = value.getDefiningOp<linalg::IndexOp>()) {
    made = buildIndex(b, b.getLoc(), counters[index.getDim()], getCounters());
  } else {
    for (Value operand : value.getDefiningOp()->getOperands())
      copy(op, operand, counters, copies);
    made = intern(b.clone(*value.getDefiningOp(), copies));
  }
  copies.map(value, made);
  return made;
}

Value Element::intern(Operation *op) {
  for (Operation &other : llvm::drop_end(block))
    if (OperationEquivalence::isEquivalentTo(
            op, &other, OperationEquivalence::exactValueMatch, nullptr,
            OperationEquivalence::IgnoreLocations)) {
      op->erase();
      return other.getResult(0);
    }
  return op->getResult(0);
}

SetVector<Value> Element::findSlice(ValueRange roots,
                                    function_ref<bool(Value)> isEnd) {
  SetVector<Value> values(roots.begin(), roots.end());
  for (size_t i = 0; i < values.size(); ++i)
    if (Operation *op = Value(values[i]).getDefiningOp();
        op && op->getBlock() == &block && !(isEnd && isEnd(values[i])))
      values.insert_range(op->getOperands());
  return values;
}

SmallVector<Value> Element::findReads(ValueRange roots,
                                      function_ref<bool(Value)> isEnd) {
  SetVector<Value> slice = findSlice(roots, isEnd);
  SmallVector<Value> found;
  for (Value argument : block.getArguments())
    if (getRead(argument) && slice.contains(argument))
      found.push_back(argument);
  return found;
}

Indices Element::findIndices(Value root, function_ref<bool(Value)> isEnd) {
  Indices indices;
  for (Value value : findSlice(root, isEnd)) {
    auto argument = dyn_cast<BlockArgument>(value);
    if (!argument || argument.getOwner() != &block || (isEnd && isEnd(value)))
      continue;
    if (const Access *access = getRead(value))
      indices.append(access->indices);
    else
      indices.push_back(b.getAffineDimExpr(argument.getArgNumber()));
  }
  return indices;
}

SmallVector<Value> Element::emit(OpBuilder &builder, ValueRange roots,
                                 IRMapping &mapping) {
  SetVector<Value> slice =
      findSlice(roots, [&](Value value) { return mapping.contains(value); });
  for (Operation &op : block)
    if (slice.contains(op.getResult(0)) && !mapping.contains(op.getResult(0)))
      builder.clone(op, mapping);
  return llvm::map_to_vector(
      roots, [&](Value root) { return mapping.lookupOrDefault(root); });
}

Value Element::emitAt(TensorBuilder &builder, Value root, ValueRange counters,
                      IRMapping mapping) {
  mapping.map(block.getArguments().take_front(counters.size()), counters);
  for (Value value :
       findReads(root, [&](Value part) { return mapping.contains(part); })) {
    if (mapping.contains(value))
      continue;
    const Access &access = *getRead(value);
    mapping.map(value, builder.read(access.tensor,
                                    buildIndices(builder, builder.getLoc(),
                                                 access.indices, counters)));
  }
  return emit(builder, root, mapping)[0];
}
