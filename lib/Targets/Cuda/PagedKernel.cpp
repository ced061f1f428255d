// Generates attention over pages for a GPU.
//
// A block takes one head of one token past its keys, with a running softmax.
// Each thread scores one key. For the values, the threads form teams, each of
// which has a thread for each feature and sums a share of the keys.

#include "BlockBuilder.h"
#include "Kernels.h"
#include "Pages.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace mlir::baton;
using ext::kPageSlots;

namespace {
class PagedBuilder {
public:
  PagedBuilder(OpBuilder &builder, ext::PagedAttentionOp op,
               SymbolTable *kernels);

  Value countThreads();
  void build() { op->hasAttr(kStoresPages) ? storeToken() : attend(); }

private:
  void storeToken();
  Value score(Value key);
  void addValues(Value firstKey, MutableArrayRef<Value> sums);
  void storeResults(Value total, ValueRange sums);
  void attend();

  Value locateKey(Value key) {
    return pages.locate(token, b.div(key, kPageSlots),
                        b.div(head, pages.heads / pages.sharedHeads));
  }
  Value getFeature(int64_t round) {
    return b.add(b.rem(b.getThreadId(), teamSize), round * teamSize);
  }
  Value loadWide(Value buffer, ValueRange at) {
    return b.convert(b.load(buffer, at), f32);
  }

  BlockBuilder b;
  ext::PagedAttentionOp op;
  Pages pages;
  Type f32;
  int64_t teamSize;
  SmallVector<Value> grid;
  Pages::Token token;
  Value head, weights;
};
} // namespace

PagedBuilder::PagedBuilder(OpBuilder &builder, ext::PagedAttentionOp op,
                           SymbolTable *kernels)
    : b(builder, op, kernels), op(op), pages(b, op), f32(b.getF32Type()),
      teamSize(std::min(
          kBlock, static_cast<int64_t>(llvm::PowerOf2Ceil(pages.features)))),
      grid{pages.countRows(), pages.countColumns()} {
  if (!op->hasAttr(kStoresPages))
    grid.push_back(b.index(pages.heads));
}

Value PagedBuilder::countThreads() {
  Value threads = b.index(kBlock);
  for (Value size : grid)
    threads = b.mul(threads, size);
  return threads;
}

void PagedBuilder::storeToken() {
  SmallVector<Value> at = b.split(b.getBlockId(), grid);
  token = pages.getToken(at[0], at[1]);
  b.when(b.isBelow(-1, token.position), [&] {
    b.when(b.isEqual(b.getThreadId(), 0), [&] { pages.check(token); });
    for (bool isKey : {true, false}) {
      int64_t count = isKey ? pages.depth : pages.features;
      b.loop(b.getThreadId(), pages.sharedHeads * count, kBlock, {},
             [&](Value element) {
               Value own = b.div(element, count);
               Value page = b.div(token.position, kPageSlots);
               pages.store(token, own, isKey, b.rem(element, count),
                           pages.locate(token, page, own));
             });
    }
  });
  b.limitUnrolling(1);
}

/// It is -inf past the token's own position.
Value PagedBuilder::score(Value key) {
  Value result = b.real(f32, -INFINITY);
  b.branch(b.isBelow(token.position, key), result, [&](bool isPast) {
    if (isPast)
      return;
    Value place = b.add(locateKey(key), b.rem(key, kPageSlots));
    Value sum = b.real(f32, 0);
    b.loop(0, pages.depth, 1, sum, [&](Value step) {
      Value x = loadWide(op.getQuery(), {token.row, token.column, head, step});
      Value y =
          loadWide(pages.getElements(), b.add(place, b.mul(step, kPageSlots)));
      sum = math::FmaOp::create(b, x, y, sum);
    });
    result = pages.finishScore(sum);
  });
  return result;
}

