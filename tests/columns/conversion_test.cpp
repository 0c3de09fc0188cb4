// The 16-bit floats, value by value.

#include <bit>
#include <cmath>
#include <numeric>

#include "core/element.hpp"
#include "faltung/columns.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

using detail::load_element;

class Conversion : public IsaTest {};

bool same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

TEST_P(Conversion, Im2colRoundsToNearestEven) {
  // Each sign, exponent and leading fraction, at and beside the ties of both types.
  std::vector<float> x;
  for (std::uint32_t high = 0; high < 1U << 16; ++high) {
    for (const std::uint32_t low : {0x0, 0x1, 0xfff, 0x1000, 0x1001, 0x2000, 0x3000, 0x4000, 0x7fff,
                                    0x8000, 0x8001, 0xefff, 0xf000, 0xffff}) {
      x.push_back(std::bit_cast<float>(high << 16 | low));
    }
  }
  const Dims shape{1, 1, std::ssize(x)};
  std::vector<std::uint16_t> matrix(x.size());
  for (const DType type : {DType::f16, DType::bf16}) {
    im2col({x.data(), shape}, {matrix.data(), type, shape}, {{1}}, {.isa = GetParam()});
    for (Index i = 0; i < std::ssize(x); ++i) {
      const double found = load_element(matrix.data(), type, i);
      ASSERT_TRUE(same(found, detail::round_to(type, x[i]))) << x[i] << " became " << found;
    }
  }
}

TEST_P(Conversion, Col2imReadsEveryValueExactly) {
  std::vector<std::uint16_t> matrix(1 << 16);
  std::iota(matrix.begin(), matrix.end(), 0);
  const Dims shape{1, 1, std::ssize(matrix)};
  std::vector<float> x(matrix.size());
  for (const DType type : {DType::f16, DType::bf16}) {
    col2im({matrix.data(), type, shape}, {x.data(), shape}, {{1}}, Store::overwrite,
           {.isa = GetParam()});
    for (Index i = 0; i < std::ssize(x); ++i) {
      ASSERT_TRUE(same(x[i], 0.0 + load_element(matrix.data(), type, i))) << "the bits are " << i;
    }
  }
}

TEST_P(Conversion, Col2imSumsShortFloatsInF32) {
  // A sum of ones in bf16 would stop at 256.
  constexpr Index kTaps = 512;
  const std::vector<std::uint16_t> ones(kTaps, 0x3f80);
  std::uint16_t sum = 0;
  col2im(
      {ones.data(), DType::bf16, {1, kTaps, 1}}, {&sum, DType::bf16, {1, 1, 1}},
      {{kTaps}, {.padding = Padding::uneven(kTaps - 1, 0), .padding_mode = PaddingMode::replicate}},
      Store::overwrite, {.isa = GetParam()});
  EXPECT_EQ(load_element(&sum, DType::bf16, 0), kTaps);
}

FALTUNG_TEST_EVERY_ISA(Conversion);

}  // namespace
}  // namespace faltung::test
