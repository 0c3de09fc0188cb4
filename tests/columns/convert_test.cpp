#include "faltung/convert.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/element.hpp"
#include "faltung/error.hpp"
#include "support/guarded_memory.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

using detail::load_element;
using detail::store_element;
using Bytes = std::vector<std::byte>;

constexpr std::array kFloats{DType::f32, DType::f64, DType::f16, DType::bf16};

class Convert : public IsaTest {
 protected:
  static Bytes converted(const ConstView& from, DType type, Isa isa) {
    Bytes to(from.shape[0] * size_of(type));
    convert(from, {to.data(), type, from.shape}, {.isa = isa});
    return to;
  }

  // Against the scalar definition, and bit for bit against the portable code.
  static void check(const ConstView& from, DType type) {
    const Bytes to = converted(from, type, GetParam());
    ASSERT_TRUE(to == converted(from, type, Isa::portable));
    for (Index i = 0; i < from.shape[0]; ++i) {
      const double wanted = detail::round_to(type, load_element(from.data, from.type, i));
      const double found = load_element(to.data(), type, i);
      ASSERT_TRUE(std::isnan(wanted)
                      ? std::isnan(found)
                      : found == wanted && std::signbit(found) == std::signbit(wanted))
          << "element " << i << " is " << found << " in place of " << wanted;
    }
  }
};

TEST_P(Convert, EveryShortValueToEveryType) {
  std::vector<std::uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  for (const DType from : {DType::f16, DType::bf16}) {
    for (const DType to : kFloats) check({all.data(), from, {std::ssize(all)}}, to);
  }
}

TEST_P(Convert, RoundsTiesToEven) {
  std::vector<float> x;
  for (std::uint32_t high = 0; high < 1U << 16; ++high) {
    for (const std::uint32_t low :
         {0x0, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff}) {
      x.push_back(std::bit_cast<float>(high << 16 | low));
    }
  }
  for (const DType to : kFloats) check(x, to);
}

TEST_P(Convert, RoundsDoublesOnce) {
  // By way of f32 this would become a tie, and go down.
  const std::vector<double> x(40, 1 + 0x1p-11 + 0x1p-40);
  EXPECT_EQ(load_element(converted(x, DType::f16, GetParam()).data(), DType::f16, 39), 1 + 0x1p-10);
}

TEST_P(Convert, EveryLengthStaysWithinItsMemory) {
  const GuardedMemory source(1024);
  const GuardedMemory target(1024);
  for (const DType from : kFloats) {
    for (const DType to : kFloats) {
      for (Index length = 0; length <= 70; ++length) {
        const Placement end = length % 2 == 0 ? Placement::at_end : Placement::at_start;
        std::byte* x = source.place(length * size_of(from), end).data();
        std::byte* y = target.place(length * size_of(to), end).data();
        for (Index i = 0; i < length; ++i)
          store_element(x, from, i, static_cast<double>(i + length));
        convert({x, from, {length}}, {y, to, {length}}, {.isa = GetParam()});
        for (Index i = 0; i < length; ++i) ASSERT_EQ(load_element(y, to, i), i + length);
      }
    }
  }
}

TEST_P(Convert, TransposesAndReversesOnTheWay) {
  constexpr Index kRows = 301;
  constexpr Index kColumns = 259;
  for (const DType from : kFloats) {
    Bytes x(kRows * kColumns * size_of(from));
    for (Index i = 0; i < kRows * kColumns; ++i)
      store_element(x.data(), from, i, static_cast<double>(i % 251));
    for (const DType to : kFloats) {
      Bytes y(kRows * kColumns * size_of(to));
      convert({&x[(kRows - 1) * kColumns * size_of(from)], from, {kRows, kColumns}, {-kColumns, 1}},
              {y.data(), to, {kRows, kColumns}, {1, kRows}}, {.isa = GetParam(), .threads = 3});
      for (Index i = 0; i < kRows * kColumns; ++i) {
        ASSERT_EQ(load_element(y.data(), to, i),
                  ((kRows - 1 - i % kRows) * kColumns + i / kRows) % 251);
      }
    }
  }
}

FALTUNG_TEST_EVERY_ISA(Convert);

TEST(ConvertRefusals, NameTheirCause) {
  std::vector<float> x(6);
  std::vector<double> y(6);
  std::vector<std::int32_t> whole(6);
  const auto says = [](const char* text) {
    return testing::ThrowsMessage<InvalidArgument>(testing::HasSubstr(text));
  };
  EXPECT_THAT([&] { convert(x, {y.data(), {2, 3}}); }, says("to has shape (2, 3)"));
  EXPECT_THAT([&] { convert(x, whole); }, says("to has type s32"));
  EXPECT_THAT([&] { convert(x, {y.data(), {6}, {0}}); }, says("must not overlap"));
  EXPECT_THAT([&] { convert(x, {x.data(), DType::f16, {6}}); }, says("overlap"));
}

}  // namespace
}  // namespace faltung::test
