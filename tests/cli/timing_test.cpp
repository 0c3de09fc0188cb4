#include "harness/timing.hpp"

#include <gtest/gtest.h>

#include "faltung/error.hpp"
#include "runtime/system.hpp"

namespace faltung::cli {
namespace {

TEST(Timing, RunsTheLayersInOrder) {
  std::string order;
  const Runner first{"", {[&] { order += 'a'; }, [&] { order += 'b'; }}};
  const Runner second{"", {[&] { order += 'c'; }}};
  EXPECT_EQ(time_in_sequence(std::array{&first, &second}, 1e-3).size(), 2);
  ASSERT_GE(order.size(), 3);
  for (std::size_t i = 0; i < order.size(); i += 3) ASSERT_EQ(order.substr(i, 3), "abc");
}

TEST(Timing, TheMedianIgnoresASlowRun) {
  EXPECT_EQ(median({900, 2, 3}), 3);
  EXPECT_EQ(median({900, 2}), 2);
}

TEST(Network, RepeatsOwnTheirWeightsAndLayersShareActivations) {
  const Network network(parse_workload("mb1_ic3oc8_ih9kh3_n\"a*2\"\nmb1_ic8oc2_ih20kh1").layers);
  const std::vector<Call>& repeats = network.stages().at(0).calls;
  const Call& next = network.stages().at(1).calls.at(0);
  ASSERT_EQ(repeats.size(), 2);
  EXPECT_NE(repeats[0].taps.data, repeats[1].taps.data);
  EXPECT_TRUE(repeats[0].extras.bias);
  EXPECT_EQ(repeats[0].input.data, next.input.data);
  EXPECT_EQ(repeats[0].output.data, next.output.data);
  EXPECT_NE(next.input.data, next.output.data);
}

TEST(Tensor, ThoseThatExistCountAgainstTheMemory) {
  const auto all = static_cast<double>(detail::os::memory_bytes());
  {
    const Tensor held(DType::u8, {1000});
    EXPECT_THROW(require_memory(all - 999, "it"), InvalidArgument);
  }
  EXPECT_NO_THROW(require_memory(all, "it"));
}

}  // namespace
}  // namespace faltung::cli
