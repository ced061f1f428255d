// Decomposes the ops that rest on sorting.
//
// A linalg op can read anywhere, but writes only its own element. So each
// element of a merge, or of a scatter's result, searches for its source. That
// needs no atomics, and gives the same answer on every device.

#include "Sorting.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::baton;

static SmallVector<Value> moveTo(ValueRange at, unsigned dim, Value position) {
  SmallVector<Value> moved(at);
  moved[dim] = position;
  return moved;
}

/// The first position from `low` up to `high` that `isPast`, or else `high`.
static Value search(TensorBuilder &b, Value low, Value high,
                    function_ref<Value(Value)> isPast) {
  return scf::WhileOp::create(
             b, TypeRange{low.getType(), high.getType()}, ValueRange{low, high},
             [&](OpBuilder &, Location, ValueRange ends) {
               scf::ConditionOp::create(b, b.isBelow(ends[0], ends[1]), ends);
             },
             [&](OpBuilder &, Location, ValueRange ends) {
               Value middle = arith::ShRUIOp::create(b, b.add(ends[0], ends[1]),
                                                     b.index(1));
               Value past = isPast(middle);
               Value from = b.select(past, ends[0], b.add(middle, b.index(1)));
               scf::YieldOp::create(
                   b, ValueRange{from, b.select(past, middle, ends[1])});
             })
      .getResult(0);
}

/// Whether the element at the first indices belongs strictly before the other.
using Precedes = function_ref<Value(ValueRange, ValueRange)>;

/// Merges each pair of neighbouring runs of `width` positions.
static Value mergeRuns(TensorBuilder &b, Value order,
                       ArrayRef<OpFoldResult> sizes, unsigned dim, Value width,
                       Precedes precedes) {
  Value count = b.toValue(sizes[dim]);
  Value last = b.sub(count, b.index(1));
  Value withinPair = b.sub(b.add(width, width), b.index(1));
  return b.generate(sizes, b.getIndexType(), [&](ValueRange at) {
    auto get = [&](Value position) {
      return b.read(order, moveTo(at, dim, b.min(position, last)));
    };
    auto overtakes = [&](Value right, Value left) {
      return precedes(moveTo(at, dim, get(right)), moveTo(at, dim, get(left)));
    };
    Value earlier = arith::AndIOp::create(b, at[dim], withinPair);
    Value begin = b.sub(at[dim], earlier);
    Value middle = b.min(b.add(begin, width), count);
    Value end = b.min(b.add(middle, width), count);
    // The runs' next elements are at `left` and at `sum - left`.
    Value sum = b.add(at[dim], middle);
    Value least = b.sub(at[dim], b.min(earlier, b.sub(end, middle)));
    Value left = search(b, least, b.min(at[dim], middle), [&](Value guess) {
      return overtakes(b.sub(b.sub(sum, guess), b.index(1)), guess);
    });
    Value right = b.sub(sum, left);
    Value next = b.select(overtakes(right, left), right, left);
    next = b.select(b.isBelow(left, middle), next, right);
    return get(b.select(b.isBelow(right, end), next, left));
  });
}

static Value count(TensorBuilder &b, ArrayRef<OpFoldResult> sizes,
                   unsigned dim) {
  return b.generate(sizes, b.getIndexType(),
                    [&](ValueRange at) { return at[dim]; });
}

/// Rearranges `positions`, which count along `dim`, by a stable merge sort.
static Value sortPositions(TensorBuilder &b, Value positions,
                           ArrayRef<OpFoldResult> sizes, unsigned dim,
                           Precedes precedes) {
  Value one = b.index(1);
  Value last =
      b.sub(b.createOrFold<arith::MaxUIOp>(b.toValue(sizes[dim]), one), one);
  Value zeros = b.createOrFold<math::CountLeadingZerosOp>(
      b.createOrFold<arith::IndexCastOp>(b.getI64Type(), last));
  Value levels = b.sub(b.index(64), b.toIndex(zeros));
  return scf::ForOp::create(
             b, b.index(0), levels, one, positions,
             [&](OpBuilder &, Location, Value level, ValueRange order) {
               Value width = arith::ShLIOp::create(b, one, level);
               scf::YieldOp::create(
                   b, mergeRuns(b, order[0], sizes, dim, width, precedes));
             })
      .getResult(0);
}

