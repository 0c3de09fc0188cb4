#include <atomic>
#include <numeric>
#include <thread>
#include <vector>

#include "core/refusal.hpp"
#include "planner/packing_cache.hpp"
#include "probe.hpp"

namespace faltung::detail {
namespace {

using Floats = std::vector<float>;

Floats counting(std::size_t size) {
  Floats values(size);
  std::iota(values.begin(), values.end(), 1.0F);
  return values;
}

// x is (1, 2, 3), w is (2, 2, 3) and y is (1, 2, 1).
Problem layer(const std::string& settings = "") {
  return Problem::parse("mb1ic2oc2iw3kw3 " + settings);
}

Floats run(const Plan& plan, const Weights& weights) {
  Floats y(2);
  plan.run(counting(6), weights, y);
  return y;
}

Plan reference(const std::string& settings = "") {
  return Plan(layer(settings), {.algorithm = Algorithm::reference});
}

TEST(Weights, EveryViewOfTheSameTapsGivesTheSameResult) {
  const Floats plain = counting(12);
  const Floats taps_in = {1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12};
  const Floats reversed(plain.rbegin(), plain.rend());
  const std::vector<std::pair<ConstView, WeightOrder>> views = {
      {plain, WeightOrder::out_in_taps},
      {{plain.data(), {2, 2, 3}}, WeightOrder::out_in_taps},
      {{taps_in.data(), {2, 2, 3}, {6, 1, 2}}, WeightOrder::out_in_taps},
      {{&reversed.back(), {2, 2, 3}, {-6, -3, -1}}, WeightOrder::out_in_taps},
      {taps_in, WeightOrder::out_taps_in},
      {{taps_in.data(), {2, 3, 2}}, WeightOrder::out_taps_in},
      {{plain.data(), {2, 3, 2}, {6, 1, 3}}, WeightOrder::out_taps_in},
  };
  for (const auto& [view, order] : views) {
    const WeightExtras extras{.bias = {&plain[3], {2}, {-3}}, .order = order};
    for (const Weights& weights : {Weights(view, extras), Weights::borrow(view, extras)}) {
      EXPECT_EQ(run(reference(), weights), (Floats{91 + 4, 217 + 1}));
      EXPECT_EQ(run(reference("flip"), weights), (Floats{83 + 4, 209 + 1}));
    }
  }
}

TEST(Weights, OnlyBorrowedOnesFollowTheirMemory) {
  Floats taps = counting(12);
  const Weights copied(taps);
  const Weights borrowed = Weights::borrow(taps);
  const Plan training(layer(), {.algorithm = Algorithm::reference, .constant_weights = false});
  EXPECT_EQ(run(training, borrowed)[0], 91);
  taps[0] += 100;
  EXPECT_EQ(run(training, borrowed)[0], 191);
  EXPECT_EQ(run(training, copied)[0], 91);
  EXPECT_EQ(training.packed_bytes(), 0U);
}

TEST(Weights, NamesEachFault) {
  const Floats w = counting(12);
  const std::vector<std::int8_t> bytes(12);
  const auto refused = [](std::string_view words, const ConstView& taps,
                          const WeightExtras& extras = {}, const std::string& settings = "") {
    return refuses(words, [&] { run(reference(settings), Weights(taps, extras)); });
  };
  EXPECT_TRUE(refused("weights are absent", {}));
  EXPECT_TRUE(refused("null pointer", {nullptr, DType::f32, {12}}));
  EXPECT_TRUE(refused("cannot be negative", {w.data(), {-12}}));
  EXPECT_TRUE(refused("none of size 0", {w.data(), {2, 0, 3}}));
  EXPECT_TRUE(refused("2^56 bytes", {w.data(), {1 << 30, 1 << 30, 3}, {0, 0, 0}}));
  EXPECT_TRUE(refused("weights has 11 elements", {w.data(), {11}}));
  EXPECT_TRUE(refused("f32 of shape (2, 3, 2); the plan", {w.data(), {2, 3, 2}}));
  EXPECT_TRUE(refused("type s8", bytes));
  EXPECT_TRUE(refused("bias has shape (1); it must be (2)", w, {.bias = {w.data(), {1}}}));
  EXPECT_TRUE(refused("bias has type s8", w, {.bias = {bytes.data(), {2}}}));
  EXPECT_TRUE(refused("needs u8 or s8", w, {.scale = {w.data(), {1}}}));
  EXPECT_TRUE(refused("scale has type s8", bytes, {.scale = bytes}));
  EXPECT_TRUE(refused("zero_point has type f32", bytes, {.zero_point = w}));
  EXPECT_TRUE(refused("must be (1) or (2)", bytes, {.scale = w}, "dtype=f32,s8,f32"));
}

class Packings : public ::testing::Test {
 protected:
  // Whether a run with this format has to pack.
  bool packs(std::size_t format, const std::string& settings = "") {
    probe_.format = std::to_string(format);
    const int before = probe_.packs;
    run(probe_.plan(layer(settings)), weights_);
    return probe_.packs > before;
  }

