// The one spelling of each enumerator, for the text form, messages and the command line.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "faltung/options.hpp"
#include "faltung/problem.hpp"

namespace faltung::detail {

// In the order of the enumerators. Defined for DType, Pass, Layout, PaddingMode, Padding::Rule,
// Activation::Kind, Algorithm ("auto" for `automatic`), Math, Isa and Device.
template <class Enum>
std::span<const std::string_view> names();

template <class Enum>
std::string_view name_of(Enum value) {
  return names<Enum>()[static_cast<std::size_t>(value)];
}

// The place of `word` among `choices`, in any case. Otherwise throws InvalidArgument, naming `what`
// and listing the choices.
std::size_t find_name(std::string_view what, std::string_view word,
                      std::span<const std::string_view> choices);

template <class Enum>
Enum parse_name(std::string_view what, std::string_view word) {
  return static_cast<Enum>(find_name(what, word, names<Enum>()));
}

// "relu", "clamp:-1:1", "leaky_relu:0.1".
Activation parse_activation(std::string_view text);
std::string to_string(const Activation& activation);

// "(1, 3, 224, 224)".
std::string to_string(const Dims& dims);

// A user's text made fit for a one-line message: in quotes, short, and free of control characters.
std::string in_quotes(std::string_view text);

// Of ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);

}  // namespace faltung::detail
