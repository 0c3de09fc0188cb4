// Tensors past 2^31 elements. An input is zero but for a few spikes, so it takes little memory and
// every element of the result is known without the reference.

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <ctime>
#include <map>

#include "faltung/faltung.hpp"
#include "support/kinds.hpp"
#include "support/random.hpp"
#include "support/sparse_memory.hpp"
#include "support/strides.hpp"

namespace faltung::test {
namespace {

constexpr Index kTwoTo31 = Index{1} << 31;
constexpr std::array kPlainLayouts{Layout::channels_first, Layout::channels_last};

// The elements that are not zero, by their offset.
using Spikes = std::map<Index, float>;

// At both ends, on both sides of where offsets in bytes or elements outgrow 32 bits, and between.
Spikes draw_spikes(Index count) {
  Spikes spikes{{0, 1}, {count - 1, 2}};
  for (const Index edge : {kTwoTo31 / 4, kTwoTo31 / 2, kTwoTo31}) {
    if (edge < count) spikes.insert({{edge - 1, 3}, {edge, 4}});
  }
  Random random(1);
  for (int i = 0; i < 50; ++i) spikes[random.between(0, count - 1)] = random.pick({-2.F, 1.F, 3.F});
  return spikes;
}

class Input : public SparseFloats {
 public:
  Input(Index count, const Spikes& spikes) : SparseFloats(count) {
    for (const auto& [offset, value] : spikes) (*this)[offset] = value;
    use_huge_pages();
  }
};

// Starts as NaN, so that an element that is not written shows. All share one piece of memory.
std::span<float> new_output(Index count) {
  static const SparseFloats memory(kTwoTo31 + kTwoTo31 / 12);
  if (count > std::ssize(memory.all())) throw std::length_error("the output is too large");
  memory.use_huge_pages();
  std::memset(memory.data(), 0xff, count * sizeof(float));
  return memory.all().first(count);
}

testing::AssertionResult holds_only(std::span<float> output, const Spikes& expected) {
  for (const auto& [offset, value] : expected) output[offset] -= value;
  // The values are whole numbers, but Winograd's are not exact.
  const auto wrong = std::ranges::find_if_not(output, [](float v) { return std::abs(v) < 0.01F; });
  if (wrong == output.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "element " << wrong - output.begin() << " is off by " << *wrong;
}

// Dense offsets in the one sample of x or y, whose sizes are equal.
class Sample {
 public:
  Sample(const Problem& problem, Index channels) : channels_(channels) {
    for (const Axis& axis : problem.axes) positions_ *= axis.size;
    last_ = problem.layout == Layout::channels_last;
  }

  Index size() const { return channels_ * positions_; }
  Index channel(Index offset) const { return last_ ? offset % channels_ : offset / positions_; }
  Index position(Index offset) const { return last_ ? offset / channels_ : offset % positions_; }
  Index offset(Index channel, Index position) const {
    return last_ ? position * channels_ + channel : channel * positions_ + position;
  }

 private:
  Index channels_;
  Index positions_ = 1;
  bool last_;
};

// The position that a tap leads to from `position`, or -1: from y to x if `sign` is 1, else back.
Index across(const Problem& problem, Index position, Index tap, Index sign) {
  Index result = 0;
  Index step = 1;
  for (std::size_t i = problem.axes.size(); i-- > 0;) {
    const Axis& axis = problem.axes[i];
    const Index at = position % axis.size + sign * (tap % axis.kernel - axis.pad_begin);
    if (at < 0 || at >= axis.size) return -1;
    result += at * step;
    step *= axis.size;
    position /= axis.size;
    tap /= axis.kernel;
  }
  return result;
}

// Calls visit(value, offset in w, offset in `to`) for each product in which a spike takes part.
template <class Visit>
void for_each_product(const Problem& problem, const Spikes& spikes, const Sample& from,
                      const Sample& to, const Visit& visit) {
  const bool from_y = problem.pass == Pass::grad_input;
  const Index ins = problem.in_channels / problem.groups;
  const Index outs = problem.out_channels / problem.groups;
  const Index taps = element_count(problem.w_shape()) / (problem.out_channels * ins);
  const auto [own, others] = from_y ? std::pair(outs, ins) : std::pair(ins, outs);
  for (const auto& [offset, value] : spikes) {
    const Index channel = from.channel(offset);
    for (Index tap = 0; tap < taps; ++tap) {
      const Index position = across(problem, from.position(offset), tap, from_y ? 1 : -1);
      for (Index i = 0; i < others && position >= 0; ++i) {
        const Index other = channel / own * others + i;
        const Index pair = from_y ? channel * ins + i : other * ins + channel % ins;
        visit(value, pair * taps + tap, to.offset(other, position));
      }
    }
  }
}

float small_whole_number(Index i) {
  return static_cast<float>(1 + i % 7);
}

// For one sample, with stride 1 and `same` padding.
void check(const Problem& problem, Algorithm algorithm = Algorithm::automatic) {
  SCOPED_TRACE(problem.to_string());
  const Plan plan(problem, {.algorithm = algorithm, .threads = 2});
  EXPECT_LE(plan.workspace_bytes(), (problem.pass == Pass::grad_weight ? 80 : 16) << 20);
  Sample from(problem, problem.in_channels);
  Sample to(problem, problem.out_channels);
  if (problem.pass == Pass::grad_input) std::swap(from, to);
  const Spikes spikes = draw_spikes(from.size());
  const Input input(from.size(), spikes);
  std::vector<float> w(element_count(problem.w_shape()));
  Spikes expected;

  if (problem.pass == Pass::grad_weight) {
    Spikes y;
    for_each_product(problem, spikes, from, to, [&](float value, Index in_w, Index in_y) {
      expected[in_w] += value * (y[in_y] = small_whole_number(in_y));
    });
    plan.run(input.all(), Input(to.size(), y).all(), w, {});
    EXPECT_TRUE(holds_only(w, expected));
    return;
  }
  for (Index i = 0; i < std::ssize(w); ++i) w[i] = small_whole_number(i);
  for_each_product(problem, spikes, from, to,
                   [&](float value, Index in_w, Index at) { expected[at] += value * w[in_w]; });
  const std::span<float> output = new_output(to.size());
  plan.run(input.all(), Weights::borrow(w), output);
  EXPECT_TRUE(holds_only(output, expected));
}

void check_every_pass(const char* text, std::span<const Layout> layouts = kPlainLayouts) {
  Problem problem = Problem::parse(text);
  ASSERT_GE(element_count(problem.x_shape()), kTwoTo31);
  for (const Layout layout : layouts) {
    problem.layout = layout;
    for (const Pass pass : kPasses) check(with_kind(problem, {pass}));
  }
}

TEST(Large, PointwiseOnAVolume) {
  check_every_pass("mb1_ic32oc1_id512kd1_ih512kh1_iw256kw1");
}

TEST(Large, Dense) {
  check_every_pass("mb1_ic16oc16_ih12000kh3ph1");
}

TEST(Large, Depthwise) {
  check_every_pass("g16mb1_ic16oc16_ih12000kh3ph1");
}

TEST(Large, OneRow) {
  check_every_pass("mb1_ic1oc1_iw2150000000kw3pw1", std::array{Layout::channels_first});
}

TEST(Large, BillionsOfColumns) {
  Problem problem = Problem::conv({1, 512, 4, 240, 416}, {512, 512, 3, 3, 3}, {.padding = 1});
  check(problem);
  // The columns are as many with few filters.
  problem.out_channels = 16;
  for (const Layout layout : kPlainLayouts) {
    problem.layout = layout;
    check(problem, Algorithm::im2col);
  }
}

// With kernel and stride both 2, the columns are the image in another order.
TEST(Large, Im2colAndCol2im) {
  constexpr Index kChannels = 16;
  constexpr Index kSize = 12000;
  constexpr Index kPositions = kSize * kSize / 4;
  for (const Layout layout : kPlainLayouts) {
    const bool last = layout == Layout::channels_last;
    const Dims shape = in_layout({1, kChannels, kSize, kSize}, layout);
    const Sample x(Problem::conv(shape, {1, kChannels, 1, 1}, {.layout = layout}), kChannels);
    const Columns columns{{2, 2},
                          {.stride = 2, .layout = layout},
                          {last ? ColumnOrder::tap_major : ColumnOrder::channel_major}};
    const Spikes image = draw_spikes(x.size());
    Spikes matrix;
    for (const auto& [offset, value] : image) {
      const auto [row, column] = std::div(x.position(offset), kSize);
      const Index c = x.channel(offset);
      const Index t = row % 2 * 2 + column % 2;
      const Index p = row / 2 * (kSize / 2) + column / 2;
      matrix[last ? (p * 4 + t) * kChannels + c : (c * 4 + t) * kPositions + p] = value;
    }
    std::span<float> output = new_output(x.size());
    im2col(ConstView(Input(x.size(), image).data(), shape), output, columns);
    EXPECT_TRUE(holds_only(output, matrix)) << "im2col";
    output = new_output(x.size());
    col2im(Input(x.size(), matrix).all(), View(output.data(), shape), columns);
    EXPECT_TRUE(holds_only(output, image)) << "col2im";
  }
}

TEST(Large, ConvertWithATransposition) {
  constexpr Index kRows = 16;
  constexpr Index kColumns = 140'000'000;
  const Spikes spikes = draw_spikes(kRows * kColumns);
  Spikes transposed;
  for (const auto& [at, value] : spikes) transposed[at % kColumns * kRows + at / kColumns] = value;
  const std::span<float> output = new_output(kRows * kColumns);
  convert(ConstView(Input(kRows * kColumns, spikes).data(), {kRows, kColumns}),
          View(output.data(), {kRows, kColumns}, {1, kRows}));
  EXPECT_TRUE(holds_only(output, transposed));
}

// The least processor time of many runs, which other programs hardly change.
TEST(Timed, SubnormalWeightsTakeAtMostTwiceAsLong) {
  for (const Problem& problem : in_every_layout(Problem::parse("mb1_ic64oc128_ih56kh1"))) {
    const Plan plan(problem, {.threads = 1});
    const std::vector<float> x(element_count(problem.x_shape()), 1.5F);
    std::vector<float> y(element_count(problem.y_shape()));
    const auto least_time = [&](float weight) {
      const Weights weights(std::vector<float>(64 * 128, weight));
      std::clock_t least = CLOCKS_PER_SEC;
      for (int run = 0; run < 200; ++run) {
        const std::clock_t start = std::clock();
        plan.run(x, weights, y);
        least = std::min(least, std::clock() - start);
      }
      return least;
    };
    EXPECT_LE(least_time(1e-42F), 2 * least_time(0.1F)) << problem.to_string();
  }
}

}  // namespace
}  // namespace faltung::test
