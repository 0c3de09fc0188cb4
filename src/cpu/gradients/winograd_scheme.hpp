// The blocking of a weight gradient by Winograd's transforms, which is the forward algorithm
// transposed:
//
//   grad_w = filter' * sum over tiles of ((output' * grad_y) . (input * x))
//
// A block is some input and output channels of one group, and a box of the tour is whole tiles.
#pragma once

#include "cpu/gradients/summation.hpp"
#include "cpu/winograd/scheme.hpp"

namespace faltung::detail {

struct GradientWinogradScheme {
  // A block's sizes. Those of the first block fix the tour; halving them changes no sum.
  struct Block {
    Index inputs;
    Index outputs;
  };

  GradientWinogradScheme(const Conv& problem, const Backend& processor,
                         const std::array<Split, kAxes>& splits, Index channels);

  Conv conv;
  Backend backend;
  Block block;
  WinogradScheme x;  // as forward problems with the block's channels as their inputs
  WinogradScheme y;
  Tour tour;

  // Cuts the blocks down until there are `count`, or they would be too narrow.
  void make_blocks(Index count);

  Index blocks() const { return blocks_of(block); }
  Index rows() const { return block.inputs * x.pieces(); }
  Index width() const { return round_up(block.outputs, backend.lanes()); }
  // A block's sums are [point][input channel][piece][output channel], and then its biases.
  Index point_pitch() const { return odd_pitch(rows() * width()); }
  Index block_floats() const { return x.points() * point_pitch() + width(); }

  bool fits() const;
  double expected_error() const;
  Index slices() const;
  double cycles() const;

 private:
  WinogradScheme of_x(const std::array<Split, kAxes>& splits) const;
  WinogradScheme of_y(std::array<Split, kAxes> splits) const;
  Tour make_tour(double most_tiles) const;
  // The next smaller block, if this is not the narrowest.
  std::optional<Block> halved(Block wide) const;
  Index blocks_of(const Block& size) const;
  Unsliced unsliced() const;
  double tile_bytes() const;
  double task_cycles() const;
};

}  // namespace faltung::detail
