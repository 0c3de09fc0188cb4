// The ways in which a tensor can be a view of other memory.
#pragma once

#include <array>
#include <string_view>

#include "faltung/problem.hpp"

namespace faltung::test {

enum class ViewKind {
  dense,
  batch_stride,     // a gap after each sample
  channel_slice,    // some channels of a wider tensor
  padded_channels,  // channels rounded up to 8
  padded_rows,      // a gap after each row
  every_other,      // a gap after each position
  swapped,          // the first two dimensions change places in memory
  transposed,       // all dimensions do
  reversed,         // every stride is negative
  reversed_channels,
  broadcast_batch,  // this and the next are for inputs only
  broadcast_channels,
};

inline constexpr std::array<std::string_view, 12> kViewNames{
    "dense",       "batch_stride",      "channel_slice",   "padded_channels",
    "padded_rows", "every_other",       "swapped",         "transposed",
    "reversed",    "reversed_channels", "broadcast_batch", "broadcast_channels"};

inline constexpr Index kInputViews = kViewNames.size();
inline constexpr Index kOutputViews = static_cast<Index>(ViewKind::broadcast_batch);

Index element_count(const Dims& shape);

// `shape` is in the layout's order, and so is the result.
Dims strides_of(ViewKind kind, const Dims& shape, Layout layout);

// A shape (N, C, spatial) in the layout's order.
Dims in_layout(const Dims& shape, Layout layout);

}  // namespace faltung::test
