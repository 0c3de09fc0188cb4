// Hands libFuzzer the target that FALTUNG_FUZZ_TARGET names.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace faltung::fuzz;
  static const char* const name = std::getenv("FALTUNG_FUZZ_TARGET");
  const auto* target = std::ranges::find(kTargets, name != nullptr ? name : "", &Target::name);
  expect(target != kTargets.end(), "FALTUNG_FUZZ_TARGET names a folder of tests/fuzz/corpus");
  target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
