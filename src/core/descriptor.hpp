#pragma once

#include <string>
#include <string_view>

#include "faltung/problem.hpp"

namespace faltung::detail {

// A problem in its text form, with the label that benchdnn allows: n"name*4".
struct Descriptor {
  Problem problem;
  std::string name;
  Index repeats = 1;
};

// Settings that the text leaves out (pass, layout, types, epilogue and so on) come from `defaults`.
// The problem is validated.
Descriptor parse_descriptor(std::string_view text, const Problem& defaults = {});

}  // namespace faltung::detail
