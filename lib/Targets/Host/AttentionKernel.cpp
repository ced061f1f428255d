// Generates attention in tiles, with a running softmax.
//
// A task is a block of one head's queries, in panels. The lanes of a vector are
// queries, so the softmax never combines lanes, and both products broadcast an
// element of a key or a value. A tile is one panel against a stretch of keys.

#include "AttentionKernel.h"
#include "KernelBuilder.h"
#include "baton/Dialect/Utils.h"
#include "baton/Kernels/Decoding.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::baton;

using Predicate = arith::CmpFPredicate;
using Index = KernelBuilder::Index;
using Values = SmallVector<Value>;

/// So many queries share each copy of the keys and the values.
constexpr int64_t kBlockQueries = 192;
constexpr int64_t kTileKeys = 96;
constexpr int64_t kUnroll = 4;
/// A score below the first has no weight beside one above the second.
constexpr double kHidden = -1e30, kSeen = -1e29;

/// What a mask leaves of a tile, as bits that add up over its elements.
enum Sight : int64_t { Nothing = 0, Hidden = 1, Seen = 3 };

namespace {
class AttentionBuilder {
public:
  AttentionBuilder(OpBuilder &builder, TiledAttentionOp op,
                   const HostTarget &target);

  Value countTasks();
  void build(Value begin, Value end);

private:
  struct Tile {
    Value panel, firstQuery, queries, firstKey, keys;
  };

  void buildTask(Value task);
  void loadQueries();
  Value isAnyQueryBlind();
  void sweepKeys(Value end, Value wanted);
  void loadKeys(const Tile &tile);
  Value findSight(const Tile &tile);
  void computeScores(const Tile &tile);
  Values updateSoftmax(const Tile &tile);
  void addValues(const Tile &tile, ValueRange decays);
  void storeResults();

  Value read(unsigned input);
  Values evaluateScore(Value product);
  Values multiply(int64_t rows, function_ref<Value(int64_t, Value)> scalar,
                  Value panel, Value first, Value steps);
  Value exponentiate(Value x);
  Value place(Index row, Index lane) { return b.add(b.mul(row, width), lane); }
  Value placeQuery(Value query, int64_t rows, Index row);
  Value real(double value) {
    return arith::ConstantOp::create(
        b, b.getF32FloatAttr(static_cast<float>(value)));
  }
  Value test(Predicate predicate, Value x, double y) {
    return arith::CmpFOp::create(b, predicate, x, buildConstantLike(b, x, y));
  }
  Value select(Value condition, Value yes, Value no) {
    return arith::SelectOp::create(b, condition, yes, no);
  }

  KernelBuilder b;
  TiledAttentionOp op;
  int64_t depth, features, lanes, width, vectors, tileRows, tileKeys, panels;
  Value allQueries, blocks;
  /// Of the op's loops, as far as they have been entered.
  Values counters;
  /// Of the task.
  Value firstQuery, queries;
  /// On the stack. The first four have a panel for each of the task's.
  Value packedQueries, results, maxima, totals, keys, values, scores;
};
} // namespace

AttentionBuilder::AttentionBuilder(OpBuilder &builder, TiledAttentionOp op,
                                   const HostTarget &target)
    : b(builder, op), op(op), depth(static_cast<int64_t>(op.getDepth())),
      features(op.getOut().getType().getDimSize(op.getFeatureLoop())),
      lanes(target.getVectorBytes() / 4),
      width(target.choosePanelWidth(
          b.getF32Type(), op.getOut().getType().getDimSize(op.getQueryLoop()))),
      vectors(width / lanes), tileRows(target.getTileRows(vectors)),
      tileKeys(static_cast<int64_t>(llvm::alignTo(kTileKeys, tileRows))),
      panels(llvm::divideCeilSigned(kBlockQueries, width)),
      allQueries(b.getSize(op.getOut(), op.getQueryLoop())),
      blocks(b.ceilDiv(allQueries, panels * width)) {}

