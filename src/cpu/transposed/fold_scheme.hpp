// The blocking of an input gradient that is computed a chunk of the padded input at a time, and
// then folded onto x. It follows neither the threads nor, within a sample, the batch.
#pragma once

#include "cpu/backend.hpp"
#include "cpu/blocks/copy.hpp"
#include "cpu/transposed/chunks.hpp"

namespace faltung::detail {

struct FoldScheme {
  // For all the buffers of a chunk. Wide halos may force more.
  static constexpr double kMostBytes = 4 << 20;

  // With `columns`, the smaller problem is a matrix product and col2im makes the chunk of it.
  // Otherwise it is an input gradient with no padding to fold.
  FoldScheme(const Conv& problem, const Backend& processor, bool by_columns);

  Conv conv;
  Backend backend;
  bool columns;
  Along along;  // of a chunk and the sums of a box
  DType sums;
  ChunkedAxes axes;
  Index samples = 1;  // at a time

  Index3 sizes(Index (ChunkedAxis::*size)() const) const {
    return {(axes[0].*size)(), (axes[1].*size)(), (axes[2].*size)()};
  }
  // Channels in each task that moves a tensor with vectors that way.
  Index task_channels(Index channels, Along way) const;
  Pitches buffer(Along way, Index count, const Index3& cells, Index channels) const;

  Along window_along() const { return conv.y.channel == 1 ? Along::channels : Along::width; }
  Pitches window_pitches() const;
  Pitches result_pitches() const;
  Conv inner() const;

  bool fits() const;  // whether the buffers stay near that bound
  double cycles(double inner_cycles) const;

 private:
  double sample_elements() const;
};

}  // namespace faltung::detail
