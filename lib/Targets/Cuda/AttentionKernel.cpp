// Generates attention in tiles for a GPU, with a running softmax.
//
// A block takes a tile of queries past each tile of keys. Its threads form a
// square, in which each has a patch of the scores, and of the sums for the same
// queries. The factors pass through shared memory as f32.

#include "BlockBuilder.h"
#include "Kernels.h"

#include "baton/Dialect/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

#include <cmath>

using namespace mlir;
using namespace mlir::baton;

/// The side of the square of threads, of a patch, and of a tile.
constexpr int64_t kSide = 16, kPatch = 4, kTile = kSide * kPatch;
/// So much of the depth is in shared memory at a time.
constexpr int64_t kStageDepth = 32;
/// The padding spreads a column over the banks, and keeps the rows aligned.
constexpr int64_t kPitch = kTile + kPatch;
constexpr int64_t kStage = 2 * kStageDepth * kPitch;
/// Past these, blocks share out the features, and each computes the scores.
constexpr int64_t kMostFeatures = 2 * kTile;
/// A score that may be this low weighs nothing beside one that is above kSeen.
constexpr double kHidden = -1e30, kSeen = -1e29;

using Values = SmallVector<Value>;

namespace {
class AttentionBuilder {
public:
  AttentionBuilder(OpBuilder &builder, TiledAttentionOp op,
                   SymbolTable *kernels);

  Value countThreads();
  void build();

private:
  Value read(unsigned input, ValueRange at);
  Values locate(Value query, Value key, Value other = {});
  Values evaluateScore(Value product, int64_t down, int64_t along);
  Value isVisible(ArrayRef<Value> maxima);
  void fillStage(int64_t rows, int64_t columns,
                 function_ref<void(Value, Value)> copy);
  void addProducts(MutableArrayRef<Value> sums, ValueRange left,
                   ValueRange right);
  Values multiplyKeys();
  void takeWeights(ValueRange products, MutableArrayRef<Value> state);
  void addValues(MutableArrayRef<Value> sums);
  void storeResults(ArrayRef<Value> state);
  Value test(arith::CmpFPredicate predicate, Value x, double y) {
    return arith::CmpFOp::create(b, predicate, x, b.real(f32, y));
  }

  BlockBuilder b;
  TiledAttentionOp op;
  Type f32;
  unsigned queryLoop, featureLoop;
  int64_t features;
  /// The features of a block.
  int64_t width;
  Value queries;
  Values grid, counters;
  /// The first of the thread's rows and columns in a tile.
  Value row, column;
  Value firstKey, stage, weights;
};
} // namespace

AttentionBuilder::AttentionBuilder(OpBuilder &builder, TiledAttentionOp op,
                                   SymbolTable *kernels)
    : b(builder, op, kernels), op(op), f32(b.getF32Type()),
      queryLoop(op.getQueryLoop()), featureLoop(op.getFeatureLoop()),
      features(op.getOut().getType().getDimSize(featureLoop)),
      width(features > kTile ? kMostFeatures : kTile),
      queries(b.getSize(op.getOut(), queryLoop)) {
  for (int64_t loop : llvm::seq(op.getKeyLoop()))
    grid.push_back(b.getSize(op.getOut(), loop));
  grid[queryLoop] = b.ceilDiv(queries, kTile);
  grid[featureLoop] = b.ceilDiv(features, width);
}

Value AttentionBuilder::countThreads() {
  Value threads = b.index(kBlock);
  for (Value size : grid)
    threads = b.mul(threads, size);
  return threads;
}

Value AttentionBuilder::read(unsigned input, ValueRange at) {
  AffineMap map = cast<AffineMapAttr>(op.getMaps()[input]).getValue();
  return b.load(op.getInputs()[input],
                buildIndices(b, b.getLoc(), map.getResults(), at));
}

/// The counters for a query and a key of the tiles, or for the last that exist.
/// `other` is a step of the depth, and also a feature.
Values AttentionBuilder::locate(Value query, Value key, Value other) {
  Values at = counters;
  at[queryLoop] = b.min(b.add(at[queryLoop], query), b.sub(queries, 1));
  at.push_back(b.min(b.add(firstKey, key), b.sub(op.getKeys(), 1)));
  at.push_back(other ? other : b.index(0));
  if (other)
    at[featureLoop] = b.min(b.add(at[featureLoop], other), features - 1);
  return at;
}

