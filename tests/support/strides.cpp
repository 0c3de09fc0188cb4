#include "support/strides.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/index.hpp"

namespace faltung::test {

Index element_count(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies());
}

Dims strides_of(ViewKind kind, const Dims& shape, Layout layout) {
  const std::size_t rank = shape.size();
  const std::size_t channels = layout == Layout::channels_last ? rank - 1 : 1;
  const std::size_t width = layout == Layout::channels_first ? rank - 1 : rank - 2;

  // The shape of the memory that holds the view, and its dimensions from slowest to fastest.
  Dims whole = shape;
  std::vector<std::size_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (kind == ViewKind::channel_slice) whole[channels] += 3;
  if (kind == ViewKind::padded_channels) whole[channels] = detail::round_up(shape[channels], 8);
  if (kind == ViewKind::padded_rows) whole[width] += 5;
  if (kind == ViewKind::every_other) whole[width] *= 2;
  if (kind == ViewKind::swapped) std::swap(order[0], order[1]);
  if (kind == ViewKind::transposed) std::ranges::reverse(order);

  Dims strides = shape;
  Index step = 1;
  for (std::size_t i = rank; i-- > 0;) {
    strides[order[i]] = kind == ViewKind::reversed ? -step : step;
    step *= std::max<Index>(whole[order[i]], 1);
  }
  if (kind == ViewKind::batch_stride) strides[0] += 13;
  if (kind == ViewKind::every_other) strides[width] *= 2;
  if (kind == ViewKind::reversed_channels) strides[channels] *= -1;
  if (kind == ViewKind::broadcast_batch) strides[0] = 0;
  if (kind == ViewKind::broadcast_channels) strides[channels] = 0;
  return strides;
}

Dims in_layout(const Dims& shape, Layout layout) {
  if (layout == Layout::channels_first) return shape;
  Dims result{shape[0]};
  if (layout == Layout::blocked4) result.push_back(shape[1] / 4);
  for (std::size_t i = 2; i < shape.size(); ++i) result.push_back(shape[i]);
  result.push_back(layout == Layout::blocked4 ? 4 : shape[1]);
  return result;
}

}  // namespace faltung::test
