#include "cpu/winograd/split.hpp"

#include <numeric>

#include "core/message.hpp"
#include "cpu/blocks/partition.hpp"

namespace faltung::detail {
namespace {

Index phase_stride(const Axis& axis) {
  return axis.stride / std::gcd(axis.stride, axis.dilation);
}

double all_products(const Split& split) {
  return static_cast<double>(split.phases * split.tiles) * split.products();
}

}  // namespace

Split Split::none(const Axis& axis) {
  return {.pieces = axis.kernel, .full_pieces = axis.kernel, .tiles = axis.output()};
}

Split Split::of(const Axis& axis, Index outputs, Index taps) {
  const Index phases = dilation_phases(axis);
  const Index strands = phase_stride(axis);
  const Index whole = axis.kernel / (taps * strands) * strands;
  const Index rest = axis.kernel % (taps * strands);
  return {.outputs = outputs,
          .taps = taps,
          .phases = phases,
          .strands = strands,
          .pieces = whole + std::min(rest, strands),
          .full_pieces = whole + std::max<Index>(0, rest - (taps - 1) * strands),
          .tiles = ceil_div(ceil_div(axis.output(), phases), outputs)};
}

std::string Split::describe() const {
  return transforms() ? concat("F(", outputs, ",", taps, ")") : "-";
}

std::vector<Split> splits_of(const Axis& axis) {
  std::vector<Split> splits = {Split::none(axis)};
  const Index strand_taps = ceil_div(axis.kernel, phase_stride(axis));
  if (strand_taps == 1 || dilation_phases(axis) == axis.output()) return splits;

  for (Index points = 3; points <= kMaxPoints; ++points) {
    Split best = Split::of(axis, points - 1, 2);
    for (Index taps = 3; taps < points && taps <= strand_taps; ++taps) {
      const Split split = Split::of(axis, points + 1 - taps, taps);
      if (all_products(split) <= all_products(best)) best = split;
    }
    // More points mean more weights and more error, so they have to save something.
    constexpr double kLeastSaving = 0.03;
    if (all_products(best) < (1 - kLeastSaving) * all_products(splits.back()))
      splits.push_back(best);
  }
  return splits;
}

}  // namespace faltung::detail
