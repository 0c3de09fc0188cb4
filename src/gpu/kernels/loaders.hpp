// What the main loop multiplies. A loader's prepare(step) fills small tables in shared memory, and
// after a barrier its load(step, a, b) fills the tiles. The tables of two steps exist at a time.
#pragma once

#include "gpu/kernels/patches.hpp"

namespace faltung::detail::gpu {

// A block's part of the product.
struct Share {
  Index m;
  int n;
  int group;
  Index first_step;
};

// Forward and input gradient: the block's pixels stay, and the taps and channels go by.
template <class Shape>
class TapLoader {
 public:
  using TileA = typename Shape::TileA;
  using TileB = typename Shape::TileB;

  struct Tables {
    RowTable<Shape::kM> rows;
    Reach chunks[2][TileA::kChunks];
  };

  FALTUNG_DEVICE TapLoader(const GemmSpec& spec, const Share& share, Tables& tables)
      : spec_(spec), share_(share), tables_(tables) {
    const int thread = thread_index();
    if (thread < Shape::kM) tables.rows.set(thread, reach_of_row(spec.a, share.m + thread));
  }

  FALTUNG_DEVICE void prepare(int step) const {
    const int thread = thread_index();
    if (thread >= TileA::kChunks) return;
    const int chunk = (static_cast<int>(share_.first_step) + step) * TileA::kChunks + thread;
    tables_.chunks[step & 1][thread] = reach_of_chunk<Shape>(spec_.a, share_.group, chunk);
  }

  FALTUNG_DEVICE void load(int step, const TileA& a, const TileB& b) const {
    constexpr int kRowsAtOnce = Shape::kMostThreads / TileB::kChunks;
    const int chunk = thread_index() & (TileB::kChunks - 1);
    const int first_row = thread_index() >> 3;
    const Index pitch = spec_.steps * kStepBytes;
    const std::byte* const weights = spec_.weights + Index{share_.group} * spec_.n * pitch +
                                     (share_.first_step + step) * kStepBytes + chunk * kChunkBytes;
    FALTUNG_UNROLL for (int row = 0; row < Shape::kN; row += kRowsAtOnce) {
      // Rows beyond the last repeat it; their sums are never stored.
      const int n = lesser(share_.n + first_row + row, spec_.n - 1);
      copy_async(b.at(first_row, chunk) + TileB::down(row), weights + n * pitch, kChunkBytes);
    }
    PatchLoader<Shape, TileA>::load(spec_.a, tables_.rows, tables_.chunks[step & 1], a);
  }

 private:
  const GemmSpec& spec_;
  Share share_;
  Tables& tables_;
};

// Weight gradient: the block's taps and channels stay, and the pixels go by.
template <class Shape>
class PixelLoader {
 public:
  using TileA = typename Shape::TileA;
  using TileB = typename Shape::TileB;

  struct Tables {
    RowTable<Shape::kStep> a_rows[2];
    RowTable<Shape::kStep> b_rows[2];
    Reach a_chunks[TileA::kChunks];
    Reach b_chunks[TileB::kChunks];
  };

  FALTUNG_DEVICE PixelLoader(const GemmSpec& spec, const Share& share, Tables& tables)
      : spec_(spec), first_row_(share.first_step * Shape::kStep), tables_(tables) {
    const int thread = thread_index();
    if (thread < TileA::kChunks) {
      const auto first = static_cast<int>(share.m / Shape::kChunkElements);
      tables.a_chunks[thread] = reach_of_chunk<Shape>(spec.a, share.group, first + thread);
    }
    if (thread < TileB::kChunks) {
      const int first = share.n / Shape::kChunkElements;
      tables.b_chunks[thread] = reach_of_chunk<Shape>(spec.b, share.group, first + thread);
    }
  }

  FALTUNG_DEVICE void prepare(int step) const {
    const int row = thread_index() & (Shape::kStep - 1);
    const Index pixel = first_row_ + Index{step} * Shape::kStep + row;
    if (thread_index() < Shape::kStep) {
      tables_.a_rows[step & 1].set(row, reach_of_row(spec_.a, pixel));
    } else if (thread_index() < 2 * Shape::kStep) {
      tables_.b_rows[step & 1].set(row, reach_of_row(spec_.b, pixel));
    }
  }

  FALTUNG_DEVICE void load(int step, const TileA& a, const TileB& b) const {
    PatchLoader<Shape, TileA>::load(spec_.a, tables_.a_rows[step & 1], tables_.a_chunks, a);
    PatchLoader<Shape, TileB>::load(spec_.b, tables_.b_rows[step & 1], tables_.b_chunks, b);
  }

 private:
  const GemmSpec& spec_;
  Index first_row_;
  Tables& tables_;
};

}  // namespace faltung::detail::gpu
