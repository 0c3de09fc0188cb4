#pragma once

#include <string>
#include <vector>

#include "core/index.hpp"
#include "cpu/winograd/matrices.hpp"
#include "faltung/problem.hpp"

namespace faltung::detail {

// How one axis becomes F(outputs, taps). Dilation divides the outputs into phases that are dense
// problems. A stride deals the taps into strands that have none, and each strand is cut into pieces
// of `taps`. All pieces share the transform, so they are summed like so many more input channels.
//
// An axis that is not transformed is F(1, 1), with a piece for each tap.
struct Split {
  Index outputs = 1;
  Index taps = 1;
  Index phases = 1;
  Index strands = 1;
  Index pieces = 1;
  Index full_pieces = 1;    // the rest are short: zero at infinity, which saves that product
  Index tiles = 1;          // in each phase
  Index stored_points = 1;  // at which the weights are transformed; the tile uses some or all

  // Fitted to measurements: the three transforms round like so many more terms of a sum.
  static constexpr Index kTransformRoundings = 8;

  static Split none(const Axis& axis);
  static Split of(const Axis& axis, Index outputs, Index taps);

  bool transforms() const { return outputs > 1; }
  Index points() const { return outputs + taps - 1; }
  Index first_tap(Index piece) const { return piece % strands + piece / strands * taps * strands; }
  Index piece_of(Index tap) const { return tap % strands + tap / (taps * strands) * strands; }
  Index taps_of(Index piece, const Axis& axis) const {
    return std::min(taps, ceil_div(axis.kernel - first_tap(piece), strands));
  }
  // The kernel, lengthened to whole pieces.
  Index padded_taps() const { return (pieces + strands - 1) / strands * strands * taps; }
  Index pieces_at(Index point) const { return point + 1 < points() ? pieces : full_pieces; }
  Index products() const { return (points() - 1) * pieces + full_pieces; }  // for one tile
  const Matrices& matrices() const { return detail::matrices(outputs, taps, stored_points); }
  // The largest tile that the same weights serve.
  Split stored(const Axis& axis) const {
    return transforms() ? of(axis, stored_points + 1 - taps, taps) : *this;
  }

  std::string describe() const;
};

// Whether neighbouring outputs of one phase share inputs, without which no transform can save work.
bool windows_overlap(const Axis& axis);

// The splits worth a closer look: each needs fewer products than those with fewer points.
std::vector<Split> splits_of(const Axis& axis);

// The splits for which weights may be stored: for each size of tile, the best on a long axis.
std::vector<Split> storable_splits(const Axis& axis);

// Like splits_of, among those that the weights of `stored` serve.
std::vector<Split> splits_within(const Axis& axis, const Split& stored);

}  // namespace faltung::detail
