// Generates attention over pages.
//
// A query is one head of one token. Queries that read the same keys share each
// load: the heads of a group, and neighbouring tokens of one sequence. The
// lanes of a vector are the slots of a page, and then the features of a value.

#include "PagedKernel.h"
#include "Pages.h"
#include "baton/Kernels/Decoding.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace mlir::baton;
using ext::kPageSlots;

using Predicate = arith::CmpFPredicate;
using Token = Pages::Token;
using Values = SmallVector<Value>;

/// The softmax is brought up to date after so many pages.
constexpr int64_t kStretchPages = 8;
constexpr int64_t kStretchKeys = kStretchPages * kPageSlots;
constexpr int64_t kUnroll = 4;
constexpr int64_t kMostColumns = 64;

namespace {
class PagedBuilder {
public:
  PagedBuilder(OpBuilder &builder, ext::PagedAttentionOp op,
               const HostTarget &target);

  Value countTasks();
  void build(Value begin, Value end);

private:
  /// Neighbouring tokens of a sequence, and some pages that they see.
  struct Stretch {
    Token token;
    int64_t queries;
    Value firstPage, pageCount;
    /// The positions that any of them sees.
    Value firstKey, endKey;
  };

  void storeToken(Value task);
  void buildTask(Value task);
  Value continuesSequence(const Token &first, Value count);
  void attend(const Token &first, int64_t count);
  void loadQueries(const Token &first, int64_t count);
  void multiplyKeys(const Stretch &stretch);
  void updateSoftmax(const Stretch &stretch, Value query);
  void addValues(const Stretch &stretch, Value firstColumn, int64_t columns);
  void storeResults(const Token &first, int64_t count);

  /// The indices of a query's feature in the op's operands.
  Values locateQuery(const Token &first, Value query, Value feature) {
    return {first.row, b.add(first.column, b.div(query, taskHeads)),
            b.add(firstHead, b.rem(query, taskHeads)), feature};
  }
  Value loadWide(Value at, int64_t lanes) {
    return pages.convert(b.loadVector(elements, at, lanes), b.getF32Type());
  }
  Value real(double value) {
    return arith::ConstantOp::create(
        b, b.getF32FloatAttr(static_cast<float>(value)));
  }
  Value larger(Value x, Value y) {
    return b.choose(arith::CmpFOp::create(b, Predicate::OGT, x, y), x, y);
  }

  KernelBuilder b;
  ext::PagedAttentionOp op;
  Pages pages;
  /// So many vectors of a page's width fit in the registers.
  int64_t mostQueries;
  int64_t taskHeads, taskTokens;
  Value elements, firstHead;
  /// On the stack. All but the last have a part for each query.
  Value queries, scores, results, maxima, totals, places;
};
} // namespace

PagedBuilder::PagedBuilder(OpBuilder &builder, ext::PagedAttentionOp op,
                           const HostTarget &target)
    : b(builder, op), op(op), pages(b, op),
      mostQueries(target.getVectorBytes() >= 64 ? 12 : 6),
      taskHeads(mostQueries) {
  while (pages.heads / pages.sharedHeads % taskHeads != 0)
    --taskHeads;
  taskTokens = mostQueries / taskHeads;
}

Value PagedBuilder::countTasks() {
  if (op->hasAttr(kStoresPages))
    return b.mul(pages.countRows(), pages.countColumns());
  Value blocks = b.ceilDiv(pages.countColumns(), taskTokens);
  return b.mul(b.mul(pages.countRows(), blocks), pages.heads / taskHeads);
}

void PagedBuilder::storeToken(Value task) {
  Value columns = pages.countColumns();
  Token token = pages.getToken(b.div(task, columns), b.rem(task, columns));
  b.when(b.isBelow(-1, token.position), [&] {
    pages.check(token);
    b.loop(pages.sharedHeads, [&](Value head) {
      Value place =
          pages.locate(token, b.div(token.position, kPageSlots), head);
      for (bool isKey : {true, false})
        b.loop(isKey ? pages.depth : pages.features, [&](Value feature) {
          pages.store(token, head, isKey, feature, place);
        });
    });
  });
}

void PagedBuilder::loadQueries(const Token &first, int64_t count) {
  b.loop(count, [&](Value query) {
    b.loop(pages.depth, [&](Value step) {
      Value element = b.load(op.getQuery(), locateQuery(first, query, step));
      b.store(pages.convert(element, b.getF32Type()), queries,
              b.add(b.mul(query, pages.depth), step));
    });
    b.loop(pages.features, [&](Value feature) {
      b.store(real(0), results, b.add(b.mul(query, pages.features), feature));
    });
    Value sinks = op.getSinks();
    Value head = locateQuery(first, query, {})[2];
    b.store(sinks ? pages.convert(b.load(sinks, head), b.getF32Type())
                  : real(-INFINITY),
            maxima, query);
    b.store(real(sinks ? 1 : 0), totals, query);
  });
}

