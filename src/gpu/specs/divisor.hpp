#pragma once

#include <bit>
#include <cstdint>

#include "faltung/view.hpp"

namespace faltung::detail::gpu {

// Division as a multiplication, since a GPU has no instruction for it. For a word of N bits the
// dividend is below 2^(N-1) and the divisor from 1 to 2^(N-1). The quotient is then the high word
// of 2 * dividend * multiplier, shifted right.
template <class Word>
struct Divisor {
  static constexpr int kBits = 8 * sizeof(Word);

  Word value = 1;
  Word multiplier = Word{1} << (kBits - 1);
  int shift = 0;

  Divisor() = default;

  Divisor(Index divisor)
      : value(static_cast<Word>(divisor)), shift(static_cast<int>(std::bit_width(value - 1))) {
    const __uint128_t power = __uint128_t{1} << (kBits - 1 + shift);
    multiplier = static_cast<Word>((power + value - 1) / value);
  }
};

using Divisor32 = Divisor<std::uint32_t>;
using Divisor64 = Divisor<std::uint64_t>;

}  // namespace faltung::detail::gpu