Value AttentionBuilder::countTasks() {
  Value tasks = blocks;
  for (uint64_t loop : llvm::seq<uint64_t>(op.getKeyLoop()))
    if (loop != op.getQueryLoop() && loop != op.getFeatureLoop())
      tasks = b.mul(tasks, b.getSize(op.getOut(), loop));
  return tasks;
}

Value AttentionBuilder::read(unsigned input) {
  AffineMap map = cast<AffineMapAttr>(op.getMaps()[input]).getValue();
  Value element =
      b.load(op.getInputs()[input],
             buildIndices(b, b.getLoc(), map.getResults(), counters));
  return input >= 3 ? element
                    : convertScalarToDtype(b, b.getLoc(), element,
                                           b.getF32Type(), false);
}

/// The score, and its bound if there is one. What is not used is dropped later.
Values AttentionBuilder::evaluateScore(Value product) {
  Values arguments = {product};
  for (unsigned input : llvm::seq<unsigned>(3, op.getInputs().size()))
    arguments.push_back(read(input));
  arguments.append(counters);
  Block &body = op.getScore().front();
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &step : body.without_terminator())
    b.clone(step, mapping);
  return llvm::map_to_vector(
      body.getTerminator()->getOperands(),
      [&](Value yielded) { return mapping.lookupOrDefault(yielded); });
}

/// In a buffer whose panels have so many `rows`.
Value AttentionBuilder::placeQuery(Value query, int64_t rows, Index row) {
  Value first = b.mul(b.div(query, width), rows);
  Value line = b.add(first, row);
  return place(line, b.rem(query, width));
}

void AttentionBuilder::loadQueries() {
  Value used = b.ceilDiv(queries, width);
  auto fill = [&](Value buffer, Value first, Value end, double value) {
    b.loop(b.mul(first, width), b.mul(end, width), lanes, {},
           [&](Value at) { b.store(b.splat(real(value), lanes), buffer, at); });
  };
  Value zero = b.index(0), whole = b.mul(b.div(queries, width), depth);
  fill(packedQueries, whole, b.mul(used, depth), 0);
  fill(results, zero, b.mul(used, features), 0);
  fill(maxima, zero, used, -INFINITY);
  fill(totals, zero, used, 0);
  b.loop(queries, [&](Value query) {
    counters[op.getQueryLoop()] = b.add(firstQuery, query);
    b.loop(depth, [&](Value step) {
      counters[op.getDepthLoop()] = step;
      Value element = read(0);
      b.store(element, packedQueries, placeQuery(query, depth, step));
    });
  });
  counters[op.getDepthLoop()] = zero;
}

void AttentionBuilder::loadKeys(const Tile &tile) {
  b.loop(tile.keys, [&](Value key) {
    counters[op.getKeyLoop()] = b.add(tile.firstKey, key);
    auto copy = [&](unsigned input, Value buffer, int64_t loop, int64_t count) {
      Value outside = counters[loop];
      b.loop(count, [&](Value i) {
        counters[loop] = i;
        Value element = read(input);
        b.store(element, buffer, b.add(b.mul(key, count), i));
      });
      counters[loop] = outside;
    };
    copy(1, keys, op.getDepthLoop(), depth);
    copy(2, values, op.getFeatureLoop(), features);
  });
}

