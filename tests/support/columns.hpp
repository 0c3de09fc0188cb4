#pragma once

#include "faltung/columns.hpp"

namespace faltung::test {

inline const Options kByReference{.algorithm = Algorithm::reference};

// The columns that have the windows of `problem`.
inline Columns columns_of(const Problem& problem, const MatrixFormat& format) {
  const auto each = [&](Index Axis::* member) {
    Dims values;
    for (const Axis& axis : problem.axes) values.push_back(axis.*member);
    return values;
  };
  return {each(&Axis::kernel),
          {.stride = each(&Axis::stride),
           .padding = Padding::uneven(each(&Axis::pad_begin), each(&Axis::pad_end)),
           .padding_mode = problem.padding_mode,
           .pad_value = problem.pad_value,
           .dilation = each(&Axis::dilation),
           .groups = problem.groups,
           .layout = problem.layout,
           .flip = problem.flip},
          format};
}

}  // namespace faltung::test
