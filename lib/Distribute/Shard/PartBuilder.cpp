// Builds the ops that give one rank its parts of tensors.

#include "PartBuilder.h"
#include "LocalSizes.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/State.h"
#include "baton/Dialect/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;

static RankedTensorType getLocalType(Value whole, const Part &part) {
  auto type = cast<RankedTensorType>(whole.getType());
  SmallVector<int64_t> shape(type.getShape());
  if (!type.isDynamicDim(part.axis.dim))
    shape[part.axis.dim] = shape[part.axis.dim] / part.count * part.each;
  return type.clone(shape);
}

static Value addArgument(func::FuncOp function, Type type,
                         ArrayRef<NamedAttribute> attributes, Location loc) {
  (void)function.insertArgument(
      function.getNumArguments(), type,
      DictionaryAttr::get(function.getContext(), attributes), loc);
  return function.getArguments().back();
}

Value shard::readRankIndex(TensorBuilder &b, func::FuncOp function) {
  Value rank = findRankIndex(function);
  if (!rank)
    rank = addArgument(function, RankedTensorType::get({}, b.getI64Type()),
                       b.getNamedAttr(attr::kRankIndex, b.getUnitAttr()),
                       function.getLoc());
  return b.toIndex(b.read(rank, {}));
}

Value PartBuilder::getStart(TensorBuilder &b, const Part &part) {
  return b.mul(readRankIndex(b, entry),
               b.index(*(part.axis.inner * part.each).asConstant()));
}

/// The part has static sizes.
Value PartBuilder::findWholeIndex(TensorBuilder &b, Value local,
                                  const Part &part) {
  auto count = [&](int64_t units) {
    return *(part.axis.inner * units).asConstant();
  };
  Value span = b.index(count(part.each)), first = b.index(count(part.first));
  if (part.axis.outer != 1) {
    first = b.add(first, b.mul(arith::DivUIOp::create(b, local, span),
                               b.index(count(part.count))));
    local = arith::RemUIOp::create(b, local, span);
  }
  return b.add(first, b.min(b.add(getStart(b, part), local),
                            b.index(count(part.used) - 1)));
}

Value PartBuilder::takeFromWeight(Value weight, const Part &part) {
  NamedAttrList attributes;
  if (auto load = weight.getDefiningOp<ml_program::GlobalLoadConstOp>())
    attributes.set(attr::kInline, load.getGlobal().getRootReference());
  else
    attributes =
        entry.getArgAttrDict(cast<BlockArgument>(weight).getArgNumber());
  int64_t inner = *part.axis.inner.asConstant();
  attributes.set(attr::kPart,
                 PartAttr::get(entry.getContext(), part.axis.dim,
                               *part.axis.outer.asConstant(),
                               part.count * inner, part.first * inner,
                               part.used * inner, part.each * inner));
  return addArgument(entry, getLocalType(weight, part), attributes,
                     weight.getLoc());
}

Value PartBuilder::cut(Value whole, const Part &part) {
  TensorBuilder b(whole.getLoc());
  b.setInsertionPointAfterValue(whole);
  RankedTensorType type = getLocalType(whole, part);
  SmallVector<OpFoldResult> shape = b.getSizes(whole);
  shape[part.axis.dim] = b.getIndexAttr(type.getDimSize(part.axis.dim));
  if (SplatElementsAttr splat; matchPattern(whole, m_Constant(&splat)))
    return arith::ConstantOp::create(b, splat.resizeSplat(type));
  return b.generate(shape, type.getElementType(), [&](ValueRange own) {
    SmallVector<Value> at(own);
    at[part.axis.dim] = findWholeIndex(b, at[part.axis.dim], part);
    return b.read(whole, at);
  });
}

Value PartBuilder::clearPadding(TensorBuilder &b, Value local,
                                const Part &part) {
  SmallVector<OpFoldResult> shape = b.getSizes(local);
  Type element = getElementTypeOrSelf(local);
  TensorBuilder::Access out{b.empty(shape, element), b.getLoops(shape.size())};
  return b.loop(
      TensorBuilder::Access{local, out.indices}, out, [&](ValueRange in) {
        Value own =
            b.add(getStart(b, part), linalg::IndexOp::create(b, part.axis.dim));
        Value isReal =
            b.isBelow(own, materialize(b, part.axis.inner * part.used));
        return SmallVector<Value>{
            b.select(isReal, in[0],
                     arith::ConstantOp::create(b, b.getZeroAttr(element)))};
      })[0];
}

void PartBuilder::divideBody(linalg::LinalgOp op, const Part &loop,
                             const Division &division, const IRMapping &copies,
                             const Reach &reach) {
  SmallVector<linalg::IndexOp> counters;
  op->walk([&](linalg::IndexOp counter) {
    if (counter.getDim() == loop.axis.dim)
      counters.push_back(counter);
  });
  for (linalg::IndexOp counter : counters) {
    TensorBuilder b(counter);
    counter.replaceAllUsesWith(
        findWholeIndex(b, linalg::IndexOp::create(b, loop.axis.dim), loop));
  }
  for (auto [old, part] : division.reads) {
    auto read = cast<tensor::ExtractOp>(copies.lookup(old.getOperation()));
    TensorBuilder b(read);
    read.getTensorMutable().set(build(old.getTensor(), part, reach));
    read.getIndicesMutable()[part.axis.dim].set(
        linalg::IndexOp::create(b, loop.axis.dim));
  }
}

Value PartBuilder::make(OpResult result, const Part &part,
                        const Division &division, const Reach &reach) {
  Operation *op = result.getOwner();
  auto paged = dyn_cast<ext::PagedAttentionOp>(op);
  ml_program::GlobalStoreOp store = paged ? findStoreOfPages(paged) : nullptr;
  TensorBuilder b(op);
  IRMapping copies;
  Operation *copy = b.clone(*op, copies);
  for (auto [use, own] : llvm::zip(copy->getOpOperands(), division.operands))
    if (own && (!paged || use.get() != paged.getPages()))
      use.set(build(use.get(), *own, reach));
  for (auto [whole, local, axis] :
       llvm::zip(op->getResults(), copy->getResults(), division.axes.results))
    if (axis) {
      local.setType(getLocalType(whole, part.at(*axis)));
      known[whole].emplace_back(part.at(*axis), local);
    }
  b.setInsertionPoint(copy);
  setLocalSizes(copy, division.axes, [&](const Axis &axis) {
    return materialize(b, part.at(axis).getLocalSize());
  });
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(copy);
      slice && !division.axes.factor) {
    SmallVector<int64_t> offsets(slice.getStaticOffsets());
    offsets[part.axis.dim] = 0;
    slice.setStaticOffsets(offsets);
  }
  if (auto loops = dyn_cast<linalg::LinalgOp>(copy))
    divideBody(loops, part.at(*division.axes.factor), division, copies, reach);
  if (store) {
    Type type = copy->getResult(0).getType();
    SymbolTableCollection symbols;
    store.getGlobalOp(symbols).setType(type);
    store.getValueMutable().set(copy->getResult(0));
    paged.getPages().setType(cast<ShapedType>(type));
  }
  return copy->getResult(result.getResultNumber());
}

Value PartBuilder::build(Value value, const Part &part, const Reach &reach) {
  for (const auto &[own, local] : known[value])
    if (own == part)
      return local;
  if (const Division *division = reach.findDivision(value, part))
    return make(cast<OpResult>(value), part, *division, reach);
  Value local =
      isStoredWeight(value) ? takeFromWeight(value, part) : cut(value, part);
  known[value].emplace_back(part, local);
  return local;
}
