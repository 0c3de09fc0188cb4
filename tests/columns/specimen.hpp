// One call of im2col and col2im, in guarded memory.
#pragma once

#include <array>
#include <string>

#include "faltung/columns.hpp"
#include "support/random.hpp"
#include "support/tensor.hpp"

namespace faltung::test {

inline constexpr std::array kOrders{ColumnOrder::channel_major, ColumnOrder::batch_inner,
                                    ColumnOrder::tap_major, ColumnOrder::blocked4};

// From 0 to 7, so that every type holds them and their sums are exact in f32.
Elements small_integers(Random& random, const Dims& shape);

struct Specimen {
  Problem problem;  // only the geometry and x count
  Columns columns;
  DType matrix_type = DType::f32;
  Site site;

  // All positions of a dense f32 input, as one group.
  Specimen(const Problem& layer, ColumnOrder order);

  bool is_valid() const;
  Index positions() const;
  Dims matrix_shape() const { return columns.shape(problem.x_shape()); }
  std::string to_string() const;

  // Draws the types, the view of x, the place in memory, the alignment and the positions.
  void vary(Random& random);

  // These fail the test if anything but the result's own elements is written.
  Elements unfold(const Elements& x, const Options& options = {}) const;
  // Adds to `start` unless that is empty.
  Elements fold(const Elements& matrix, const Elements& start = {},
                const Options& options = {}) const;
  Elements pack(const Elements& w, const Dims& strides = {}, const Options& options = {}) const;
};

// Random ones, for each layout, whose columns have at most some ten thousand elements.
std::vector<Specimen> small_specimens(ColumnOrder order, Index count);

}  // namespace faltung::test