/// It stops looking at the first key that some query sees.
Value AttentionBuilder::findSight(const Tile &tile) {
  auto constant = [&](Sight sight) -> Value {
    return arith::ConstantIntOp::create(b, sight, 32);
  };
  Value found = b.allocate(1, b.getI32Type()), first = b.index(0);
  b.store(constant(Nothing), found, first);
  b.specialize(tile.queries, width, [&](Value count) {
    b.loop(tile.keys, [&](Value key) {
      counters[op.getKeyLoop()] = b.add(tile.firstKey, key);
      Value sight = b.load(found, first);
      b.when(b.isBelow(sight, constant(Seen)), [&] {
        b.loop(0, count, 1, sight, [&](Value lane) {
          counters[op.getQueryLoop()] = b.add(tile.firstQuery, lane);
          Value bound = evaluateScore(real(0))[1];
          Value own = select(test(Predicate::OGT, bound, -INFINITY),
                             constant(Hidden), constant(Nothing));
          own =
              select(test(Predicate::UGT, bound, kHidden), constant(Seen), own);
          sight = arith::OrIOp::create(b, sight, own);
        });
        b.store(sight, found, first);
      });
    });
  });
  return arith::IndexCastOp::create(b, b.getIndexType(), b.load(found, first));
}

/// Sums `scalar(row, step)` times the lines of `panel` from `first` on.
Values AttentionBuilder::multiply(int64_t rows,
                                  function_ref<Value(int64_t, Value)> scalar,
                                  Value panel, Value first, Value steps) {
  Values sums(rows * vectors, b.zeros(b.getF32Type(), lanes));
  b.sweep(steps, kUnroll, isZeroInteger(b.rem(steps, kUnroll)), sums,
          [&](Value step) {
            Values line;
            for (int64_t vector : llvm::seq(vectors))
              line.push_back(b.loadVector(
                  panel, place(b.add(first, step), vector * lanes), lanes));
            for (int64_t row : llvm::seq(rows))
              for (Value factor = b.splat(scalar(row, step), lanes);
                   int64_t vector : llvm::seq(vectors)) {
                Value &sum = sums[row * vectors + vector];
                sum = b.multiplyAdd(factor, line[vector], sum);
              }
          });
  return sums;
}

void AttentionBuilder::computeScores(const Tile &tile) {
  b.loop(0, tile.keys, tileRows, {}, [&](Value firstRow) {
    Value start = b.mul(firstRow, depth), first = b.mul(tile.panel, depth);
    Values sums = multiply(
        tileRows,
        [&](int64_t row, Value step) {
          return b.load(keys, b.add(b.add(start, step), row * depth));
        },
        packedQueries, first, b.index(depth));
    for (int64_t i : llvm::seq(std::ssize(sums)))
      b.store(sums[i], scores, place(firstRow, i * lanes));
  });
  b.specialize(tile.queries, width, [&](Value count) {
    b.loop(tile.keys, [&](Value key) {
      counters[op.getKeyLoop()] = b.add(tile.firstKey, key);
      b.loop(count, [&](Value lane) {
        counters[op.getQueryLoop()] = b.add(tile.firstQuery, lane);
        Value at = place(key, lane);
        b.store(evaluateScore(b.load(scores, at))[0], scores, at);
      });
    });
  });
}

/// For x up to 0, or NaN. What would not be a normal number is 0.
Value AttentionBuilder::exponentiate(Value x) {
  auto constant = [&](double value) { return buildConstantLike(b, x, value); };
  // Adding this leaves the nearest integer, and f32's bias, in the lowest bits.
  constexpr double kRounder = 0x1.8p23 + 127;
  constexpr int kDegree = 6;
  Value isSmall = test(Predicate::OLT, x, -87);
  x = select(isSmall, constant(0), x);
  Value log2e = constant(std::numbers::log2e), rounder = constant(kRounder);
  Value rounded = b.multiplyAdd(x, log2e, rounder);
  Value whole = arith::SubFOp::create(b, rounded, rounder);
  Value rest = b.multiplyAdd(whole, constant(-std::numbers::ln2), x);
  Value series = constant(1 / std::tgamma(kDegree + 1));
  for (int power = kDegree; power-- > 0;)
    series = b.multiplyAdd(series, rest, constant(1 / std::tgamma(power + 1)));
  Value bits = arith::BitcastOp::create(
      b, VectorType::get(lanes, b.getI32Type()), rounded);
  bits = arith::ShLIOp::create(b, bits, buildConstantLike(b, bits, 23));
  Value power = arith::MulFOp::create(
      b, series, arith::BitcastOp::create(b, x.getType(), bits));
  return select(isSmall, constant(0), power);
}

