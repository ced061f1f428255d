// Tests element types, shapes, and conversion between element types.

#include "test/Support.h"

#include <bit>
#include <cmath>
#include <cstring>

using namespace baton;
using namespace baton::test;

template <typename T>
static Tensor makeVector(std::string_view element,
                         const std::vector<T> &values) {
  Tensor tensor = Tensor::allocate(makeType(element, {std::ssize(values)}));
  std::memcpy(tensor.data.get(), values.data(), values.size() * sizeof(T));
  return tensor;
}

static Tensor convert(const Tensor &tensor, std::string_view element) {
  return conform(tensor, makeType(element, tensor.type.shape), "x");
}

static uint16_t roundTo(std::string_view element, double value) {
  uint16_t bits = 0;
  Tensor rounded = convert(makeVector<double>("f64", {value}), element);
  std::memcpy(&bits, rounded.data.get(), sizeof bits);
  return bits;
}

TEST(ElementType, ParsesExactlyTheNamesThatItPrints) {
  for (const char *name : {"i1", "i8", "i16", "i32", "i64", "ui8", "ui16",
                           "ui32", "ui64", "f16", "bf16", "f32", "f64"})
    EXPECT_EQ(ElementType::parse(name).value().getName(), name);
  for (const char *name : {"", "f8", "i4", "i128", "u8", "F32", "f32 "})
    EXPECT_FALSE(ElementType::parse(name)) << name;
}

TEST(TensorType, CountsBytes) {
  EXPECT_EQ(makeType("bf16", {3, 5}).getBytes(), 30U);
  EXPECT_EQ(makeType("i1", {9}).getBytes(), 9U);
  EXPECT_EQ(makeType("f64", {}).getBytes(), 8U);
  EXPECT_EQ(makeType("f32", {7, 0, 7}).getBytes(), 0U);
}

TEST(TensorType, HasNoSizeIfItIsDynamicOrAbsurd) {
  for (const Shape &shape :
       {Shape{kDynamic}, Shape{-2, -2}, Shape{INT64_MAX},
        Shape{1LL << 32, 1LL << 32}, Shape{0, 1LL << 32, 1LL << 32}})
    EXPECT_FALSE(makeType("f32", shape).tryGetBytes());
  EXPECT_EQ(getError([] { makeType("f32", {8, kDynamic}).getBytes(); },
                     Status::RunFailure),
            "no tensor can have the shape 8x?xf32");
}

TEST(TensorType, AdmitsAnySizeOnlyWhereItIsDynamic) {
  TensorType type = makeType("f32", {kDynamic, 4});
  EXPECT_TRUE(type.admits({9, 4}));
  EXPECT_TRUE(type.admits({0, 4}));
  EXPECT_FALSE(type.admits({9, 5}));
  EXPECT_FALSE(type.admits({4}));
  EXPECT_FALSE(type.admits({9, 4, 1}));
}

TEST(Conform, RoundsToTheNearestEvenF16) {
  for (auto [value, bits] : std::vector<std::pair<double, int>>{
           {0.0, 0x0000},
           {-0.0, 0x8000},
           {1.0, 0x3c00},
           {-2.0, 0xc000},
           {0.1, 0x2e66},
           {1 + 0x1p-11, 0x3c00},
           {1 + 0x3p-11, 0x3c02},
           // Rounding through f32 would make this a tie.
           {1 + 0x1p-11 + 0x1p-40, 0x3c01},
           {2 - 0x1p-11, 0x4000},
           {65504.0, 0x7bff},
           {65519.9, 0x7bff},
           {65520.0, 0x7c00},
           {-1e300, 0xfc00},
           {INFINITY, 0x7c00},
           {NAN, 0x7e00},
           {0x1p-14 - 0x1p-25, 0x0400},
           {0x1p-24, 0x0001},
           {0x3p-25, 0x0002},
           {0x1p-25, 0x0000},
           {-1e-300, 0x8000}})
    EXPECT_EQ(roundTo("f16", value), bits) << value;
}

TEST(Conform, RoundsToTheNearestEvenBf16) {
  for (auto [value, bits] :
       std::vector<std::pair<double, int>>{{-0.0, 0x8000},
                                           {1.0, 0x3f80},
                                           {3.14159265, 0x4049},
                                           {0.1, 0x3dcd},
                                           {1 + 0x1p-8, 0x3f80},
                                           {1 + 0x3p-8, 0x3f82},
                                           {0x1.fep127, 0x7f7f},
                                           {0x1.ffp127, 0x7f80},
                                           {-INFINITY, 0xff80},
                                           {NAN, 0x7fc0},
                                           {0x1p-133, 0x0001},
                                           {0x1p-134, 0x0000}})
    EXPECT_EQ(roundTo("bf16", value), bits) << value;
}

