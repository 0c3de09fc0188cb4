#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <iostream>

#include "core/function_ref.hpp"

namespace faltung::test {

// Runs part of a test in a process that has not used the library yet, and may cripple itself. What
// that writes to stderr must match `output`.
inline void in_new_process(detail::FunctionRef<void()> part, const char* output = "") {
  const auto run_and_report = [&] {
    part();
    const auto& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    _exit(result.Failed() ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_and_report(), testing::ExitedWithCode(0), output);
}

}  // namespace faltung::test
