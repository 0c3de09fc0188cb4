// Each target takes any bytes, and returns whether the product accepted them. It throws Finding if
// a promise is broken; the sanitizers and guard pages catch the rest.
#pragma once

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>

namespace faltung::fuzz {

bool descriptor(std::string_view bytes);
bool workload(std::string_view bytes);
bool npy(std::string_view bytes);
bool c_api(std::string_view bytes);

struct Target {
  std::string_view name;  // also of its folder in corpus/
  bool (*run)(std::string_view bytes);
};

inline constexpr std::array kTargets{Target{"descriptor", descriptor}, Target{"workload", workload},
                                     Target{"npy", npy}, Target{"c_api", c_api}};

struct Finding : std::logic_error {
  using std::logic_error::logic_error;
};

inline void expect(bool holds, std::string_view promise, std::string_view evidence = {}) {
  if (!holds) throw Finding(std::string(promise).append(": ").append(evidence));
}

// A refusal has a reason, which fits on a line however long the input is.
inline void expect_reason(std::string_view message) {
  expect(!message.empty() && message.size() < 4000 && message.find('\n') == message.npos,
         "a refusal gives its reason in one line", message);
}

}  // namespace faltung::fuzz
