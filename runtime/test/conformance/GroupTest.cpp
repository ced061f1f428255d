// The collectives of every driver, against sums and copies written out here.

#include "test/conformance/Conformance.h"

#include <algorithm>
#include <cmath>
#include <ranges>

using namespace baton;
using namespace baton::test;

/// Small enough for every type to hold the sums exactly.
static double getSmallOperand(int64_t rank, std::array<int64_t, 2> index) {
  return static_cast<double>((index[0] * 17 + index[1] * 5 + rank * 23) % 41) -
         20;
}

namespace {
/// A collective on matrices, as `BatonCollective` describes one.
struct Case {
  std::string_view element;
  int64_t reduction;
  int64_t split;
  int64_t concat;
  std::array<int64_t, 2> sizes{6, 9};
  double (*getOperand)(int64_t rank,
                       std::array<int64_t, 2> index) = getSmallOperand;
};

/// One rank's side of a case.
class Flight {
public:
  Flight(Endpoint &self, const Case &given);
  void start() { self.getGroup().start(exchange); }
  void check();

private:
  double getExpected(std::array<int64_t, 2> index) const;

  Endpoint &self;
  Case given;
  TensorType resultType;
  Transfer result;
  Exchange exchange;
};
} // namespace

static Tensor view(const TensorType &type, std::string &bytes) {
  Tensor tensor{type, {}};
  tensor.pointAt(reinterpret_cast<std::byte *>(bytes.data()));
  return tensor;
}

Flight::Flight(Endpoint &self, const Case &given)
    : self(self), given(given),
      resultType(makeType(given.element, {given.sizes[0], given.sizes[1]})) {
  std::string operand(resultType.getBytes(), 0);
  for (int64_t i = 0; i < given.sizes[0] * given.sizes[1]; ++i)
    view(resultType, operand)
        .setNumber(i, given.getOperand(
                          self.rank, {i / given.sizes[1], i % given.sizes[1]}));
  int64_t kind = given.element == "bf16"        ? BATON_ELEMENT_BFLOAT
                 : resultType.element.isFloat() ? BATON_ELEMENT_FLOAT
                                                : BATON_ELEMENT_SIGNED;
  exchange.describe({given.reduction, given.split, given.concat, kind,
                     static_cast<int64_t>(resultType.element.bytes), 2,
                     given.sizes.data(), self.place(operand)},
                    kRanks, resultType.shape);
  result.bytes = resultType.getBytes();
  result.data = self.place(std::string(result.bytes, '.'));
  exchange.result = &result;
  exchange.scratch =
      self.place(std::string(self.getGroup().getScratchBytes(exchange), '.'));
  self.getGroup().expect(exchange);
}

double Flight::getExpected(std::array<int64_t, 2> index) const {
  int64_t sender = 0;
  if (given.concat >= 0) {
    int64_t block = resultType.shape[given.concat] / kRanks;
    sender = index.at(given.concat) / block;
    index.at(given.concat) %= block;
  }
  if (given.split >= 0)
    index.at(given.split) += self.rank * given.sizes.at(given.split) / kRanks;
  double total = given.getOperand(sender, index);
  for (int rank = 1; rank < kRanks && given.concat < 0; ++rank) {
    double next = given.getOperand(rank, index);
    total = given.reduction == BATON_REDUCE_SUM || std::isnan(next)
                ? total + next
            : given.reduction == BATON_REDUCE_MAX ? std::max(total, next)
                                                  : std::min(total, next);
  }
  return total;
}

void Flight::check() {
  ASSERT_TRUE(self.getGroup().wait(exchange, Clock::now() + kPatience));
  EXPECT_TRUE(result.matched);
  Numbers expected;
  for (int64_t row = 0; row < resultType.shape[0]; ++row)
    for (int64_t column = 0; column < resultType.shape[1]; ++column)
      expected.push_back(getExpected({row, column}));
  std::string bytes = self.read(result.data, result.bytes);
  Numbers actual = getNumbers(view(resultType, bytes));
  // No NaN equals another.
  for (Numbers *numbers : {&actual, &expected})
    std::ranges::replace_if(
        *numbers, [](double x) { return std::isnan(x); }, HUGE_VAL);
  EXPECT_EQ(actual, expected)
      << given.element << ", reduction " << given.reduction << ", split "
      << given.split << ", concat " << given.concat << ", rank " << self.rank;
}

/// Rehearses the cases, starts them all, and checks the last one first.
static void fly(Endpoint &self, std::initializer_list<Case> cases) {
  std::deque<Flight> flights;
  for (const Case &each : cases)
    flights.emplace_back(self, each);
  self.setPhase(Accelerator::Phase::Sizing);
  self.getGroup().connect(/*sawEverything=*/true);
  self.setPhase(Accelerator::Phase::Running);
  std::ranges::for_each(flights, &Flight::start);
  std::ranges::for_each(flights | std::views::reverse, &Flight::check);
}

