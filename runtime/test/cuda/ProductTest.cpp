// Products with every flag, against sums on the host.

#include "LibraryTest.h"

#include <numbers>

using namespace baton;
using namespace baton::test;

constexpr int64_t kDenseLayer = BATON_PRODUCT_RHS_TRANSPOSED |
                                BATON_PRODUCT_NARROW | BATON_PRODUCT_BIAS |
                                BATON_PRODUCT_ADDEND | BATON_PRODUCT_RELU;

namespace {
struct Shape {
  Float type = Float::Bf16;
  int64_t flags = kDenseLayer;
  int64_t batch = 2, rows = 8, columns = 24, depth = 16;
  /// In elements: after each row, before each matrix, and before the bias.
  int64_t gap = 8, offset = 0, biasOffset = 0;
  bool isInPlace = false;
  bool isInterleaved = false;
  /// Whether one rhs serves every batch, and one row of the addend every row.
  bool isShared = false;
};

struct Case {
  BatonProduct product;
  const Array *out;
  std::vector<double> expected;
};

class Products : public LibraryTest {
protected:
  Case make(const Shape &shape);

  void expectResult(const Case &each) {
    // A GPU's GELU has a fast tanh.
    expectOnGpu(*each.out, each.expected,
                std::max(getTolerance(each.out->type),
                         each.product.flags & BATON_PRODUCT_GELU ? 1e-3 : 0));
  }

  void check(const Shape &shape) {
    SCOPED_TRACE(concat("type ", static_cast<int>(shape.type), ", flags ",
                        shape.flags, ", in place ", shape.isInPlace));
    Case each = make(shape);
    gpu->multiply(each.product, {});
    expectResult(each);
  }

  /// Checks the shape with each type and each set of flags.
  void checkEveryForm(Shape shape) {
    for (Float type : {Float::F32, Float::F64, Float::F16, Float::Bf16})
      for (int64_t flags = 0; flags < BATON_PRODUCT_GELU + BATON_PRODUCT_RELU;
           ++flags) {
        if (type == Float::F64 && flags & BATON_PRODUCT_GELU)
          continue;
        shape.type = type;
        shape.flags = flags;
        check(shape);
      }
  }
};
} // namespace

static int64_t locate(const BatonMatrices &matrices, int64_t batch, int64_t row,
                      int64_t column, bool isTransposed = false) {
  if (isTransposed)
    std::swap(row, column);
  return batch * matrices.batchStride + row * matrices.rowStride + column;
}

static double activate(int64_t flags, double x) {
  if (flags & BATON_PRODUCT_RELU)
    return std::max(x, 0.0);
  if (!(flags & BATON_PRODUCT_GELU))
    return x;
  double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return 0.5 * x * (1 + std::tanh(inner));
}

