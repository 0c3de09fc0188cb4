// The tile kernel's arithmetics that hold several input channels in a word.
#pragma once

#include "cpu/blocks/weights.hpp"

namespace faltung::detail {

// The backend with the most factors in a word that suits the problem and the processor, given that
// `factors` neighbouring ones can share words.
Backend densest(const Conv& conv, const Backend& backend, Index factors);

// Whether the taps of the last axis are worth packing into words with their few channels. The last
// word of a row then takes in a stranger, which only an integer's zero weight cancels for sure.
bool can_join_taps(const Conv& conv);

// A sum, counted in words.
class Words {
 public:
  // Words hold the channels of `run_taps` taps of the last axis: one, or all.
  Words(const Conv& conv, Arithmetic arithmetic, Index run_taps = 1);

  Index factors() const { return factors_; }  // in each
  Index run_taps() const { return run_taps_; }
  Index terms() const { return counted_.group_in * counted_.taps(); }  // of the whole sum

  // With words for channels, and chains of at most `most` that keep the accuracy promise.
  Steps steps(Index most, Index least_channels) const;
  // The channels and taps that one of those stands for.
  Step singles(Step step) const;

  // Packs the weights of one of the steps. The matrix must be dense and counts words too. `scratch`
  // needs room for a sum for each single weight.
  void read(const WeightReader& reader, const Step& step, const WeightMatrix& matrix,
            std::byte* scratch) const;

 private:
  Arithmetic arithmetic_;
  Index factors_;
  Index run_taps_;
  Index channels_;
  Conv counted_;
};

// Zeroes a buffer before `channels` channels are gathered into it, if they would leave half of a
// pair to chance: a zero weight does not cancel a NaN.
void clear_spare_factors(Pointer buffer, Index elements, Index channels);

}  // namespace faltung::detail