void PagedBuilder::addValues(Value firstKey, MutableArrayRef<Value> sums) {
  Value count = b.min(b.sub(b.add(token.position, 1), firstKey), kBlock);
  b.loop(b.div(b.getThreadId(), teamSize), count, kBlock / teamSize, sums,
         [&](Value own) {
           Value key = b.add(firstKey, own);
           Value line = b.mul(b.rem(key, kPageSlots), pages.features);
           line = b.add(b.add(locateKey(key), line), pages.depth * kPageSlots);
           for (int64_t round : llvm::seq(std::ssize(sums))) {
             Value feature = b.min(getFeature(round), pages.features - 1);
             Value value = loadWide(pages.getElements(), b.add(line, feature));
             sums[round] = math::FmaOp::create(b, b.load(weights, own), value,
                                               sums[round]);
           }
         });
}

void PagedBuilder::storeResults(Value total, ValueRange sums) {
  Value isBlind = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, total,
                                        b.real(f32, 0));
  for (int64_t round : llvm::seq(std::ssize(sums))) {
    b.synchronize();
    b.store(sums[round], weights, b.getThreadId());
    b.synchronize();
    Value feature = getFeature(round);
    b.when(arith::AndIOp::create(b, b.isBelow(b.getThreadId(), teamSize),
                                 b.isBelow(feature, pages.features)),
           [&] {
             Value sum = b.real(f32, 0);
             b.loop(b.getThreadId(), kBlock, teamSize, sum, [&](Value part) {
               sum = b.sum(sum, b.load(weights, part));
             });
             sum =
                 b.choose(isBlind, total, arith::DivFOp::create(b, sum, total));
             b.store(b.convert(sum, getElementTypeOrSelf(op.getOutput())),
                     op.getOutput(), {token.row, token.column, head, feature});
           });
  }
}

void PagedBuilder::attend() {
  SmallVector<Value> at = b.split(b.getBlockId(), grid);
  token = pages.getToken(at[0], at[1]);
  head = at[2];
  weights = b.getShared("paged_weights", kBlock, f32);
  auto maximum = [&](Value x, Value y) -> Value {
    return arith::MaximumFOp::create(b, x, y);
  };
  // The largest score, the thread's part of the total weight, and its sums.
  SmallVector<Value> state(2 + llvm::divideCeil(pages.features, teamSize),
                           b.real(f32, 0));
  state[0] = b.real(f32, -INFINITY);
  if (Value sinks = op.getSinks()) {
    state[0] = loadWide(sinks, head);
    state[1] =
        b.choose(b.isEqual(b.getThreadId(), 0), b.real(f32, 1), state[1]);
  }
  b.loop(pages.getFirstVisible(token.position), b.add(token.position, 1),
         kBlock, state, [&](Value firstKey) {
           Value own = score(b.add(firstKey, b.getThreadId()));
           Value most = b.reduceBlock(maximum(own, state[0]), maximum);
           Value base =
               b.choose(arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ,
                                              most, b.real(f32, -INFINITY)),
                        b.real(f32, 0), most);
           auto weigh = [&](Value x) -> Value {
             return math::ExpOp::create(b, arith::SubFOp::create(b, x, base));
           };
           Value decay = weigh(std::exchange(state[0], most));
           for (Value &sum : llvm::drop_begin(state))
             sum = arith::MulFOp::create(b, sum, decay);
           Value weight = weigh(own);
           state[1] = b.sum(state[1], weight);
           b.store(weight, weights, b.getThreadId());
           b.synchronize();
           addValues(firstKey, MutableArrayRef(state).drop_front(2));
           b.synchronize();
         });
  storeResults(
      b.reduceBlock(state[1], [&](Value x, Value y) { return b.sum(x, y); }),
      ArrayRef(state).drop_front(2));
  b.limitUnrolling(4);
}

Value cuda::countThreads(OpBuilder &builder, ext::PagedAttentionOp op) {
  return PagedBuilder(builder, op, nullptr).countThreads();
}

void cuda::buildKernel(OpBuilder &builder, ext::PagedAttentionOp op,
                       SymbolTable &kernels) {
  PagedBuilder(builder, op, &kernels).build();
}
