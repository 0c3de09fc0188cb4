// The tile kernel's arithmetics that hold several input channels in a word.
#pragma once

#include "cpu/blocks/weights.hpp"

namespace faltung::detail {

// The backend with the most factors in a word that suits the problem and the processor.
Backend densest(const Conv& conv, const Backend& backend);

// The longest chain of words that keeps the accuracy promise, up to `most`.
Index chain_words(const Conv& conv, Arithmetic arithmetic, Index most);

// Zeroes a buffer before `channels` channels are gathered into it, if they would leave half of a
// pair to chance: a zero weight does not cancel a NaN.
void clear_spare_factors(Pointer buffer, Index elements, Index channels);

// Packs the weights of a step that counts words, ordered [tap][word]. The matrix must be dense and
// counts words too. `scratch` needs room for a sum for each single weight.
void read_words(const WeightReader& reader, const Step& step, const WeightMatrix& matrix,
                std::byte* scratch);

}  // namespace faltung::detail