void PagedBuilder::multiplyKeys(const Stretch &stretch) {
  // A few sums would wait for each other, so the steps take turns among more.
  int64_t count = stretch.queries;
  int64_t ways = std::clamp<int64_t>(mostQueries / count, 1, 2);
  Value head = b.div(firstHead, pages.heads / pages.sharedHeads);
  b.loop(stretch.pageCount, [&](Value page) {
    Value place =
        pages.locate(stretch.token, b.add(stretch.firstPage, page), head);
    b.store(place, places, page);
    Values sums(ways * count, b.zeros(b.getF32Type(), kPageSlots));
    int64_t turn = 0;
    b.sweep(b.index(pages.depth), kUnroll, pages.depth % kUnroll == 0, sums,
            [&](Value step) {
              Value keys =
                  loadWide(b.add(place, b.mul(step, kPageSlots)), kPageSlots);
              Value *sum = &sums[turn++ % ways * count];
              for (int64_t query : llvm::seq(count)) {
                Value factor =
                    b.load(queries, b.add(step, query * pages.depth));
                sum[query] = b.multiplyAdd(b.splat(factor, kPageSlots), keys,
                                           sum[query]);
              }
            });
    for (int64_t query : llvm::seq(count))
      b.store(ways == 1 ? sums[query] : b.sum(sums[query], sums[count + query]),
              scores, b.add(b.mul(page, kPageSlots), query * kStretchKeys));
  });
}

/// Turns a query's products into weights beside its largest score so far.
void PagedBuilder::updateSoftmax(const Stretch &stretch, Value query) {
  auto spread = [&](Value index) {
    return b.splat(arith::IndexCastOp::create(b, b.getI32Type(), index),
                   kPageSlots);
  };
  Value position = b.add(stretch.token.position, b.div(query, taskHeads));
  Value firstVisible = pages.getFirstVisible(position);
  Value slots = arith::ConstantOp::create(
      b, b.getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(kPageSlots))));
  auto locateScores = [&](Value page) {
    return b.add(b.mul(query, kStretchKeys), b.mul(page, kPageSlots));
  };
  Value before = b.load(maxima, query);
  Value largest = b.splat(before, kPageSlots);
  // A NaN is passed over here, and spreads through the weights.
  b.loop(0, stretch.pageCount, 1, largest, [&](Value page) {
    Value first = b.mul(b.add(stretch.firstPage, page), kPageSlots);
    Value isSeen =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ule,
                              b.sum(slots, spread(b.sub(first, firstVisible))),
                              spread(b.sub(position, firstVisible)));
    Value at = locateScores(page);
    Value score = pages.finishScore(b.loadVector(scores, at, kPageSlots));
    score = b.choose(isSeen, score, buildConstantLike(b, score, -INFINITY));
    b.store(score, scores, at);
    largest = larger(score, largest);
  });
  Value most = vector::ReductionOp::create(b, vector::CombiningKind::MAXNUMF,
                                           largest, arith::FastMathFlags::nnan);
  b.store(most, maxima, query);
  Value shift =
      b.choose(arith::CmpFOp::create(b, Predicate::OEQ, most, real(-INFINITY)),
               real(0), most);
  Value total = b.zeros(b.getF32Type(), kPageSlots);
  b.loop(0, stretch.pageCount, 1, total, [&](Value page) {
    Value at = locateScores(page);
    Value weights = math::ExpOp::create(
        b, arith::SubFOp::create(b, b.loadVector(scores, at, kPageSlots),
                                 b.splat(shift, kPageSlots)));
    b.store(weights, scores, at);
    total = b.sum(total, weights);
  });
  total = vector::ReductionOp::create(b, vector::CombiningKind::ADD, total,
                                      arith::FastMathFlags::reassoc);
  Value decay = math::ExpOp::create(b, arith::SubFOp::create(b, before, shift));
  auto shrink = [&](Value buffer, Value at) -> Value {
    return arith::MulFOp::create(b, b.load(buffer, at), decay);
  };
  b.store(b.sum(shrink(totals, query), total), totals, query);
  b.loop(pages.features, [&](Value feature) {
    Value at = b.add(b.mul(query, pages.features), feature);
    b.store(shrink(results, at), results, at);
  });
}

/// It skips the slots that no query sees, since those may hold anything.
void PagedBuilder::addValues(const Stretch &stretch, Value firstColumn,
                             int64_t columns) {
  auto locateSums = [&](int64_t query) {
    return b.add(firstColumn, query * pages.features);
  };
  Values sums;
  for (int64_t query : llvm::seq(stretch.queries))
    sums.push_back(b.loadVector(results, locateSums(query), columns));
  b.loop(0, stretch.pageCount, 1, sums, [&](Value page) {
    Value first = b.mul(b.add(stretch.firstPage, page), kPageSlots);
    Value place = b.add(b.add(b.load(places, page), firstColumn),
                        pages.depth * kPageSlots);
    Value begin = b.max(b.sub(stretch.firstKey, first), 0);
    Value end = b.min(b.sub(stretch.endKey, first), kPageSlots);
    b.loop(begin, end, 1, sums, [&](Value slot) {
      Value values =
          loadWide(b.add(place, b.mul(slot, pages.features)), columns);
      Value key = b.add(b.mul(page, kPageSlots), slot);
      for (int64_t query : llvm::seq(stretch.queries)) {
        Value weight = b.load(scores, b.add(key, query * kStretchKeys));
        sums[query] =
            b.multiplyAdd(b.splat(weight, columns), values, sums[query]);
      }
    });
  });
  for (int64_t query : llvm::seq(stretch.queries))
    b.store(sums[query], results, locateSums(query));
}