BATON_CONFORMANCE_SUITE(Groups);

TEST_P(Groups, ReduceEveryType) {
  onEachRank([](Endpoint &self) {
    for (const char *element :
         {"i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"})
      for (int64_t reduction :
           {BATON_REDUCE_SUM, BATON_REDUCE_MAX, BATON_REDUCE_MIN})
        fly(self, {{element, reduction, -1, -1}});
  });
}

TEST_P(Groups, SplitAndJoinAlongEitherDimension) {
  onEachRank([](Endpoint &self) {
    for (int64_t split : {-1, 0, 1})
      for (int64_t concat : {-1, 0, 1})
        fly(self, {{"f32", concat < 0 ? BATON_REDUCE_SUM : BATON_REDUCE_NONE,
                    split, concat}});
  });
}

TEST_P(Groups, TakeEverySize) {
  onEachRank([](Endpoint &self) {
    for (int64_t columns : {0, 1, 2, 1000, 40001})
      fly(self, {{"i32", BATON_REDUCE_SUM, -1, -1, {1, columns}}});
  });
}

TEST_P(Groups, KeepSeveralInFlight) {
  onEachRank([](Endpoint &self) {
    fly(self, {{"f32", BATON_REDUCE_SUM, -1, -1, {30, 1000}},
               {"i8", BATON_REDUCE_NONE, -1, 1},
               {"f64", BATON_REDUCE_MAX, 0, -1}});
  });
}

/// Each row is a letter for the rank that sends it, and one for its place
/// there.
static void exchangeRows(Endpoint &self, bool goesBack) {
  // The last rank gets none, and the first sends all that it has.
  constexpr std::array<int64_t, 9> kCounts = {1, 3, 0, 0, 0, 0, 2, 1, 0};
  static_assert(kRanks == 3);
  std::array<int64_t, 2> sizes = {goesBack ? 12 : 4, 2}, resultSizes{};
  auto writeRows = [](int rank, int64_t first, int64_t count) {
    std::string rows;
    for (int64_t row = first; row < first + count; ++row)
      rows += {static_cast<char>('A' + rank), static_cast<char>('a' + row)};
    return rows;
  };
  BatonCollective collective{BATON_REDUCE_NONE,
                             goesBack ? 0 : -1,
                             goesBack ? -1 : 0,
                             BATON_ELEMENT_SIGNED,
                             1,
                             2,
                             sizes.data(),
                             self.place(writeRows(self.rank, 0, sizes[0]))};
  Exchange exchange;
  std::array<size_t, 8> offsets{};
  exchange.describe(collective, kRanks, resultSizes);
  exchange.count(collective, kCounts.data(), self.rank, offsets);
  Transfer result;
  result.bytes = resultSizes[0] * 2;
  result.data = self.place(std::string(result.bytes, '.'));
  exchange.result = &result;
  self.getGroup().expect(exchange);
  self.setPhase(Accelerator::Phase::Sizing);
  self.getGroup().connect(/*sawEverything=*/true);
  self.setPhase(Accelerator::Phase::Running);
  self.getGroup().start(exchange);
  ASSERT_TRUE(self.getGroup().wait(exchange, Clock::now() + kPatience));

  std::string expected;
  for (int from = 0; from < kRanks; ++from) {
    auto getCount = [&](int to) {
      return kCounts.at(goesBack ? to * kRanks + from : from * kRanks + to);
    };
    int64_t first = 0;
    for (int to = 0; to < self.rank; ++to)
      first += getCount(to);
    expected += writeRows(from, first, getCount(self.rank));
  }
  expected.resize(goesBack ? 8 : 24);
  EXPECT_EQ(self.read(result.data, result.bytes), expected);
}

TEST_P(Groups, SendCountedRowsThereAndBack) {
  onEachRank([](Endpoint &self) {
    for (bool goesBack : {false, true})
      exchangeRows(self, goesBack);
  });
}

TEST_P(Groups, KeepANanInMaximaAndMinima) {
  auto nanOnOneRank = [](int64_t rank, std::array<int64_t, 2> index) {
    return index[1] == rank ? NAN : getSmallOperand(rank, index);
  };
  onEachRank([&](Endpoint &self) {
    for (const char *element : {"f16", "bf16", "f32", "f64"})
      for (int64_t reduction : {BATON_REDUCE_MAX, BATON_REDUCE_MIN})
        fly(self, {{element, reduction, -1, -1, {6, 9}, nanOnOneRank}});
  });
}

TEST_P(Groups, RoundASixteenBitSumOnce) {
  // In bf16, 256 + 1 is 256.
  auto largeOnOneRank = [](int64_t rank, std::array<int64_t, 2> index) {
    return index[1] % kRanks == rank ? 256.0 : 1.0;
  };
  onEachRank([&](Endpoint &self) {
    fly(self, {{"bf16", BATON_REDUCE_SUM, -1, -1, {6, 9}, largeOnOneRank}});
  });
}