Case Products::make(const Shape &shape) {
  auto makeMatrices = [&](Float type, int64_t rows, int64_t columns,
                          bool isTransposed = false) {
    if (isTransposed)
      std::swap(rows, columns);
    int64_t width = columns + shape.gap;
    Array &array = makeArray(type, shape.batch * rows * width, shape.offset);
    return std::pair(
        &array, shape.isInterleaved
                    ? BatonMatrices{array.device, width, shape.batch * width}
                    : BatonMatrices{array.device, rows * width, width});
  };
  int64_t flags = shape.flags;
  bool turnsLhs = flags & BATON_PRODUCT_LHS_TRANSPOSED;
  bool turnsRhs = flags & BATON_PRODUCT_RHS_TRANSPOSED;
  Float result = flags & BATON_PRODUCT_NARROW || shape.type == Float::F64
                     ? shape.type
                     : Float::F32;
  auto [lhs, lhsAt] =
      makeMatrices(shape.type, shape.rows, shape.depth, turnsLhs);
  auto [rhs, rhsAt] =
      makeMatrices(shape.type, shape.depth, shape.columns, turnsRhs);
  auto [out, outAt] = makeMatrices(result, shape.rows, shape.columns);
  auto [addend, addendAt] =
      shape.isInPlace ? std::pair(out, outAt)
                      : makeMatrices(result, shape.rows, shape.columns);
  Array &bias = makeArray(result, shape.columns, shape.biasOffset);
  if (shape.isShared)
    rhsAt.batchStride = addendAt.rowStride = 0;

  std::vector<double> expected = widen(*out);
  for (int64_t b = 0; b < shape.batch; ++b)
    for (int64_t i = 0; i < shape.rows; ++i)
      for (int64_t j = 0; j < shape.columns; ++j) {
        double sum = flags & BATON_PRODUCT_BIAS ? bias.get(j) : 0;
        if (flags & BATON_PRODUCT_ADDEND)
          sum += addend->get(locate(addendAt, b, i, j));
        for (int64_t k = 0; k < shape.depth; ++k)
          sum += lhs->get(locate(lhsAt, b, i, k, turnsLhs)) *
                 rhs->get(locate(rhsAt, b, k, j, turnsRhs));
        expected[locate(outAt, b, i, j)] = activate(flags, sum);
      }
  return {{{static_cast<int64_t>(shape.type), shape.batch, shape.rows,
            shape.columns, shape.depth, lhsAt, rhsAt, outAt},
           flags,
           bias.device,
           addendAt},
          out,
          expected};
}

TEST_F(Products, HaveEveryForm) { checkEveryForm({}); }

TEST_F(Products, AddInPlaceOnce) { checkEveryForm({.isInPlace = true}); }

TEST_F(Products, TakeMisalignedMatrices) {
  for (bool isInPlace : {false, true})
    checkEveryForm({.rows = 3,
                    .columns = 7,
                    .depth = 5,
                    .gap = 0,
                    .offset = 1,
                    .isInPlace = isInPlace});
}

TEST_F(Products, TakeAMisalignedBias) {
  checkEveryForm({.rows = 2, .biasOffset = 1});
}

TEST_F(Products, TakeInterleavedBatches) {
  checkEveryForm({.batch = 3, .isInterleaved = true});
}

TEST_F(Products, TakeStridesOfZero) {
  checkEveryForm({.rows = 2, .isShared = true});
}

TEST_F(Products, TakeSizesOfOne) {
  check({.batch = 1, .rows = 1});
  check({.columns = 1});
  check({.depth = 1});
}

TEST_F(Products, WithNoDepthAreOnlyFinished) {
  for (bool isInPlace : {false, true})
    checkEveryForm({.rows = 2, .depth = 0, .isInPlace = isInPlace});
}

TEST_F(Products, RefuseGeluInF64) {
  gpu->multiply(make({.type = Float::F64, .flags = BATON_PRODUCT_GELU}).product,
                {});
  EXPECT_THROW(gpu->flush(), Error);
  gpu->recover();
}

TEST_F(Products, AreReplayedWithTheirOwnBiases) {
  std::array cases = {make({}), make({}), make({.biasOffset = 1})};
  auto multiply = [&] {
    for (const Case &each : cases)
      gpu->multiply(each.product, {});
  };
  rehearse(multiply);
  for (const Case &each : cases)
    upload(*each.out);
  multiply();
  for (const Case &each : cases)
    expectResult(each);
}

/// The doubles end the process if code is loaded once a graph has run.
TEST_F(Products, ThatWereNotRehearsedUseCodeThatWas) {
  Case first = make({});
  Case plain =
      make({.flags = BATON_PRODUCT_RHS_TRANSPOSED | BATON_PRODUCT_NARROW,
            .columns = 7,
            .depth = 5,
            .gap = 0});
  std::array later = {make({.rows = 40}), make({.columns = 13, .gap = 1})};
  auto multiply = [&] {
    gpu->multiply(first.product, {});
    gpu->multiply(plain.product, {});
    gpu->flush();
  };
  rehearse(multiply);
  multiply();
  for (const Case &each : later) {
    gpu->multiply(each.product, {});
    expectResult(each);
  }
}
