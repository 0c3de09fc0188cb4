#include "core/number.hpp"

#include <array>
#include <charconv>

#include "core/require.hpp"

namespace faltung::detail {
namespace {

template <class Real>
std::string print(Real value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace

template <class Number>
Number parse_number(std::string_view what, std::string_view text) {
  Number value{};
  const char* const first = std::to_address(text.begin());
  const char* const last = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(first, last, value);
  if (error == std::errc::result_out_of_range) {
    reject(what, " is ", in_quotes(text), "; it must fit in ", 8 * sizeof(Number), " bits");
  }
  if (error != std::errc{} || stop != last) {
    reject(what, " is ", in_quotes(text), "; it must be a ",
           std::is_integral_v<Number> ? "whole number" : "number");
  }
  return value;
}

template Index parse_number(std::string_view, std::string_view);
template std::int32_t parse_number(std::string_view, std::string_view);
template float parse_number(std::string_view, std::string_view);
template double parse_number(std::string_view, std::string_view);

std::string shortest(float value) {
  return print(value);
}

std::string shortest(double value) {
  return print(value);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const std::size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

}  // namespace faltung::detail
