#include "cpu/blocks/words.hpp"

#include <cstdint>

#include "core/element.hpp"

namespace faltung::detail {
namespace {

using Word = std::uint32_t;

// Word i takes kBits bits, from bit kFrom on, of element i of each of the rows; the first lowest.
template <int kBits, int kFrom, int... kRows>
void join(const Word* rows, Index width, Word* to) {
  constexpr Word kMask = (1U << kBits) - 1;
  for (Index i = 0; i < width; ++i) {
    Word word = 0;
    ((word = word >> kBits | (rows[kRows * width + i] >> kFrom & kMask) << (32 - kBits)), ...);
    to[i] = word;
  }
}

// Inlined, so that a constant width makes a loop of its own.
[[gnu::always_inline]] inline void join_rows(Arithmetic arithmetic, const Word* from, Index words,
                                             Index width, Word* to) {
  if (arithmetic == Arithmetic::bf16_pairs) {
    for (Index w = 0; w < words; ++w)
      join<16, 16, 0, 1>(from + 2 * w * width, width, to + w * width);
  } else if (arithmetic == Arithmetic::byte_quads) {
    for (Index w = 0; w < words; ++w)
      join<8, 0, 0, 1, 2, 3>(from + 4 * w * width, width, to + w * width);
  } else {
    for (Index w = 0; w < words; ++w, from += 4 * width, to += 2 * width) {
      join<16, 0, 0, 2>(from, width, to);
      join<16, 0, 1, 3>(from, width, to + width);
    }
  }
}

}  // namespace

Backend densest(const Conv& conv, const Backend& backend) {
  if (!backend.generates_code() || conv.group_in == 1) return backend;
  if (is_integer(conv.x.type)) {
    return backend.with(backend.dialect().vnni ? Arithmetic::byte_quads : Arithmetic::split_quads);
  }
  const auto is_bf16 = [&](DType type) { return conv.compute.value_or(type) == DType::bf16; };
  const bool pairs = backend.dialect().bf16 && backend.sums() == DType::f32 &&
                     is_bf16(conv.x.type) && is_bf16(conv.w_type) && !has_scaled_weights(conv);
  return pairs ? backend.with(Arithmetic::bf16_pairs) : backend;
}

Index chain_words(const Conv& conv, Arithmetic arithmetic, Index most) {
  // Integers are exact, and rounding to a short float hides what a pair adds.
  return std::min(most, kMaxChain / (conv.y.type == DType::f32 ? word_factors(arithmetic) : 1));
}

void clear_spare_factors(Pointer buffer, Index elements, Index channels) {
  if (buffer.type == DType::bf16 && channels % 2 != 0) clear(buffer, elements);
}

void read_words(const WeightReader& reader, const Step& step, const WeightMatrix& matrix,
                std::byte* scratch) {
  const Arithmetic arithmetic = reader.backend().arithmetic();
  const Index word = word_factors(arithmetic);
  const bool by_rows = matrix.term_pitch == 1 && matrix.channel_pitch == matrix.terms;
  const Index width = by_rows ? matrix.channels.size() : matrix.term_pitch;

  WeightMatrix singles = matrix;
  if (word > 1) singles.data = {scratch, sum_type(arithmetic)};
  singles.terms *= word;
  if (by_rows) singles.channel_pitch *= word;
  Step single = step;
  single.channels = step.inputs(reader.conv(), 0, word);
  if (single.terms() * matrix.channels.size() < singles.terms * width) {
    clear(singles.data, singles.terms * width);
  }
  reader.read_step(single, singles, step.channels.size() * word);
  if (word == 1) return;
  const Word* from = singles.data.as<Word>();
  if (by_rows) return join_rows(arithmetic, from, matrix.terms * width, 1, matrix.data.as<Word>());
  join_rows(arithmetic, from, matrix.terms, width, matrix.data.as<Word>());
}

}  // namespace faltung::detail
