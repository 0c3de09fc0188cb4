// The fixture of the tests that run alike on the emulator and on hardware.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "faltung/error.hpp"
#include "faltung/options.hpp"

namespace faltung::test {

struct Gpu {
  std::string name;
  Device device;
  bool emulated;
};

inline void PrintTo(const Gpu& gpu, std::ostream* out) {
  *out << gpu.name;
}

// Each program defines these two. The GPU serves its device while the result lives; if it cannot,
// Unsupported says why.
std::vector<Gpu> gpus();
std::shared_ptr<void> engage(const Gpu& gpu);

class GpuTest : public testing::TestWithParam<Gpu> {
 protected:
  void SetUp() override {
    try {
      engaged_ = engage(GetParam());
    } catch (const Unsupported& error) {
      ASSERT_EQ(std::getenv("FALTUNG_TEST_REQUIRE_GPU"), nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  static Options on_gpu() { return {.device = GetParam().device}; }

 private:
  std::shared_ptr<void> engaged_;
};

}  // namespace faltung::test

#define FALTUNG_TEST_EVERY_GPU(suite)                                           \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(::faltung::test::gpus()), \
                           testing::PrintToStringParamName())
