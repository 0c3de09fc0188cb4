#pragma once

#include <string_view>

#include "core/index.hpp"
#include "faltung/view.hpp"

namespace faltung::detail {

// How a tensor lies around its element zero: a view without the pointer, checked and spelled out.
struct Placement {
  DType type = DType::f32;
  Dims shape = {};
  // One per dimension. Where the size is 1, and the stride means nothing, it continues the next
  // dimension densely; so two placements of the same elements have equal strides.
  Dims strides = {};
  Range bytes = {};  // from the lowest to the highest; empty if there are no elements

  bool operator==(const Placement&) const = default;
};

// Throws InvalidArgument, naming the tensor, unless type, shape and strides make sense and the
// tensor spans at most kMaxBytes. No strides means dense.
Placement place(std::string_view name, DType type, const Dims& shape, const Dims& strides = {});

}  // namespace faltung::detail
