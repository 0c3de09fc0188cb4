#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "core/function_ref.hpp"
#include "faltung/error.hpp"

namespace faltung::detail {

// Whether `action` throws this kind of error, with a one-line message that holds `words`.
template <class Kind = InvalidArgument>
::testing::AssertionResult refuses(std::string_view words, FunctionRef<void()> action) {
  try {
    action();
  } catch (const Kind& error) {
    const std::string_view message = error.what();
    if (message.find(words) != message.npos && message.find('\n') == message.npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "wanted: " << words << "\ngot: " << message;
  }
  return ::testing::AssertionFailure() << "wanted: " << words << "\nbut nothing was thrown";
}

}  // namespace faltung::detail