/// What the region yields, or -inf past the last key.
Values AttentionBuilder::evaluateScore(Value product, int64_t down,
                                       int64_t along) {
  Value key = b.add(column, along);
  Values at = locate(b.add(row, down), key), arguments = {product};
  for (unsigned input : llvm::seq<unsigned>(3, op.getInputs().size()))
    arguments.push_back(read(input, at));
  arguments.append(at);
  IRMapping mapping;
  Block &body = op.getScore().front();
  mapping.map(body.getArguments(), arguments);
  for (Operation &step : body.without_terminator())
    b.clone(step, mapping);
  Value exists = b.isBelow(b.add(firstKey, key), op.getKeys());
  return llvm::map_to_vector(body.back().getOperands(), [&](Value yielded) {
    return b.choose(exists, mapping.lookupOrDefault(yielded),
                    b.real(f32, -INFINITY));
  });
}

/// Whether any score of the tile may count.
Value AttentionBuilder::isVisible(ArrayRef<Value> maxima) {
  if (op.getScore().front().back().getNumOperands() < 2)
    return arith::ConstantIntOp::create(b, 1, 1);
  auto either = [&](Value x, Value y) -> Value {
    return arith::OrIOp::create(b, x, y);
  };
  Value any = arith::ConstantIntOp::create(b, 0, 1);
  for (int64_t down : llvm::seq(kPatch)) {
    Value least = b.choose(test(arith::CmpFPredicate::OGT, maxima[down], kSeen),
                           b.real(f32, kHidden), b.real(f32, -INFINITY));
    for (int64_t along : llvm::seq(kPatch))
      any = either(any,
                   arith::CmpFOp::create(
                       b, arith::CmpFPredicate::UGT,
                       evaluateScore(b.real(f32, 0), down, along)[1], least));
  }
  return b.reduceBlock(any, either);
}

/// Neighbouring threads take neighbouring columns.
void AttentionBuilder::fillStage(int64_t rows, int64_t columns,
                                 function_ref<void(Value, Value)> copy) {
  b.synchronize();
  b.loop(b.getThreadId(), rows * columns, kBlock, {}, [&](Value place) {
    copy(b.div(place, columns), b.rem(place, columns));
  });
  b.synchronize();
}

void AttentionBuilder::addProducts(MutableArrayRef<Value> sums, ValueRange left,
                                   ValueRange right) {
  Value *sum = sums.begin();
  for (Value x : left)
    for (Value y : right) {
      *sum = math::FmaOp::create(b, x, y, *sum);
      ++sum;
    }
}

Values AttentionBuilder::multiplyKeys() {
  Values products(kPatch * kPatch, b.real(f32, 0));
  int64_t depth = op.getDepthAttr().getInt();
  int64_t part = std::min(depth, kStageDepth);
  b.loop(0, depth, part, products, [&](Value firstStep) {
    fillStage(kTile, part, [&](Value position, Value step) {
      Values at =
          locate(position, position, b.min(b.add(firstStep, step), depth - 1));
      for (unsigned input : {0, 1})
        b.store(
            b.convert(read(input, at), f32), stage,
            b.add(b.mul(b.add(step, input * kStageDepth), kPitch), position));
    });
    b.loop(0, b.min(b.sub(depth, firstStep), part), 1, products,
           [&](Value step) {
             Value line = b.mul(step, kPitch);
             Values left = b.loadAligned(stage, b.add(line, row), kPatch);
             line = b.add(line, kStageDepth * kPitch);
             addProducts(products, left,
                         b.loadAligned(stage, b.add(line, column), kPatch));
           });
  });
  return products;
}

