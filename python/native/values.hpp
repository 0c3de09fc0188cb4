// Python's values as the library's. Each reader raises TypeError or ValueError, naming `what`.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string_view>

#include "core/require.hpp"

namespace faltung::python {

namespace nb = nanobind;

template <class... Parts>
[[noreturn, gnu::cold]] void reject_type(const Parts&... parts) {
  throw nb::type_error(detail::concat(parts...).c_str());
}

// "stride is 1.5; it must be an int", as a TypeError.
[[noreturn]] void reject_value_type(std::string_view what, nb::handle value,
                                    std::string_view expected);

// Whether `value` is a tuple, a list or an array with dimensions.
bool is_sequence(nb::handle value);

Index read_index(std::string_view what, nb::handle value);
double read_number(std::string_view what, nb::handle value);
bool read_flag(std::string_view what, nb::handle value);
std::string_view read_text(std::string_view what, nb::handle value);

// A sequence of ints.
Dims read_dims(std::string_view what, nb::handle value);

// An int, or a sequence of them.
PerAxis read_per_axis(std::string_view what, nb::handle value);

template <class Enum>
Enum read_name(std::string_view what, nb::handle value) {
  return detail::parse_name<Enum>(what, read_text(what, value));
}

template <class Enum>
std::optional<Enum> read_optional_name(std::string_view what, nb::handle value) {
  if (value.is_none()) return {};
  return read_name<Enum>(what, value);
}

nb::tuple to_tuple(const Dims& dims);

}  // namespace faltung::python
