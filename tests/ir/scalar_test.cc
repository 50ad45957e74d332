#include "ir/scalar.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ir/half.h"

namespace shapejit::ir {
namespace {

TEST(HalfTest, KnownValues) {
  EXPECT_EQ(F16ToDouble(0x3c00), 1);
  EXPECT_EQ(F16ToDouble(0x7bff), 65504);
  EXPECT_EQ(F16ToDouble(0x8001), -0x1p-24);
  EXPECT_EQ(Bf16ToDouble(0xc049), -3.140625);
  EXPECT_EQ(Bf16ToDouble(0x0001), 0x1p-133);
  EXPECT_EQ(DoubleToF16(65519.99), 0x7bff);
  EXPECT_EQ(DoubleToF16(65520), 0x7c00);
  EXPECT_EQ(DoubleToBf16(-1e300), 0xff80);
  EXPECT_EQ(DoubleToBf16(-5e-324), 0x8000);
}

TEST(HalfTest, EveryValueRoundTripsAndEveryTieRoundsToEven) {
  for (const Type type : {Type::kF16, Type::kBF16}) {
    for (std::uint64_t bits = 0; bits <= 0xffff; ++bits) {
      const double value = BitsToDouble(type, bits);
      if (std::isnan(value)) {
        ASSERT_TRUE(std::isnan(BitsToDouble(type, DoubleToBits(type, value))));
        continue;
      }
      ASSERT_EQ(DoubleToBits(type, value), bits);
      const double next = BitsToDouble(type, bits + 1);
      if (!std::isfinite(next)) continue;
      const double tie = (value + next) / 2;
      ASSERT_EQ(DoubleToBits(type, tie), bits + (bits & 1));
      // Rounding through f32 would turn these two into ties.
      ASSERT_EQ(DoubleToBits(type, std::nextafter(tie, value)), bits);
      ASSERT_EQ(DoubleToBits(type, std::nextafter(tie, next)), bits + 1);
    }
  }
}

TEST(ScalarTest, IntegersTruncateAndSaturate) {
  EXPECT_EQ(DoubleToBits(Type::kS8, -1.9), 0xffU);
  EXPECT_EQ(DoubleToBits(Type::kS8, 300), 0x7fU);
  EXPECT_EQ(DoubleToBits(Type::kS8, -300), 0x80U);
  EXPECT_EQ(DoubleToBits(Type::kU16, -3), 0U);
  EXPECT_EQ(DoubleToBits(Type::kS32, NAN), 0U);
  EXPECT_EQ(DoubleToBits(Type::kS64, 0x1p63), 0x7fffffffffffffffU);
  EXPECT_EQ(DoubleToBits(Type::kS64, -INFINITY), 0x8000000000000000U);
  EXPECT_EQ(DoubleToBits(Type::kU64, 0x1p64), 0xffffffffffffffffU);
}

TEST(ScalarTest, PrintsFewDigits) {
  for (const Type type : {Type::kF16, Type::kBF16, Type::kF32, Type::kF64}) {
    EXPECT_EQ(FormatScalar(type, DoubleToBits(type, 0.1)), "0.1");
    EXPECT_EQ(FormatScalar(type, DoubleToBits(type, -100)), "-100");
  }
}

TEST(TableTest, NamesRoundTrip) {
  for (int i = 0; i <= static_cast<int>(Opcode::kTuple); ++i) {
    EXPECT_EQ(ParseOpcode(NameOf(static_cast<Opcode>(i))), static_cast<Opcode>(i));
  }
  for (int i = 0; i <= static_cast<int>(Type::kF64); ++i) {
    EXPECT_EQ(TypeNamed(NameOf(static_cast<Type>(i))), static_cast<Type>(i));
  }
}

}  // namespace
}  // namespace shapejit::ir
