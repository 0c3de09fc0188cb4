#pragma once

#include <vector>

#include "cpu/winograd/input.hpp"
#include "cpu/winograd/stages.hpp"
#include "cpu/winograd/tile_guard.hpp"

namespace faltung::detail {

// The shared workspace of WinogradStages. Each box has room for as many tiles as the largest. The
// transformed input is [point][tile][piece][channel], the products [sheet][point][tile][channel].
class Exchange {
 public:
  Exchange(const WinogradScheme& scheme, const WinogradStages& stages);

  const WinogradStages& stages() const { return stages_; }
  Index bytes() const { return shared_.bytes(); }

  // From a box's first tile on.
  PointArray input(Index box, std::byte* shared) const;
  PointArray products(Index box, Index sheet, std::byte* shared) const;
  // The tiles of all boxes, counted from the first box's.
  std::span<const TileRow> rows() const { return rows_; }

  // Copies a verdict out of a thread's scratch.
  void keep_verdict(Index box, TileGuard::Verdict verdict, std::byte* shared) const;
  const TileGuard::Verdict& verdict(Index box, const std::byte* shared) const {
    return verdicts_.in(shared)[box];
  }

 private:
  const WinogradScheme& scheme_;
  WinogradStages stages_;
  Index box_tiles_;
  Index box_positions_;
  Index input_pitch_;  // from one point to the next
  Index product_pitch_;
  std::vector<TileRow> rows_;

  Arena shared_;
  Array input_;
  Array products_;
  Slot<TileGuard::Verdict> verdicts_;
  Slot<std::uint8_t> marks_;
  Slot<std::uint8_t> abandoned_;
  Slot<float> limits_;
};

}  // namespace faltung::detail