void PagedBuilder::storeResults(const Token &first, int64_t count) {
  b.loop(count, [&](Value query) {
    Value total = b.load(totals, query);
    Value factor =
        b.choose(arith::CmpFOp::create(b, Predicate::OEQ, total, real(0)),
                 real(0), arith::DivFOp::create(b, real(1), total));
    b.loop(pages.features, [&](Value feature) {
      Value sum = b.load(results, b.add(b.mul(query, pages.features), feature));
      b.store(pages.convert(arith::MulFOp::create(b, sum, factor),
                            getElementTypeOrSelf(op.getOutput())),
              op.getOutput(), locateQuery(first, query, feature));
    });
  });
}

/// Takes so many tokens, which continue one sequence. Padding sees no page.
void PagedBuilder::attend(const Token &first, int64_t count) {
  Stretch stretch{first, count * taskHeads, {}, {}, {}, {}};
  stretch.firstKey = pages.getFirstVisible(first.position);
  stretch.endKey = b.max(b.add(first.position, count), 0);
  Value endPage = b.ceilDiv(stretch.endKey, kPageSlots);
  int64_t columns = std::min(
      kMostColumns, kPageSlots * static_cast<int64_t>(llvm::bit_floor<uint64_t>(
                                     mostQueries / stretch.queries)));
  int64_t whole = pages.features / columns * columns;
  loadQueries(first, stretch.queries);
  b.loop(b.div(stretch.firstKey, kPageSlots), endPage, kStretchPages, {},
         [&](Value firstPage) {
           stretch.firstPage = firstPage;
           stretch.pageCount = b.min(b.sub(endPage, firstPage), kStretchPages);
           multiplyKeys(stretch);
           b.loop(stretch.queries,
                  [&](Value query) { updateSoftmax(stretch, query); });
           b.loop(0, whole, columns, {},
                  [&](Value column) { addValues(stretch, column, columns); });
           if (whole < pages.features)
             addValues(stretch, b.index(whole), pages.features - whole);
         });
  storeResults(first, stretch.queries);
}

Value PagedBuilder::continuesSequence(const Token &first, Value count) {
  Value holds = arith::AndIOp::create(b, b.isEqual(count, taskTokens),
                                      b.isBelow(-1, first.position));
  b.loop(1, count, 1, holds, [&](Value later) {
    Token token = pages.getToken(first.row, b.add(first.column, later));
    for (Value same : {b.isEqual(token.start, first.start),
                       b.isEqual(token.position, b.add(first.position, later))})
      holds = arith::AndIOp::create(b, holds, same);
  });
  return holds;
}

void PagedBuilder::buildTask(Value task) {
  Value blocks = b.ceilDiv(pages.countColumns(), taskTokens);
  Value column = b.mul(b.rem(task, blocks), taskTokens);
  Value rest = b.div(task, blocks);
  Value row = b.rem(rest, pages.countRows());
  firstHead = b.mul(b.div(rest, pages.countRows()), taskHeads);
  Token first = pages.getToken(row, column);
  if (taskTokens == 1)
    return attend(first, 1);
  Value count = b.min(b.sub(pages.countColumns(), column), taskTokens);
  b.branch(continuesSequence(first, count), [&](bool together) {
    if (together)
      return attend(first, taskTokens);
    b.loop(count, [&](Value later) {
      attend(pages.getToken(row, b.add(column, later)), 1);
    });
  });
}

void PagedBuilder::build(Value begin, Value end) {
  if (op->hasAttr(kStoresPages))
    return b.loop(begin, end, 1, {}, [&](Value task) { storeToken(task); });
  auto allocate = [&](int64_t each) {
    return b.allocate(mostQueries * each, b.getF32Type());
  };
  elements = pages.getElements();
  queries = allocate(pages.depth);
  scores = allocate(kStretchKeys);
  results = allocate(pages.features);
  maxima = allocate(1);
  totals = allocate(1);
  places = b.allocate(kStretchPages, b.getIndexType());
  b.loop(begin, end, 1, {}, [&](Value task) { buildTask(task); });
}

Value baton::countPagedTasks(OpBuilder &builder, ext::PagedAttentionOp op,
                             const HostTarget &target) {
  return PagedBuilder(builder, op, target).countTasks();
}

void baton::buildPagedKernel(OpBuilder &builder, ext::PagedAttentionOp op,
                             Value begin, Value end, const HostTarget &target) {
  PagedBuilder(builder, op, target).build(begin, end);
}