  Probe probe_;
  Weights weights_{counting(12)};
};

TEST_F(Packings, AreSharedAmongPlansWithTheSameTaps) {
  EXPECT_TRUE(packs(0));
  EXPECT_FALSE(packs(0, "activation=relu"));
  EXPECT_TRUE(packs(0, "flip"));
  const Floats x(6);
  Floats y(6);
  probe_.plan(layer("pass=grad_input")).run(x, weights_, y);
  probe_.plan(Problem::parse("mb1ic3oc2iw2kw2")).run(x, weights_, y);
  EXPECT_EQ(probe_.packs, 4);
}

TEST_F(Packings, TheLeastRecentlyUsedIsDropped) {
  for (std::size_t i = 0; i < PackingCache::kCapacity; ++i) EXPECT_TRUE(packs(i));
  EXPECT_FALSE(packs(0));
  EXPECT_TRUE(packs(PackingCache::kCapacity));
  EXPECT_FALSE(packs(0));
  EXPECT_TRUE(packs(1));
}

TEST_F(Packings, OneInUseOutlivesItsEviction) {
  Probe outer;
  outer.footprint.packed = 4 << 20;  // so large that freeing it unmaps it
  outer.on_run = [&](const Operands& operands) {
    for (std::size_t i = 0; i < PackingCache::kCapacity; ++i) packs(i);
    EXPECT_EQ(*operands.packed, ProbeRoutine::kPacked);
  };
  run(outer.plan(layer()), weights_);
  run(outer.plan(layer()), weights_);
  EXPECT_EQ(outer.packs, 2);
}

TEST_F(Packings, CanLieInTheCallersMemory) {
  const Plan plan = probe_.plan(layer());
  const Buffer memory(plan.packed_bytes());
  EXPECT_TRUE(refuses("needs 128", [&] { plan.prepare(weights_, {memory.data(), 64}); }));
  plan.prepare(weights_);
  plan.prepare(weights_, {memory.data(), memory.size()});
  probe_.on_run = [&](const Operands& operands) { EXPECT_EQ(operands.packed, memory.data()); };
  run(plan, weights_);
  EXPECT_EQ(probe_.packs, 2);
  EXPECT_TRUE(refuses("packed weights overlaps output",
                      [&] { plan.run(counting(6), weights_, {memory.data(), DType::f32, {2}}); }));
}

TEST_F(Packings, ServeManyThreadsWhileBeingEvicted) {
  std::vector<std::pair<Plan, float>> plans;
  for (const std::string compute : {"none", "f16", "bf16"}) {
    plans.emplace_back(reference("compute=" + compute), 91);
    plans.emplace_back(reference("flip compute=" + compute), 83);
  }
  std::atomic<int> right = 0;
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (std::size_t i = 0; i < 600; ++i) {
        const auto& [plan, expected] = plans[i % plans.size()];
        if (run(plan, weights_)[0] == expected) ++right;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(right, 2400);
}

}  // namespace
}  // namespace faltung::detail