/// The state is each query's maximum, the thread's part of its total weight,
/// and then its sums.
void AttentionBuilder::takeWeights(ValueRange products,
                                   MutableArrayRef<Value> state) {
  auto maximum = [&](Value x, Value y) -> Value {
    return arith::MaximumFOp::create(b, x, y);
  };
  std::array<Values, kPatch> byKey;
  int64_t each = width / kSide;
  for (int64_t down : llvm::seq(kPatch)) {
    Values scores;
    Value most = state[down];
    for (int64_t along : llvm::seq(kPatch))
      most =
          maximum(most, scores.emplace_back(evaluateScore(
                            products[down * kPatch + along], down, along)[0]));
    most = b.reduceLanes(most, kSide, maximum);
    Value base = b.choose(test(arith::CmpFPredicate::OEQ, most, -INFINITY),
                          b.real(f32, 0), most);
    auto weigh = [&](Value score) -> Value {
      return math::ExpOp::create(b, arith::SubFOp::create(b, score, base));
    };
    Value decay = weigh(std::exchange(state[down], most));
    Value &total = state[kPatch + down];
    total = arith::MulFOp::create(b, total, decay);
    for (Value &sum : state.slice(2 * kPatch + down * each, each))
      sum = arith::MulFOp::create(b, sum, decay);
    for (auto [own, score] : llvm::zip(byKey, scores))
      total = b.sum(total, own.emplace_back(weigh(score)));
  }
  for (int64_t along : llvm::seq(kPatch))
    b.storeAligned(byKey[along], weights,
                   b.add(b.mul(b.add(column, along), kPitch), row));
}

void AttentionBuilder::addValues(MutableArrayRef<Value> sums) {
  int64_t part = kTile * kTile / width;
  Value keys = b.min(b.sub(op.getKeys(), firstKey), kTile);
  b.loop(0, keys, part, sums, [&](Value first) {
    fillStage(part, width, [&](Value key, Value feature) {
      Values at = locate(b.index(0), b.add(first, key), feature);
      b.store(b.convert(read(2, at), f32), stage,
              b.add(b.mul(key, width), feature));
    });
    b.loop(0, b.min(b.sub(keys, first), part), 1, sums, [&](Value key) {
      Values values;
      for (int64_t start = 0; start < width; start += kTile)
        values.append(b.loadAligned(
            stage, b.add(b.mul(key, width), b.add(column, start)), kPatch));
      addProducts(sums,
                  b.loadAligned(weights,
                                b.add(b.mul(b.add(first, key), kPitch), row),
                                kPatch),
                  values);
    });
  });
}

void AttentionBuilder::storeResults(ArrayRef<Value> state) {
  const Value *sum = state.begin() + 2 * kPatch;
  for (int64_t down : llvm::seq(kPatch)) {
    Value total = b.reduceLanes(state[kPatch + down], kSide,
                                [&](Value x, Value y) { return b.sum(x, y); });
    Values at = counters;
    at[queryLoop] = b.add(at[queryLoop], b.add(row, down));
    for (int64_t own = 0; own < width / kSide; ++own, ++sum) {
      at[featureLoop] = b.add(b.add(counters[featureLoop], column),
                              own / kPatch * kTile + own % kPatch);
      b.when(arith::AndIOp::create(b, b.isBelow(at[queryLoop], queries),
                                   b.isBelow(at[featureLoop], features)),
             [&] {
               Value result = arith::DivFOp::create(b, *sum, total);
               if (op.getZeroIfBlind())
                 result = b.choose(test(arith::CmpFPredicate::OEQ, total, 0),
                                   total, result);
               b.store(b.convert(result, getElementTypeOrSelf(op.getOut())),
                       op.getOut(), at);
             });
    }
  }
}

void AttentionBuilder::build() {
  counters = b.split(b.getBlockId(), grid);
  counters[queryLoop] = b.mul(counters[queryLoop], kTile);
  counters[featureLoop] = b.mul(counters[featureLoop], width);
  row = b.mul(b.div(b.getThreadId(), kSide), kPatch);
  column = b.mul(b.rem(b.getThreadId(), kSide), kPatch);
  stage = b.getShared("stage", kStage, f32);
  weights = b.getShared("weights", kTile * kPitch, f32);

  Values state(kPatch, b.real(f32, -INFINITY));
  state.append(kPatch + kPatch * width / kSide, b.real(f32, 0));
  b.loop(0, op.getKeys(), kTile, state, [&](Value first) {
    firstKey = first;
    b.branch(isVisible(state), state, [&](bool counts) {
      if (!counts)
        return;
      takeWeights(multiplyKeys(), state);
      addValues(MutableArrayRef(state).drop_front(2 * kPatch));
    });
  });
  storeResults(state);
  b.limitUnrolling(2);
}

Value cuda::countThreads(OpBuilder &builder, TiledAttentionOp op) {
  return AttentionBuilder(builder, op, nullptr).countThreads();
}

void cuda::buildKernel(OpBuilder &builder, TiledAttentionOp op,
                       SymbolTable &kernels) {
  AttentionBuilder(builder, op, &kernels).build();
}
