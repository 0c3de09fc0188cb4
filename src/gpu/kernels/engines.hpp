// Three ways to multiply two tiles. Each keeps a thread's share of the sums in registers, and hands
// them over as visit(m, n, sum).
#pragma once

#include "gpu/kernels/tile.hpp"

namespace faltung::detail::gpu {

// NVIDIA's tensor cores. Each of four waves has a quarter of the result.
template <class Shape>
class MmaSyncEngine {
 public:
  FALTUNG_DEVICE void multiply(const typename Shape::TileA& a, const typename Shape::TileB& b) {
    FALTUNG_UNROLL for (int k = 0; k < Shape::kStep; k += 16) {
      Words4 columns[kAcross];
      FALTUNG_UNROLL for (int j = 0; j < kAcross; ++j) {
        columns[j] = load(b, first_n(), 16 * j, k, lane() >> 4, lane() >> 3 & 1);
      }
      FALTUNG_UNROLL for (int i = 0; i < kDown; ++i) {
        const Words4 rows = load(a, first_m(), 16 * i, k, lane() >> 3 & 1, lane() >> 4);
        FALTUNG_UNROLL for (int j = 0; j < 2 * kAcross; ++j) {
          const Words2 eight{{columns[j / 2][j % 2 * 2], columns[j / 2][j % 2 * 2 + 1]}};
          mma_sync<Shape::kElement>(sums_[i][j], rows, eight);
        }
      }
    }
  }

  template <class Visit>
  FALTUNG_DEVICE void for_each_sum(const Visit& visit) const {
    FALTUNG_UNROLL for (int i = 0; i < kDown; ++i) {
      FALTUNG_UNROLL for (int j = 0; j < 2 * kAcross; ++j) {
        FALTUNG_UNROLL for (int e = 0; e < 4; ++e) {
          visit(first_m() + 16 * i + (lane() >> 2) + e / 2 * 8,
                first_n() + 8 * j + (lane() & 3) * 2 + e % 2, sums_[i][j][e]);
        }
      }
    }
  }

 private:
  static constexpr int kDown = Shape::kM / 32;  // squares of 16 x 16
  static constexpr int kAcross = Shape::kN / 32;
  static_assert(Shape::kMostThreads == 4 * 32);

  static FALTUNG_DEVICE int lane() { return thread_index() & 31; }
  static FALTUNG_DEVICE int first_m() { return (thread_index() >> 5 & 1) * (Shape::kM / 2); }
  static FALTUNG_DEVICE int first_n() { return (thread_index() >> 6) * (Shape::kN / 2); }

  // 16 terms from `k` on, of 16 indices from `first + skip` on, as four squares of 8 x 8. The lane
  // names a row of the square that the halves select; so they order the result's registers.
  template <class Operand>
  static FALTUNG_DEVICE Words4 load(const Operand& tile, int first, int skip, int k, int index_half,
                                    int term_half) {
    const int row = lane() & 7;
    if constexpr (Shape::kTransposed) {
      const int chunk = ((first + skip) >> 3) + index_half;
      return load_matrices<true>(tile.at(row, chunk) + Operand::down(k + 8 * term_half));
    } else {
      return load_matrices<false>(tile.at(row, k / 8 + term_half) +
                                  Operand::down(first + skip + 8 * index_half));
    }
  }

  Vec<float, 4> sums_[kDown][2 * kAcross] = {};
};

// AMD's matrix cores. Each of four waves of 64 has a quarter of the result.
template <class Shape>
class MfmaEngine {
 public:
  FALTUNG_DEVICE void multiply(const typename Shape::TileA& a, const typename Shape::TileB& b) {
    FALTUNG_UNROLL for (int k = 0; k < Shape::kStep; k += 32) {
      Words4 columns[kAcross];
      FALTUNG_UNROLL for (int j = 0; j < kAcross; ++j) columns[j] = load(b, first_n() + 16 * j, k);
      FALTUNG_UNROLL for (int i = 0; i < kDown; ++i) {
        const Words4 rows = load(a, first_m() + 16 * i, k);
        FALTUNG_UNROLL for (int j = 0; j < kAcross; ++j) {
          FALTUNG_UNROLL for (int w = 0; w < 4; w += 2) {
            mfma<Shape::kElement>(sums_[i][j], Words2{{rows[w], rows[w + 1]}},
                                  Words2{{columns[j][w], columns[j][w + 1]}});
          }
        }
      }
    }
  }

  template <class Visit>
  FALTUNG_DEVICE void for_each_sum(const Visit& visit) const {
    FALTUNG_UNROLL for (int i = 0; i < kDown; ++i) {
      FALTUNG_UNROLL for (int j = 0; j < kAcross; ++j) {
        FALTUNG_UNROLL for (int e = 0; e < 4; ++e) {
          visit(first_m() + 16 * i + (lane() >> 4) * 4 + e, first_n() + 16 * j + (lane() & 15),
                sums_[i][j][e]);
        }
      }
    }
  }

