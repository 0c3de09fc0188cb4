#include "core/filter.hpp"

namespace faltung::detail {

Filter make_filter(void* data, DType type, const Dims& shape, const Dims& strides, Index groups,
                   bool flip) {
  Filter filter{
      .type = type, .group = strides[0] * (shape[0] / groups), .out = strides[0], .in = strides[1]};
  filter.tap.fill(strides[2] * shape[2]);
  Index first_tap = 0;
  for (std::size_t i = 2; i < shape.size(); ++i) {
    filter.tap[kAxes + i - shape.size()] = flip ? -strides[i] : strides[i];
    if (flip) first_tap += strides[i] * (shape[i] - 1);
  }
  filter.data = static_cast<std::byte*>(data) + first_tap * size_of(type);
  return filter;
}

}  // namespace faltung::detail
