#include "commands/plain_shapes.hpp"

namespace faltung::cli {
namespace {

Dims between(Dims before, const Dims& axes, const Dims& after) {
  for (const Index size : axes) before.push_back(size);
  for (const Index size : after) before.push_back(size);
  return before;
}

}  // namespace

Dims full_weight_shape(const Dims& shape) {
  return shape.size() <= 2 ? between({1, 1}, shape, {}) : shape;
}

Dims full_input_shape(const Dims& shape, const Dims& weights, Layout layout) {
  if (shape.size() + 2 != weights.size() || layout == Layout::blocked4) return shape;
  return layout == Layout::channels_first ? between({1, 1}, shape, {}) : between({1}, shape, {1});
}

Dims plain_shape(const Dims& full, Layout layout) {
  const std::size_t channels = layout == Layout::channels_first ? 1 : full.size() - 1;
  Dims plain;
  for (std::size_t i = 1; i < full.size(); ++i) {
    if (i != channels || full[i] != 1) plain.push_back(full[i]);
  }
  return plain;
}

}  // namespace faltung::cli
