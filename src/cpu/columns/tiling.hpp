// How a call is cut into tasks. No result depends on it.
#pragma once

#include "cpu/columns/columns.hpp"

namespace faltung::detail::columns {

using Ranges = std::array<Range, kAxes>;

struct Tile {
  Range samples;
  Range channels;
  Ranges space;  // outputs in im2col, inputs in col2im
  Ranges taps = {{{0, 1}, {0, 1}, {0, 1}}};
};

// A range of positions as boxes of outputs: the rest of a row and of a slice, whole slices, and the
// beginning of a slice and of a row.
class Boxes {
 public:
  Boxes(Range positions, const Index3& outputs);

  const Ranges* begin() const { return boxes_.data(); }
  const Ranges* end() const { return boxes_.data() + size_; }
  Ranges hull() const;

 private:
  std::array<Ranges, 2 * kAxes - 1> boxes_;
  std::size_t size_ = 0;
};

class Tiling {
 public:
  // The most that the stage of a tile of this size, or of a smaller one, takes.
  using StageBytes = FunctionRef<Index(const Tile&)>;

  Tiling(const Unfolding& unfolding, const Tile& whole, const Means& means, StageBytes bytes);

  Tile largest() const { return at(0); }

  void run(Index scratch_bytes, FunctionRef<void(const Tile&, std::byte* scratch)> task) const;

 private:
  struct Cut {
    Range whole;
    Index unit = 1;
    Index pieces = 1;
  };

  Index count() const;
  Tile at(Index task) const;

  std::array<Cut, 2 + 2 * kAxes> cuts_;  // in the order of a Tile
  TeamSpec team_;
};

}  // namespace faltung::detail::columns
