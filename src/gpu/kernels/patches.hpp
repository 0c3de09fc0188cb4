// Loading a tile of the column matrix straight from its tensor.
#pragma once

#include "gpu/kernels/tile.hpp"
#include "gpu/kernels/windows.hpp"

namespace faltung::detail::gpu {

FALTUNG_DEVICE Reach reach_of_row(const Patches& patches, Index row) {
  if (row >= patches.rows) return {};
  return reach_of_pixel(patches.tensor, patches.windows, pixel_at(patches.windows.outputs, row));
}

template <class Shape>
FALTUNG_DEVICE Reach reach_of_chunk(const Patches& patches, int group, int chunk) {
  const int channel = take_digit(chunk, patches.chunks) * Shape::kChunkElements;
  if (chunk >= patches.taps) return {};
  Reach reach = reach_of_tap(patches.tensor, patches.windows, chunk);
  reach.channel = group * patches.channels + channel;
  reach.count = lesser(patches.channels - channel, Shape::kChunkElements);
  // The other paths want the channel in the offset.
  if (patches.path != Path::general) reach.offset += reach.channel * patches.tensor.channel;
  return reach;
}

// Fills a tile, given a Reach for each of its rows and for each of its chunks. Beyond the matrix it
// holds zeros.
template <class Shape, class Target>
class PatchLoader {
 public:
  static FALTUNG_DEVICE void load(const Patches& patches, const Reach* rows, const Reach* chunks,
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

  static FALTUNG_DEVICE void copy(const Patches& patches, const Reach* rows, const Reach* chunks,
                                  const Target& tile) {
    const Reach column = chunks[along_row(0).chunk];
    FALTUNG_UNROLL for (int i = 0; i < kEach; ++i) {
      const Place place = along_row(i);
      const Reach read = rows[place.row] + column;
      const int count = is_inside(patches.windows, read) ? read.count : 0;
      const Index offset = count > 0 ? read.offset : 0;
      copy_async(tile.at(place.row, place.chunk),
                 patches.tensor.data + offset * Shape::kElementBytes, count * Shape::kElementBytes);
    }
  }

  static FALTUNG_DEVICE void gather(const Patches& patches, const Reach* rows, const Reach* chunks,
                                    const Target& tile) {
    constexpr int kAtOnce = kEach < 4 ? kEach : 4;  // as many loads in flight as registers allow
    const Reach row = rows[down_column(0).row];
    FALTUNG_ROLLED for (int first = 0; first < kEach; first += kAtOnce) {
      Stored elements[kAtOnce][kWidth];
      FALTUNG_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        const Reach read = row + chunks[down_column(first + i).chunk];
        const int count = is_inside(patches.windows, read) ? read.count : 0;
        const Stored* from = reinterpret_cast<const Stored*>(patches.tensor.data) + read.offset;
        FALTUNG_UNROLL for (int e = 0; e < kWidth; ++e, from += patches.tensor.channel) {
          elements[i][e] = e < count ? *from : Stored{0};
        }
      }
      FALTUNG_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        Chunk chunk{};
        FALTUNG_UNROLL for (int e = 0; e < kWidth; ++e) chunk.put(e, elements[i][e]);
        const Place place = down_column(first + i);
        *reinterpret_cast<Chunk*>(tile.at(place.row, place.chunk)) = chunk;
      }
    }
  }

  static FALTUNG_DEVICE void convert(const Patches& patches, const Reach* rows, const Reach* chunks,
                                     const Target& tile) {
    using Sum = typename Shape::Sum;
    FALTUNG_ROLLED for (int i = 0; i < kEach; ++i) {
      const Place place = patches.tensor.channel == 1 ? along_row(i) : down_column(i);
      Reach read = rows[place.row] + chunks[place.chunk];
      const int count = resolve(patches.tensor, patches.windows, read) ? read.count : 0;
      const auto values = load_factors<Sum, kWidth>(
          patches.tensor, ChannelRun{read.offset, static_cast<int>(read.channel), count},
          patches.factors, as<Sum>(patches.factors.fill));
      Chunk chunk{};
      FALTUNG_UNROLL for (int e = 0; e < kWidth; ++e) {
        if (e < read.count) chunk.put(e, static_cast<Stored>(encode(values[e], Shape::kElement)));
      }
      *reinterpret_cast<Chunk*>(tile.at(place.row, place.chunk)) = chunk;
    }
  }
};

}  // namespace faltung::detail::gpu
