// Loading a tile of the column matrix straight from its tensor.
#pragma once

#include "gpu/kernels/tile.hpp"
#include "gpu/kernels/windows.hpp"

namespace faltung::detail::gpu {

FALTUNG_DEVICE Reach reach_of_row(const Patches& patches, Index row) {
  if (row >= patches.rows) return nowhere();
  return reach_of_pixel(patches.tensor, patches.windows, pixel_at(patches.windows.outputs, row));
}

template <class Shape>
FALTUNG_DEVICE Reach reach_of_chunk(const Patches& patches, int group, int chunk) {
  const int channel = take_digit(chunk, patches.chunks) * Shape::kChunkElements;
  if (chunk >= patches.taps) return nowhere();
  Reach reach = reach_of_tap(patches.tensor, patches.windows, chunk);
  reach.channel = group * patches.channels + channel;
  reach.count = lesser(patches.channels - channel, Shape::kChunkElements);
  // The other paths want the channel in the offset.
  if (patches.path != Path::general) reach.offset += reach.channel * patches.tensor.channel;
  return reach;
}

// The Reaches of rows, in 20 bytes each: with any more, one block fewer would fit on an H100.
template <int kRows>
class RowTable {
 public:
  FALTUNG_DEVICE void set(int row, const Reach& reach) {
    low_[row] = {{reach.at[0], reach.at[1], reach.at[2], static_cast<int>(reach.offset)}};
    high_[row] = static_cast<int>(reach.offset >> 32);
  }

  FALTUNG_DEVICE Reach operator[](int row) const {
    const Vec<int, 4> low = low_[row];
    const Index offset = Index{high_[row]} << 32 | static_cast<std::uint32_t>(low[3]);
    return {{low[0], low[1], low[2]}, low[0] == nowhere().at[0] ? 0 : kRun, offset, 0};
  }

 private:
  Vec<int, 4> low_[kRows];
  int high_[kRows];
};

// Fills a tile, given a Reach for each of its rows and for each of its chunks. Beyond the matrix it
// holds zeros.
template <class Shape, class Target>
class PatchLoader {
 public:
  using Rows = RowTable<Target::kRows>;

  static FALTUNG_DEVICE void load(const Patches& patches, const Rows& rows, const Reach* chunks,
                                  const Target& tile) {
    // Integers are always widened.
    if (Shape::kElement == DType::s32 || patches.path == Path::general) {
      convert(patches, rows, chunks, tile);
    } else if (patches.path == Path::copy) {
      copy(patches, rows, chunks, tile);
    } else {
      gather(patches, rows, chunks, tile);
    }
  }

 private:
  using Stored = typename Shape::Stored;
  static constexpr int kWidth = Shape::kChunkElements;
  using Chunk = Packet<Stored, kWidth>;
  static constexpr unsigned kRows = Target::kRows;
  static constexpr unsigned kChunks = Target::kChunks;
  static constexpr unsigned kWorkers = Shape::kMostThreads;
  static constexpr int kEach = kRows * kChunks / kWorkers;

  struct Place {
    int row;
    int chunk;
  };

  // A thread's i-th chunk, with neighbouring threads in one row or else in one column.
  static FALTUNG_DEVICE Place along_row(unsigned i) {
    const auto thread = static_cast<unsigned>(thread_index());
    return {static_cast<int>(thread / kChunks + i * (kWorkers / kChunks)),
            static_cast<int>(thread % kChunks)};
  }
  static FALTUNG_DEVICE Place down_column(unsigned i) {
    const auto thread = static_cast<unsigned>(thread_index());
    return {static_cast<int>(thread % kRows),
            static_cast<int>(thread / kRows + i * (kWorkers / kRows))};
  }

  static FALTUNG_DEVICE void copy(const Patches& patches, const Rows& rows, const Reach* chunks,
                                  const Target& tile) {
    const Place first = along_row(0);
    const Reach column = chunks[first.chunk];
    const auto* const data = reinterpret_cast<const Stored*>(patches.tensor.data) + column.offset;
    // The tables are read first, since no load may pass a copy.
    const Stored* sources[kEach];
    bool inside[kEach];
    FALTUNG_UNROLL for (int i = 0; i < kEach; ++i) {
      const Reach row = rows[along_row(i).row];
      sources[i] = data + row.offset;
      inside[i] = is_inside(patches.windows, row + column);
    }
    std::byte* const target = tile.at(first.row, first.chunk);
    FALTUNG_UNROLL for (int i = 0; i < kEach; ++i) {
      copy_async(target + Target::down(i * (kWorkers / kChunks)),
                 reinterpret_cast<const std::byte*>(sources[i]),
                 inside[i] ? column.count * Shape::kElementBytes : 0);
    }
  }

  static FALTUNG_DEVICE void gather(const Patches& patches, const Rows& rows, const Reach* chunks,
                                    const Target& tile) {
    const Reach row = rows[down_column(0).row];
    Stored elements[kEach][kWidth];
    FALTUNG_UNROLL for (int i = 0; i < kEach; ++i) {
      const Reach read = row + chunks[down_column(i).chunk];
      const int count = is_inside(patches.windows, read) ? read.count : 0;
      const Stored* from = reinterpret_cast<const Stored*>(patches.tensor.data) + read.offset;
      FALTUNG_UNROLL for (int e = 0; e < kWidth; ++e, from += patches.tensor.channel) {
        elements[i][e] = e < count ? *from : Stored{0};
      }
    }
    FALTUNG_UNROLL for (int i = 0; i < kEach; ++i) {
      Chunk chunk{};
      FALTUNG_UNROLL for (int e = 0; e < kWidth; ++e) chunk.put(e, elements[i][e]);
      const Place place = down_column(i);
      *reinterpret_cast<Chunk*>(tile.at(place.row, place.chunk)) = chunk;
    }
  }

  static FALTUNG_DEVICE void convert(const Patches& patches, const Rows& rows, const Reach* chunks,
                                     const Target& tile) {
    using Sum = typename Shape::Sum;
    FALTUNG_ROLLED for (int i = 0; i < kEach; ++i) {
      const Place place = patches.tensor.channel == 1 ? along_row(i) : down_column(i);
      Reach read = rows[place.row] + chunks[place.chunk];
      const int count = resolve(patches.tensor, patches.windows, read) ? read.count : 0;
      const auto values = load_factors<Sum, kWidth>(
          patches.tensor, ChannelRun{read.offset, static_cast<int>(read.channel), count},
          patches.factors);
      Chunk chunk{};
      FALTUNG_UNROLL for (int e = 0; e < kWidth; ++e) {
        if (e < read.count) chunk.put(e, static_cast<Stored>(encode(values[e], Shape::kElement)));
      }
      *reinterpret_cast<Chunk*>(tile.at(place.row, place.chunk)) = chunk;
    }
  }
};

}  // namespace faltung::detail::gpu
