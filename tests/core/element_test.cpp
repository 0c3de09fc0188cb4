#include "core/element.hpp"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace faltung::detail {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

double decode(DType type, unsigned bits) {
  const auto stored = static_cast<std::uint16_t>(bits);
  return load_element(&stored, type, 0);
}

unsigned encode(DType type, double value) {
  std::uint16_t stored = 0;
  store_element(&stored, type, 0, value);
  return stored;
}

TEST(Element, DecodesEveryF16ByItsDefinition) {
  for (unsigned bits = 0; bits < 0x7c00; ++bits) {
    const int exponent = static_cast<int>(bits >> 10);
    const double fraction = bits & 0x3ff;
    const double value =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(decode(DType::f16, bits), value);
    ASSERT_EQ(decode(DType::f16, bits | 0x8000), -value);
  }
}

TEST(Element, DecodesEveryBf16AsTheTopOfAFloat) {
  for (unsigned bits = 0; bits < 0x10000; ++bits) {
    const auto value = std::bit_cast<float>(bits << 16);
    const double decoded = decode(DType::bf16, bits);
    ASSERT_TRUE(std::isnan(value) ? std::isnan(decoded) : decoded == value) << bits;
  }
}

// One step of a double beside each tie shows any rounding through f32.
TEST(Element, RoundsOnceToNearestEvenAtEveryTie) {
  for (const auto& [type, infinity] : {std::pair{DType::f16, 0x7c00U}, {DType::bf16, 0x7f80U}}) {
    for (unsigned bits = 0; bits < infinity; ++bits) {
      const double value = decode(type, bits);
      const double gap =
          bits + 1 < infinity ? decode(type, bits + 1) - value : value - decode(type, bits - 1);
      const double tie = value + gap / 2;
      ASSERT_EQ(encode(type, value), bits);
      ASSERT_EQ(encode(type, -value), bits | 0x8000);
      ASSERT_EQ(encode(type, std::nextafter(tie, 0)), bits);
      ASSERT_EQ(encode(type, tie), bits + bits % 2);
      ASSERT_EQ(encode(type, std::nextafter(tie, kInf)), bits + 1);
    }
  }
}

TEST(Element, KeepsNanAndInfinityApart) {
  const auto faint_nan = std::bit_cast<double>(0x7ff0000000000001);
  for (const DType type : {DType::f16, DType::bf16, DType::f32}) {
    EXPECT_TRUE(std::isnan(round_to(type, faint_nan)));
    EXPECT_EQ(round_to(type, -kInf), -kInf);
    EXPECT_EQ(round_to(type, 1e300), kInf);
    EXPECT_EQ(round_to(type, 5e-324), 0);
  }
}

TEST(Element, IntegersRoundToEvenAndSaturate) {
  EXPECT_EQ(round_to(DType::s8, 2.5), 2);
  EXPECT_EQ(round_to(DType::s8, -3.5), -4);
  EXPECT_EQ(round_to(DType::s8, -200), -128);
  EXPECT_EQ(round_to(DType::u8, 255.5), 255);
  EXPECT_EQ(round_to(DType::u8, std::nan("")), 0);
  EXPECT_EQ(round_to(DType::s32, kInf), 2147483647);
}

TEST(Element, NeedsNoAlignment) {
  std::array<std::byte, 17> memory{};
  store_element(&memory[9], DType::f64, -1, 0.1);
  EXPECT_EQ(load_element(&memory[1], DType::f64, 0), 0.1);
}

}  // namespace
}  // namespace faltung::detail