TEST(Conform, WidensEveryHalfWithoutLoss) {
  std::vector<uint16_t> patterns(1 << 16);
  for (size_t i = 0; i < patterns.size(); ++i)
    patterns[i] = static_cast<uint16_t>(i);
  for (auto [element, infinity] :
       {std::pair("f16", 0x7c00), std::pair("bf16", 0x7f80)}) {
    Tensor wide = convert(makeVector(element, patterns), "f32");
    Tensor back = convert(wide, element);
    const auto *bits = reinterpret_cast<const uint16_t *>(back.data.get());
    for (uint16_t pattern : patterns) {
      bool isNan = (pattern & 0x7fff) > infinity;
      ASSERT_EQ(std::isnan(wide.getNumber(pattern)), isNan) << pattern;
      ASSERT_TRUE(isNan || bits[pattern] == pattern) << element << pattern;
    }
  }
}

TEST(Conform, DecodesKnownHalves) {
  EXPECT_EQ(getNumbers(makeVector<uint16_t>(
                "f16", {0x0001, 0x03ff, 0x3555, 0xfbff, 0x7c00})),
            (Numbers{0x1p-24, 0x3ffp-24, 0.333251953125, -65504, INFINITY}));
  for (uint16_t bits : {0x0001, 0x007f, 0x3eab, 0xff7f, 0xff80})
    EXPECT_EQ(makeVector<uint16_t>("bf16", {bits}).getNumber(0),
              std::bit_cast<float>(uint32_t{bits} << 16));
}

TEST(Conform, ConvertsIntegersThatFit) {
  EXPECT_EQ(getNumbers(convert(makeVector<int64_t>("i64", {-128, 127}), "i8")),
            (Numbers{-128, 127}));
  EXPECT_EQ(getNumbers(convert(makeVector<int8_t>("i8", {-1}), "i64")),
            Numbers{-1});
  EXPECT_EQ(getNumbers(convert(makeVector<uint8_t>("ui8", {255}), "i32")),
            Numbers{255});
  EXPECT_EQ(getNumbers(convert(makeVector<int32_t>("i32", {0, 1}), "i1")),
            (Numbers{0, 1}));
  EXPECT_EQ(getNumbers(convert(makeVector<uint8_t>("i1", {0, 255}), "i32")),
            (Numbers{0, 1}));
}

TEST(Conform, RefusesIntegersThatDoNotFit) {
  for (auto [value, element] :
       std::vector<std::pair<int64_t, const char *>>{{128, "i8"},
                                                     {-129, "i8"},
                                                     {-1, "ui8"},
                                                     {-1, "ui64"},
                                                     {2, "i1"},
                                                     {256, "i1"},
                                                     {2147483648, "i32"},
                                                     {INT64_MIN + 1, "i32"}})
    EXPECT_EQ(getError([&] {
                convert(makeVector<int64_t>("i64", {0, value}), element);
              }),
              concat("x holds ", value,
                     " at element 1, which does not fit the program's ",
                     element));
  EXPECT_EQ(getError([] {
              convert(makeVector<uint64_t>("ui64", {UINT64_MAX}), "i32");
            }),
            "x holds 18446744073709551615 at element 0, which does not fit the "
            "program's i32");
}

TEST(Conform, SharesDataThatNeedsNoChange) {
  Tensor bytes = makeVector<uint8_t>("ui8", {200});
  Tensor signless = conform(bytes, makeType("i8", {kDynamic}), "x");
  EXPECT_EQ(signless.data, bytes.data);
  EXPECT_EQ(signless.type, makeType("i8", {1}));
}

TEST(Conform, AlignsData) {
  Tensor storage = makeVector<uint8_t>("ui8", {0, 0, 0, 0xc0, 0x3f});
  Tensor aligned = convert(
      {makeType("f32", {1}), {storage.data, storage.data.get() + 1}}, "f32");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(aligned.data.get()) % 4, 0U);
  EXPECT_EQ(getNumbers(aligned), Numbers{1.5});
}

TEST(Conform, RefusesAnotherShapeOrKindOfNumber) {
  Tensor tensor = makeVector<float>("f32", {1, 2});
  for (const TensorType &wanted :
       {makeType("f32", {3}), makeType("f32", {kDynamic, 1}),
        makeType("i32", {2})})
    EXPECT_EQ(getError([&] { conform(tensor, wanted, "x"); }),
              "x is 2xf32, but the program takes " + wanted.getName() +
                  "; supply that, or export the model for this");
}