static Value sortByBody(TensorBuilder &b, ValueRange keys, unsigned dim,
                        Region &body) {
  auto compare = [&](ValueRange first, ValueRange second) {
    SmallVector<Value> elements;
    for (Value key : keys)
      elements.append({b.read(key, first), b.read(key, second)});
    return b.apply(body, elements);
  };
  SmallVector<OpFoldResult> sizes = b.getSizes(keys[0]);
  return sortPositions(b, count(b, sizes, dim), sizes, dim,
                       [&](ValueRange x, ValueRange y) {
                         // The body need not be strict.
                         Value backwards = compare(y, x);
                         return b.isBelow(backwards, compare(x, y));
                       });
}

/// Fills a tensor like `destination` from the first positions of `order`.
static Value gather(TensorBuilder &b, Value source, Value order, unsigned dim,
                    Value destination) {
  return b.generate(b.getSizes(destination), getElementTypeOrSelf(source),
                    [&](ValueRange at) {
                      return b.read(source, moveTo(at, dim, b.read(order, at)));
                    });
}

SmallVector<Value> baton::decompose(TensorBuilder &b, ext::SortOp op) {
  unsigned dim = op.getDimension();
  Value order = sortByBody(b, op.getOutputs(), dim, op.getRegion());
  return llvm::map_to_vector(op.getOutputs(), [&](Value source) {
    return gather(b, source, order, dim, source);
  });
}

SmallVector<Value> baton::decompose(TensorBuilder &b, ext::TopkOp op) {
  unsigned dim = op.getDimension();
  Value order = sortByBody(b, op.getInput(), dim, op.getRegion());
  Type integer = getElementTypeOrSelf(op.getIndices());
  return {gather(b, op.getInput(), order, dim, op.getValues()),
          b.generate(b.getSizes(op.getIndices()), integer, [&](ValueRange at) {
            return getValueOrCreateCastToIndexLike(b, b.getLoc(), integer,
                                                   b.read(order, at));
          })};
}

SmallVector<Value> baton::decompose(TensorBuilder &b, ext::ScatterOp op) {
  unsigned dim = op.getDimension();
  Value indices = op.getIndices();
  SmallVector<OpFoldResult> sizes = b.getSizes(indices);
  SmallVector<OpFoldResult> whole = b.getSizes(op.getOutput());
  Value updates = b.toValue(sizes[dim]), room = b.toValue(whole[dim]);
  auto getTarget = [&](ValueRange at) {
    return b.toIndex(b.read(indices, at));
  };
  Value positions = b.generate(sizes, b.getIndexType(), [&](ValueRange at) {
    cf::AssertOp::create(b, b.isBelow(getTarget(at), room),
                         "an index is out of range");
    return at[dim];
  });
  Value order =
      sortPositions(b, positions, sizes, dim, [&](ValueRange x, ValueRange y) {
        Value first = getTarget(x);
        return b.isBelow(first, getTarget(y));
      });

  Type element = getElementTypeOrSelf(op.getOutput());
  return {b.generate(whole, element, [&](ValueRange at) {
    SmallVector<Value> row(at);
    for (auto [index, size] : llvm::zip(row, sizes))
      if (isOneInteger(size))
        index = b.index(0);
    auto getUpdate = [&](Value rank) {
      return b.read(order, moveTo(row, dim, rank));
    };
    auto findFirstFrom = [&](Value low, Value target) {
      return search(b, low, updates, [&](Value rank) -> Value {
        return arith::CmpIOp::create(
            b, arith::CmpIPredicate::uge,
            getTarget(moveTo(row, dim, getUpdate(rank))), target);
      });
    };
    Value begin = findFirstFrom(b.index(0), at[dim]);
    Value end = findFirstFrom(begin, b.add(at[dim], b.index(1)));
    Value initial = b.read(op.getOutput(), at);
    return scf::ForOp::create(
               b, begin, end, b.index(1), initial,
               [&](OpBuilder &, Location, Value rank, ValueRange total) {
                 Value update =
                     b.read(op.getUpdates(), moveTo(at, dim, getUpdate(rank)));
                 scf::YieldOp::create(
                     b, b.apply(op.getRegion(), {update, total[0]}));
               })
        .getResult(0);
  })};
}
