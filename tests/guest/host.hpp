// A program that embeds the library, and has threads and a floating-point mode of its own.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cfenv>
#include <thread>
#include <vector>

#include "core/function_ref.hpp"
#include "faltung/executor.hpp"
#include "runtime/float_mode.hpp"

namespace faltung::test {

inline void on_new_threads(int count, detail::FunctionRef<void(int)> work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

// Works while rounding upwards, flushing subnormals and trapping, and fails the test unless the
// mode and the flags are the same afterwards.
inline void in_odd_float_mode(detail::FunctionRef<void()> work) {
  const auto state = [] {
    femode_t mode{};
    fegetmode(&mode);
    return std::pair(std::bit_cast<std::array<char, sizeof mode>>(mode),
                     std::fetestexcept(FE_ALL_EXCEPT));
  };
  const detail::FloatMode flushing(detail::Subnormals::flush);
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  const auto before = state();
  work();
  const auto after = state();
  std::fesetenv(FE_DFL_ENV);
  EXPECT_EQ(after, before) << "the floating-point mode or flags have changed";
}

// Runs each call on new threads, in that mode.
class HostExecutor final : public Executor {
 public:
  static constexpr int kWorkers = 3;

  int workers() const override { return kWorkers; }

  void parallel_for(Index count, Task task, void* context) override {
    most_tasks = std::max(most_tasks, count);
    on_new_threads(kWorkers, [&](int worker) {
      for (Index index = kWorkers - 1 - worker; index < count; index += kWorkers)
        in_odd_float_mode([&] { task(context, index, worker); });
    });
  }

  Index most_tasks = 0;  // in one call
};

}  // namespace faltung::test
