// The accuracy guard. A transform's rounding error follows the largest inputs of its whole tile,
// while the promise to users follows each output's own window. The guard finds the outputs for
// which the one may exceed the other, so that a solver can compute those directly.
//
// A solver measures its input into two maps (see kernels/measure.hpp). Summed over a window, the
// magnitudes give a lower bound of conv(|x|, |w|). Summed over a tile, the energies give the
// variance of the error. An output passes if the first, times the promised tolerance, is several
// standard deviations of the second. That fails
//   - beside a much larger value, and in a window of zeros whose tile has anything else;
//   - in a tile with a NaN or an infinity, or with values near the ends of the range of f32;
//   - for whole weights, in a window of whole numbers, since only fractions are then counted.
// A verdict depends on nothing outside its tile, and so not on how the work is divided.
#pragma once

#include <cmath>
#include <cstdint>

#include "cpu/guard/weight_bounds.hpp"
#include "cpu/kernels/measure.hpp"

namespace faltung::detail {

class Guard {
 public:
  Guard(const Conv& conv, const Backend& backend, GuardGeometry geometry, Arena& scratch,
        Arena& packed);
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  const GuardGeometry& geometry() const { return geometry_; }
  const WeightBounds& bounds() const { return bounds_; }

  // Of the maps, in cells.
  Index row_pitch() const { return pitches_[1]; }
  Index slice_pitch() const { return pitches_[0]; }
  Index map_pitch() const { return geometry_.axes[0].cells * slice_pitch(); }
  Measures maps(std::byte* scratch) const;
  void clear_maps(std::byte* scratch) const;

  // One row of units.
  struct Row {
    Index slice;
    Index row;
    const float* lower_bounds;
    Index step;
    float scale;
    const float* variances;
    float gain;
    float needed_per_deviation;

    // Comparing squares saves a root, and a NaN on either side fails.
    bool passes(Index unit) const {
      const float deviations = lower_bounds[unit * step] * scale;
      return deviations * deviations >= variances[unit] * gain;
    }
    // Sets a byte to 1 for each unit that does not pass, and to 0 otherwise. Returns their sum.
    Index mark_failures(std::span<std::uint8_t> marks) const;
    // Outputs that do not pass are accurate after all if their conv(|x|, the weights' means) is
    // this large. It may be NaN.
    float needed(Index unit) const {
      return std::sqrt(variances[unit] * gain) * needed_per_deviation;
    }
  };
  struct Search {
    Index map;
    Index3 units;
    const WeightBounds::Group& weights;
    // It sees the rows in which some unit does not pass, and says whether the search should go on.
    FunctionRef<bool(const Row&)> visit;
  };
  // Returns false if a visit did.
  bool find_suspects(const Search& search, std::byte* scratch) const;

 private:
  float tolerance_in_deviations(const WeightBounds::Summary& weights) const;
  const float* spread(int axis, const float* energies, Index count, std::byte* scratch) const;
  void estimate_variances(const float* energies, const Index3& units, std::byte* scratch) const;

  const Simd& simd_;
  GuardGeometry geometry_;
  WeightBounds bounds_;
  Index3 pitches_ = {};
  float variance_unit_ = 1;  // by which the geometry's gains and spreads were divided
  float window_spread_ = 1;  // the least that any cell of a window has
  std::vector<Index> window_;
  std::array<std::vector<Index>, kAxes> reach_;

  Slot<float> magnitudes_;
  Slot<float> energies_;
  std::array<Slot<float>, kAxes> spread_;
  Slot<float> variances_;  // [tile of rows][unit]
  Slot<float> lower_bounds_;
};

}  // namespace faltung::detail
