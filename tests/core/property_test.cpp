// Set RC_PARAMS="seed=N max_success=M" to look further than the fixed seed does.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <set>

#include "core/names.hpp"
#include "core/overlap.hpp"
#include "faltung/error.hpp"

namespace faltung::detail {
namespace {

bool holds(void (*property)()) {
  setenv("RC_PARAMS", "seed=1 max_success=3000", /*overwrite=*/0);
  return rc::check(property);
}

Index between(Index low, Index high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

bool coin() {
  return between(0, 1) == 1;
}

template <class Enum>
Enum any() {
  return static_cast<Enum>(between(0, std::ssize(names<Enum>()) - 1));
}

double any_real() {
  return std::ldexp(static_cast<double>(between(1, Index{1} << 53)),
                    static_cast<int>(between(-80, 0)));
}

// None, or the dense ones spread out or reversed.
Dims any_strides(const Dims& shape) {
  if (coin()) return {};
  const Placement dense = place("tensor", DType::u8, shape);
  const Index factor = coin() ? 3 : -1;
  Dims strides;
  for (const Index stride : dense.strides) strides.push_back(stride * factor);
  return strides;
}

Axis any_axis() {
  Axis axis{between(1, 9), between(1, 4), between(1, 3), between(1, 3), between(-2, 4)};
  axis.pad_end = axis.extent() - axis.size - axis.pad_begin + between(0, 7);
  return axis;
}

void choose_integers(Problem& p) {
  p.x.type = DType::u8;
  p.w.type = p.y.type = DType::s8;
  p.quantization = {static_cast<float>(any_real()), static_cast<int>(between(0, 255)),
                    static_cast<float>(any_real()), static_cast<int>(between(-128, 127))};
}

void choose_floats(Problem& p) {
  for (Storage* tensor : {&p.x, &p.w, &p.y}) tensor->type = coin() ? DType::f32 : DType::bf16;
  if (coin()) p.compute = DType::f16;
  if (p.padding_mode == PaddingMode::constant) p.pad_value = -any_real();
  if (p.pass == Pass::grad_weight) return;
  if (coin()) p.residual = any_strides(p.x_shape());
  p.activation.kind = any<Activation::Kind>();
  if (p.activation.kind == Activation::Kind::leaky_relu) p.activation.slope = any_real();
  if (p.activation.kind == Activation::Kind::clamp) {
    p.activation = Activation::clamp(-HUGE_VAL, any_real());
  }
}

Problem any_problem() {
  Problem p{.pass = any<Pass>(), .batch = between(0, 3), .groups = between(1, 3)};
  p.in_channels = p.groups * 4 * between(1, 2);
  p.out_channels = p.groups * 4 * between(1, 2);
  p.axes.assign(static_cast<std::size_t>(between(1, 3)), any_axis());
  if (coin()) std::ranges::generate(p.axes, any_axis);
  p.axes.back().pad_end += between(0, 1);
  p.padding_mode = any<PaddingMode>();
  p.flip = coin();
  p.layout = any<Layout>();
  p.x.strides = any_strides(p.x_shape());
  p.w.strides = any_strides(p.w_shape());
  p.y.strides = any_strides(p.y_shape());
  (p.pass == Pass::forward && coin() ? choose_integers : choose_floats)(p);
  return p;
}

TEST(Text, RoundTrips) {
  EXPECT_TRUE(holds([] {
    const Problem problem = any_problem();
    RC_LOG() << problem.to_string();
    RC_ASSERT(Problem::parse(problem.to_string()) == problem);
  }));
}

TEST(Text, DamagedTextIsRefusedOrRoundTrips) {
  EXPECT_TRUE(holds([] {
    constexpr std::array kScraps = {"", "-", "0", " ", "=", ",", "n", "\"", "99999999999999"};
    std::string text = any_problem().to_string();
    text.replace(static_cast<std::size_t>(between(0, std::ssize(text))),
                 static_cast<std::size_t>(between(0, 3)),
                 kScraps[static_cast<std::size_t>(between(0, std::ssize(kScraps) - 1))]);
    RC_LOG() << text;
    Problem problem;
    try {
      problem = Problem::parse(text);
    } catch (const InvalidArgument&) {
      return;
    }
    RC_ASSERT(Problem::parse(problem.to_string()) == problem);
  }));
}

Placement any_placement() {
  Dims shape;
  Dims strides;
  for (Index rank = between(1, 4); rank > 0; --rank) {
    shape.push_back(between(1, 4));
    strides.push_back(between(-20, 20));
  }
  return place("tensor", any<DType>(), shape, strides);
}

// The offset of each byte of each element.
std::vector<Index> bytes_of(const Placement& tensor, Index origin) {
  std::vector<Index> bytes(static_cast<std::size_t>(size_of(tensor.type)));
  std::iota(bytes.begin(), bytes.end(), origin);
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    const std::vector<Index> slice = bytes;
    for (Index i = 1; i < tensor.shape[dim]; ++i) {
      const Index step = i * tensor.strides[dim] * size_of(tensor.type);
      for (const Index byte : slice) bytes.push_back(byte + step);
    }
  }
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  EXPECT_TRUE(holds([] {
    const std::array<std::byte, 256> memory{};
    const Placement a = any_placement();
    const Placement b = any_placement();
    const Index shift = between(-100, 100);
    const std::vector<Index> listed = bytes_of(a, 0);
    const std::set<Index> taken(listed.begin(), listed.end());
    const bool shared =
        std::ranges::any_of(bytes_of(b, shift), [&](Index byte) { return taken.contains(byte); });
    RC_ASSERT(overlap(&memory[128], a, &memory[128] + shift, b) == shared);
    RC_ASSERT(overlaps_itself(a) == (taken.size() < listed.size()));
    RC_ASSERT(a.bytes == (Range{*taken.begin(), *taken.rbegin() + 1}));
  }));
}

TEST(Overlap, TellsChannelSlicesOfAHugeTensorApart) {
  const std::array<float, 96> pixel{};
  const Dims strides = {Index{96} << 40, Index{96} << 20, 96, 1};
  const Placement wide = place("wide", DType::f32, {8, 1 << 20, 1 << 20, 64}, strides);
  const Placement narrow = place("narrow", DType::f32, {8, 999'999, 999'998, 32}, strides);
  EXPECT_FALSE(overlap(pixel.data(), wide, &pixel[64], narrow));
  EXPECT_TRUE(overlap(pixel.data(), wide, &pixel[63], narrow));
  EXPECT_TRUE(overlap(pixel.data(), wide, &pixel[65], narrow));
  EXPECT_FALSE(overlaps_itself(narrow));
}

}  // namespace
}  // namespace faltung::detail