/// Turns the scores into weights beside the largest so far. Gives the factors
/// by which the earlier weights shrink.
Values AttentionBuilder::updateSoftmax(const Tile &tile) {
  auto load = [&](Value buffer, Value row, int64_t vector) {
    return b.loadVector(buffer, place(row, vector * lanes), lanes);
  };
  Values before, decays;
  for (int64_t vector : llvm::seq(vectors))
    before.push_back(load(maxima, tile.panel, vector));
  Values largest = before;
  // A NaN is passed over here, and spreads through the weights.
  b.loop(0, tile.keys, 1, largest, [&](Value key) {
    for (int64_t vector : llvm::seq(vectors)) {
      Value score = load(scores, key, vector), &most = largest[vector];
      most = select(arith::CmpFOp::create(b, Predicate::OGT, score, most),
                    score, most);
    }
  });
  Value zeros = b.zeros(b.getF32Type(), lanes);
  for (int64_t vector : llvm::seq(vectors)) {
    Value most = largest[vector], at = place(tile.panel, vector * lanes);
    b.store(most, maxima, at);
    Value shift = select(test(Predicate::OEQ, most, -INFINITY), zeros, most);
    decays.push_back(
        exponentiate(arith::SubFOp::create(b, before[vector], shift)));
    Value total = zeros;
    b.loop(0, tile.keys, 1, total, [&](Value key) {
      Value weight = exponentiate(
          arith::SubFOp::create(b, load(scores, key, vector), shift));
      b.store(weight, scores, place(key, vector * lanes));
      total = b.sum(total, weight);
    });
    b.store(
        b.multiplyAdd(load(totals, tile.panel, vector), decays.back(), total),
        totals, at);
  }
  return decays;
}

void AttentionBuilder::addValues(const Tile &tile, ValueRange decays) {
  auto add = [&](Value firstFeature, int64_t rows) {
    Values sums = multiply(
        rows,
        [&](int64_t row, Value key) {
          return b.load(values,
                        b.add(b.add(b.mul(key, features), firstFeature), row));
        },
        scores, b.index(0), tile.keys);
    Value first = b.add(b.mul(tile.panel, features), firstFeature);
    for (int64_t i : llvm::seq(std::ssize(sums))) {
      Value at = place(first, i * lanes);
      b.store(b.multiplyAdd(b.loadVector(results, at, lanes),
                            decays[i % vectors], sums[i]),
              results, at);
    }
  };
  int64_t rest = features % tileRows;
  b.loop(0, features - rest, tileRows, {},
         [&](Value first) { add(first, tileRows); });
  if (rest > 0)
    add(b.index(features - rest), rest);
}

/// Takes the tiles of the `wanted` sight, or all if that is null.
void AttentionBuilder::sweepKeys(Value end, Value wanted) {
  b.loop(0, end, tileKeys, {}, [&](Value firstKey) {
    Tile tile;
    tile.firstKey = firstKey;
    tile.keys = b.min(b.sub(end, firstKey), tileKeys);
    Value taken = b.index(0);
    b.loop(0, queries, width, taken, [&](Value query) {
      tile.panel = b.div(query, width);
      tile.firstQuery = b.add(firstQuery, query);
      tile.queries = isZeroInteger(b.rem(allQueries, width))
                         ? b.index(width)
                         : b.min(b.sub(queries, query), width);
      Value takes = wanted ? b.isEqual(findSight(tile), wanted)
                           : arith::ConstantIntOp::create(b, 1, 1);
      b.when(takes, [&] {
        b.when(b.isEqual(taken, 0), [&] { loadKeys(tile); });
        computeScores(tile);
        addValues(tile, updateSoftmax(tile));
      });
      taken = b.choose(takes, 1, taken);
    });
  });
}

