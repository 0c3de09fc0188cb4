#include <vector>

#include "core/refusal.hpp"
#include "probe.hpp"
#include "runtime/backward_executor.hpp"
#include "runtime/buffer.hpp"
#include "support/allocations.hpp"

namespace faltung::detail {
namespace {

long allocations() {
  return test::Allocations::so_far().calls;
}

// x is (2, 2, 8), w is (4, 2, 3) and y is (2, 4, 6).
class Running : public ::testing::Test {
 protected:
  Plan plan(const std::string& settings = "", const Options& options = {}) {
    return probe_.plan(Problem::parse("mb2ic2oc4iw8kw3 " + settings), options);
  }

  // A refused run must not reach the routine.
  ::testing::AssertionResult stops(std::string_view words, FunctionRef<void()> action) const {
    const int before = probe_.runs + probe_.packs;
    ::testing::AssertionResult result = refuses(words, action);
    EXPECT_EQ(probe_.runs + probe_.packs, before);
    return result;
  }

  Probe probe_;
  std::vector<float> x_ = std::vector<float>(32);
  std::vector<float> w_ = std::vector<float>(24);
  std::vector<float> y_ = std::vector<float>(48);
  std::vector<float> big_ = std::vector<float>(200);
  Weights weights_{w_};
};

TEST_F(Running, ChecksViewsAgainstThePlan) {
  const auto with_input = [&](std::string_view words, const ConstView& input) {
    return stops(words, [&] { plan().run(input, weights_, y_); });
  };
  EXPECT_TRUE(with_input("input is absent", {}));
  EXPECT_TRUE(with_input("input has type f16", {x_.data(), DType::f16, {32}}));
  EXPECT_TRUE(with_input("type of input is 40", {x_.data(), DType{40}, {32}}));
  EXPECT_TRUE(with_input("input has 31 elements", {x_.data(), {31}}));
  EXPECT_TRUE(with_input("must be dense", {big_.data(), {32}, {2}}));
  EXPECT_TRUE(with_input("input has shape (2, 8, 2)", {x_.data(), {2, 8, 2}}));
  EXPECT_TRUE(with_input("input has strides (16, 1, 2)", {x_.data(), {2, 2, 8}, {16, 1, 2}}));
  EXPECT_TRUE(with_input("null pointer", {nullptr, DType::f32, {2, 2, 8}}));
  EXPECT_TRUE(stops("output has 32 elements", [&] { plan().run(big_, weights_, x_); }));
}

TEST_F(Running, AFlatViewMustCoverAStridedPlan) {
  plan("x_strides=184,8,1").run(big_, weights_, y_);
  EXPECT_TRUE(stops("needs 201", [&] { plan("x_strides=185,8,1").run(big_, weights_, y_); }));
  const Plan reversed = plan("x_strides=-16,8,1");
  EXPECT_TRUE(stops("before its start", [&] { reversed.run(big_, weights_, y_); }));
  reversed.run({&x_[16], {2, 2, 8}, {-16, 8, 1}}, weights_, y_);
  EXPECT_EQ(probe_.runs, 2);
}

TEST_F(Running, AnEmptyBatchNeedsNoMemoryAndRunsOnlyTheWeightGradient) {
  std::vector<float> none;
  probe_.plan(Problem::parse("mb0ic2oc4iw8kw3")).run(none, weights_, none);
  EXPECT_EQ(probe_.runs, 0);
  probe_.plan(Problem::parse("mb0ic2oc4iw8kw3 pass=grad_weight")).run(none, none, w_, {});
  EXPECT_EQ(probe_.runs, 1);
  EXPECT_EQ(probe_.built_batch, 0);
}

TEST_F(Running, RefusesOverlapButNotChannelSlices) {
  const Plan sliced = plan("layout=channels_last x_strides=48,6,1 y_strides=48,6,1");
  const auto from = [&](std::size_t first) { return std::span(big_).subspan(first); };
  sliced.run(big_, weights_, from(2));
  EXPECT_TRUE(stops("output overlaps input", [&] { sliced.run(big_, weights_, from(1)); }));
  EXPECT_TRUE(stops("output overlaps input", [&] { sliced.run(big_, weights_, from(3)); }));

  plan().run(x_, Weights(big_), big_);
  plan().run(x_, Weights::borrow(big_), from(24));
  EXPECT_TRUE(stops("overlaps weights", [&] { plan().run(x_, Weights::borrow(big_), from(23)); }));
  const Weights biased = Weights::borrow(w_, {.bias = {&y_[44], {4}}});
  EXPECT_TRUE(stops("overlaps bias", [&] { plan().run(x_, biased, y_); }));
}

TEST_F(Running, TheResidualIsTheOutputOrApartFromIt) {
  const Plan adding = plan("residual");
  adding.run(x_, weights_, y_, {.residual = y_});
  adding.run(big_, weights_, y_, {.residual = big_});
  EXPECT_TRUE(stops("residual overlaps output",
                    [&] { adding.run(x_, weights_, big_, {.residual = {&big_[1], {48}}}); }));
  EXPECT_TRUE(stops("residual overlaps output",
                    [&] { plan("residual=24,1,4").run(x_, weights_, y_, {.residual = y_}); }));
  EXPECT_TRUE(stops("residual is absent", [&] { adding.run(x_, weights_, y_); }));
  EXPECT_TRUE(stops("plan has none", [&] { plan().run(x_, weights_, y_, {.residual = big_}); }));
}

TEST_F(Running, ChecksTheWeightGradientsArguments) {
  const Plan gradient = plan("pass=grad_weight");
  const auto with_bias = [&](std::string_view words, const View& bias) {
    return stops(words, [&] { gradient.run(x_, y_, w_, bias); });
  };
  EXPECT_TRUE(with_bias("must be (4)", {big_.data(), {5}}));
  EXPECT_TRUE(with_bias("stride 0", {big_.data(), {4}, {0}}));
  EXPECT_TRUE(with_bias("must be a float", {big_.data(), DType::s32, {4}}));
  EXPECT_TRUE(with_bias("grad_bias overlaps grad_w", {w_.data(), {4}}));
  EXPECT_TRUE(stops("grad_w overlaps grad_y", [&] { gradient.run(x_, y_, y_, {}); }));
  EXPECT_TRUE(stops("takes no Weights", [&] { gradient.run(x_, weights_, y_); }));
  EXPECT_TRUE(stops("pass is forward", [&] { plan().run(x_, y_, w_, {}); }));
}

TEST_F(Running, ChecksALentWorkspace) {
  const Plan p = plan();
  const std::size_t bytes = p.workspace_bytes();
  const Buffer memory(bytes + 64);
  const auto lend = [&](std::size_t offset, std::size_t size, const View& output) {
    p.run(x_, weights_, output, {.workspace = {memory.data() + offset, size}});
  };
  EXPECT_TRUE(stops("the plan needs", [&] { lend(0, bytes - 1, y_); }));
  EXPECT_TRUE(stops("starts 8 bytes past", [&] { lend(8, bytes, y_); }));
  EXPECT_TRUE(stops("workspace overlaps output",
                    [&] { lend(64, bytes, {memory.data(), DType::f32, {48}}); }));
}

TEST_F(Running, AllocatesNothingOncePreparedAndStaysInItsWorkspace) {
  probe_.on_run = [](const Operands& operands) {
    EXPECT_EQ(std::count(operands.packed, operands.packed + 100, ProbeRoutine::kPacked), 100);
    EXPECT_EQ(std::count(operands.shared, operands.shared + 100, std::byte{1}), 100);
  };
  for (const Options& options : {Options{.threads = 1}, Options{.threads = 9},
                                 Options{.threads = 2, .constant_weights = false},
                                 Options{.executor = std::make_shared<BackwardExecutor>(3)}}) {
    const Plan p = plan("", options);
    const Weights fresh(w_);
    const std::size_t bytes = p.workspace_bytes();
    const Buffer memory(bytes + 64);
    std::fill_n(memory.data() + bytes, 64, std::byte{9});
    const long unprepared = allocations();
    p.prepare(fresh);
    const long prepared = allocations();
    p.run(x_, fresh, y_, {.workspace = {memory.data(), bytes}});
    EXPECT_EQ(allocations(), prepared);
    EXPECT_TRUE(prepared > unprepared || !options.constant_weights);
    EXPECT_EQ(std::count(memory.data() + bytes, memory.data() + bytes + 64, std::byte{9}), 64);
  }
}

TEST_F(Running, ReusesTheThreadsWorkspace) {
  const Plan p = plan();
  p.run(x_, weights_, y_);
  const long before = allocations();
  p.run(x_, weights_, y_);
  EXPECT_EQ(allocations(), before);
}

TEST_F(Running, OnlyFastModeFlushesSubnormals) {
  volatile float tiny = 1e-40F;
  bool flushed = false;
  probe_.on_run = [&](const Operands&) { flushed = tiny * 2 == 0; };
  plan().run(x_, weights_, y_);
  EXPECT_TRUE(flushed);
  EXPECT_NE(tiny * 2, 0);
  plan("", {.math = Math::strict}).run(x_, weights_, y_);
  EXPECT_FALSE(flushed);

  const std::array<float, 1> one = {1};
  std::array<float, 1> result = {};
  Plan(Problem::parse("mb1ic1oc1iw1kw1"), {.algorithm = Algorithm::reference})
      .run(one, Weights(std::array<float, 1>{tiny}), result);
  EXPECT_GT(result[0], 0);
}

}  // namespace
}  // namespace faltung::detail