 private:
  static constexpr int kDown = Shape::kM / 32;
  static constexpr int kAcross = Shape::kN / 32;
  static_assert(Shape::kMostThreads == 4 * 64);

  static FALTUNG_DEVICE int lane() { return thread_index() & 63; }
  static FALTUNG_DEVICE int first_m() { return (thread_index() >> 6 & 1) * (Shape::kM / 2); }
  static FALTUNG_DEVICE int first_n() { return (thread_index() >> 7) * (Shape::kN / 2); }

  // Eight terms, for two instructions. That permutes the 32 terms, but alike in both operands.
  template <class Operand>
  static FALTUNG_DEVICE Words4 load(const Operand& tile, int first, int k) {
    const int index = first + (lane() & 15);
    const int term = k + (lane() >> 4) * 8;
    if constexpr (Shape::kTransposed) {
      Words4 words{};
      FALTUNG_UNROLL for (int i = 0; i < 8; ++i) {
        const auto* const chunk = reinterpret_cast<std::uint16_t*>(tile.at(term + i, index >> 3));
        words[i / 2] |= std::uint32_t{chunk[index & 7]} << (i % 2 * 16);
      }
      return words;
    } else {
      return *reinterpret_cast<const Words4*>(tile.at(index, term >> 3));
    }
  }

  Vec<float, 4> sums_[kDown][kAcross] = {};
};

// Plain multiply-adds, by a square of 16 x 16 threads.
template <class Shape>
class FmaEngine {
 public:
  FALTUNG_DEVICE void multiply(const typename Shape::TileA& a, const typename Shape::TileB& b) {
    FALTUNG_ROLLED for (int k = 0; k < Shape::kStep; k += kWidth) {
      Chunk rows[kDown];
      Chunk columns[kAcross];
      load(a, thread_index() >> 4, k, rows);
      load(b, thread_index() & 15, k, columns);
      FALTUNG_UNROLL for (int e = 0; e < kDown * kAcross; ++e) {
        FALTUNG_UNROLL for (int term = 0; term < kWidth; ++term) {
          running_[e] += rows[e / kAcross][term] * columns[e % kAcross][term];
        }
      }
    }
    if (++steps_ % (kSettleTerms / Shape::kStep) != 0) return;
    FALTUNG_UNROLL for (int e = 0; e < kDown * kAcross; ++e) settle(total_[e], running_[e]);
  }

  template <class Visit>
  FALTUNG_DEVICE void for_each_sum(const Visit& visit) const {
    FALTUNG_UNROLL for (int e = 0; e < kDown * kAcross; ++e) {
      visit(index_of(thread_index() >> 4, e / kAcross), index_of(thread_index() & 15, e % kAcross),
            total_[e] + running_[e]);
    }
  }

 private:
  using Sum = typename Shape::Sum;
  static constexpr int kWidth = Shape::kChunkElements;
  using Chunk = Vec<Sum, kWidth>;
  static constexpr int kDown = Shape::kM / 16;
  static constexpr int kAcross = Shape::kN / 16;
  static_assert(Shape::kMostThreads == 16 * 16);

  // Threads interleave their rows, or their chunks of columns, which keeps them in separate banks.
  static FALTUNG_DEVICE int index_of(int lane, int i) {
    return Shape::kTransposed ? (lane + i / kWidth * 16) * kWidth + i % kWidth : lane + i * 16;
  }

  // kWidth terms from `k` on, for each of the thread's indices.
  template <class Operand, int kCount>
  static FALTUNG_DEVICE void load(const Operand& tile, int lane, int k, Chunk (&terms)[kCount]) {
    FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) {
      if constexpr (Shape::kTransposed) {
        const int first = i / kWidth * kWidth;
        const auto chunk =
            *reinterpret_cast<const Chunk*>(tile.at(k + i % kWidth, lane + i / kWidth * 16));
        FALTUNG_UNROLL for (int j = 0; j < kWidth; ++j) terms[first + j][i % kWidth] = chunk[j];
      } else {
        terms[i] = *reinterpret_cast<const Chunk*>(tile.at(index_of(lane, i), k / kWidth));
      }
    }
  }

  Sum total_[kDown * kAcross] = {};
  Sum running_[kDown * kAcross] = {};
  unsigned steps_ = 0;
};

template <class Shape>
using EngineFor = std::conditional_t<
    Shape::kUnit == MatrixUnit::mma_sync, MmaSyncEngine<Shape>,
    std::conditional_t<Shape::kUnit == MatrixUnit::mfma, MfmaEngine<Shape>, FmaEngine<Shape>>>;

}  // namespace faltung::detail::gpu