Value AttentionBuilder::isAnyQueryBlind() {
  Value found = arith::ConstantIntOp::create(b, 0, 1);
  b.loop(0, queries, 1, found, [&](Value query) {
    found = arith::OrIOp::create(
        b, found, test(Predicate::OLT, b.load(maxima, query), kSeen));
  });
  return found;
}

void AttentionBuilder::storeResults() {
  b.loop(queries, [&](Value query) {
    counters[op.getQueryLoop()] = b.add(firstQuery, query);
    Value total = b.load(totals, query);
    Value givesZero = op.getZeroIfBlind() ? test(Predicate::OEQ, total, 0)
                                          : b.isEqual(op.getKeys(), 0);
    Value factor = arith::DivFOp::create(b, real(1), total);
    factor = select(givesZero, real(0), factor);
    b.loop(features, [&](Value feature) {
      counters[op.getFeatureLoop()] = feature;
      Value mean = arith::MulFOp::create(
          b, b.load(results, placeQuery(query, features, feature)), factor);
      b.store(convertScalarToDtype(b, b.getLoc(), mean,
                                   getElementTypeOrSelf(op.getOut()), false),
              op.getOut(), ArrayRef(counters).take_front(op.getKeyLoop()));
    });
  });
}

void AttentionBuilder::buildTask(Value task) {
  counters.assign(op.getDepthLoop() + 1, b.index(0));
  // Under a causal mask the last block takes longest, so it goes first.
  Value count = b.max(blocks, 1), last = b.sub(count, 1);
  firstQuery = b.mul(b.sub(last, b.rem(task, count)), panels * width);
  queries = b.min(b.sub(allQueries, firstQuery), panels * width);
  Value rest = b.div(task, count);
  for (uint64_t loop = op.getKeyLoop(); loop-- > 0;)
    if (loop != op.getQueryLoop() && loop != op.getFeatureLoop()) {
      Value size = b.max(b.getSize(op.getOut(), loop), 1);
      counters[loop] = b.rem(rest, size);
      rest = b.div(rest, size);
    }
  loadQueries();
  if (op.getScore().front().getTerminator()->getNumOperands() == 1) {
    sweepKeys(op.getKeys(), {});
    return storeResults();
  }
  // A mask of large finite numbers still leaves weights to a query that has
  // nothing better. Only then are the hidden tiles taken, in a second pass.
  b.loop(2, [&](Value pass) {
    Value isFirst = b.isEqual(pass, 0);
    Value runs = arith::OrIOp::create(b, isFirst, isAnyQueryBlind());
    Value end = b.choose(runs, op.getKeys(), 0);
    sweepKeys(end, b.choose(isFirst, int64_t{Seen}, int64_t{Hidden}));
  });
  storeResults();
}

void AttentionBuilder::build(Value begin, Value end) {
  auto allocate = [&](int64_t count) {
    return b.allocate(count, b.getF32Type());
  };
  packedQueries = allocate(panels * depth * width);
  results = allocate(panels * features * width);
  maxima = allocate(panels * width);
  totals = allocate(panels * width);
  keys = allocate(tileKeys * depth);
  values = allocate(tileKeys * features);
  scores = allocate(tileKeys * width);
  b.loop(begin, end, 1, {}, [&](Value task) { buildTask(task); });
}

Value baton::countAttentionTasks(OpBuilder &builder, TiledAttentionOp op,
                                 const HostTarget &target) {
  return AttentionBuilder(builder, op, target).countTasks();
}

void baton::buildAttentionKernel(OpBuilder &builder, TiledAttentionOp op,
                                 Value begin, Value end,
                                 const HostTarget &target) {
  AttentionBuilder(builder, op, target).build(begin, end);
}
