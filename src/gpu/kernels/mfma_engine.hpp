// The engine for AMD's matrix cores. Each of four waves of 64 has a quarter of the result.
#pragma once

#include "gpu/kernels/totals.hpp"

namespace faltung::detail::gpu {

template <class Shape>
class MfmaEngine {
 public:
  // These chips copy through registers, so the loads get the whole step to arrive.
  template <class Copies>
  FALTUNG_DEVICE void multiply(const StepTiles<Shape>& tiles, Copies& copies) {
    copies.start(0, 1);
    Fragment sums[kDown * kAcross];
    FALTUNG_UNROLL for (int f = 0; f < kDown * kAcross; ++f) sums[f] = totals_.open(f);
    FALTUNG_UNROLL for (int k = 0; k < kStepBytes / kChunkBytes; k += 4) {
      Words4 columns[kAcross];
      FALTUNG_UNROLL for (int j = 0; j < kAcross; ++j) {
        columns[j] = load(tiles.b, first_n() + 16 * j, k);
      }
      FALTUNG_UNROLL for (int i = 0; i < kDown; ++i) {
        const Words4 rows = tiles.as_factors(load(tiles.a, first_m() + 16 * i, k));
        FALTUNG_UNROLL for (int j = 0; j < kAcross; ++j) {
          multiply_chunks(sums[i * kAcross + j], rows, columns[j]);
        }
      }
    }
    FALTUNG_UNROLL for (int f = 0; f < kDown * kAcross; ++f) totals_.close(f, sums[f]);
    totals_.end_step();
  }

  template <class Visit>
  FALTUNG_DEVICE void for_each_sum(const Visit& visit) const {
    FALTUNG_UNROLL for (int f = 0; f < kDown * kAcross; ++f) {
      FALTUNG_UNROLL for (int e = 0; e < 4; ++e) {
        visit(first_m() + f / kAcross * 16 + (lane() >> 4) * 4 + e,
              first_n() + f % kAcross * 16 + (lane() & 15), totals_.at(f, e));
      }
    }
  }

 private:
  static constexpr int kDown = Shape::kM / 32;
  static constexpr int kAcross = Shape::kN / 32;
  static_assert(Shape::kMostThreads == 4 * 64);
  using Totals = FragmentTotals<Shape, kDown * kAcross>;
  using Fragment = typename Totals::Fragment;

  static FALTUNG_DEVICE int lane() { return thread_index() & 63; }
  static FALTUNG_DEVICE int first_m() { return (thread_index() >> 6 & 1) * (Shape::kM / 2); }
  static FALTUNG_DEVICE int first_n() { return (thread_index() >> 7) * (Shape::kN / 2); }

  // An instruction takes four terms from each lane.
  static FALTUNG_DEVICE void multiply_chunks(Fragment& sums, const Words4& a, const Words4& b) {
    if constexpr (Shape::kIsInteger) {
      FALTUNG_UNROLL for (int w = 0; w < 4; ++w) mfma_bytes(sums, a[w], b[w]);
    } else {
      FALTUNG_UNROLL for (int w = 0; w < 4; w += 2) {
        mfma<Shape::kElement>(sums, Words2{{a[w], a[w + 1]}}, Words2{{b[w], b[w + 1]}});
      }
    }
  }

  // A lane takes one of the four chunks' worth of terms from `k` on, for several instructions. That
  // permutes the terms, but alike in both operands.
  template <class Operand>
  static FALTUNG_DEVICE Words4 load(const Operand& tile, int first, int k) {
    const int index = first + (lane() & 15);
    const int chunk = k + (lane() >> 4);
    if constexpr (Shape::kTransposed) {
      Words4 words{};
      FALTUNG_UNROLL for (int i = 0; i < 8; ++i) {
        const auto* const row =
            reinterpret_cast<std::uint16_t*>(tile.at(8 * chunk + i, index >> 3));
        words[i / 2] |= std::uint32_t{row[index & 7]} << (i % 2 * 16);
      }
      return words;
    } else {
      return tile.words(index, chunk);
    }
  }

  Totals totals_;
};

}  // namespace faltung::detail::gpu
