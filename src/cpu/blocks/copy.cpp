#include "cpu/blocks/copy.hpp"

#include <cmath>
#include <cstdlib>

#include "cpu/blocks/cost.hpp"
#include "cpu/blocks/scratch.hpp"

namespace faltung::detail {
namespace {

constexpr int kMaxLoops = 7;

// The loops that do turn, innermost first, joined where one continues another.
class Nest {
 public:
  explicit Nest(std::initializer_list<Loop> loops) {
    for (const Loop& loop : loops) {
      if (loop.count == 1) continue;
      int at = size_++;
      for (; at > 0 && std::abs(loops_[at - 1].to) > std::abs(loop.to); --at) {
        loops_[at] = loops_[at - 1];
      }
      loops_[at] = loop;
    }
    for (int i = size_ - 1; i > 0; --i) {
      Loop& inner = loops_[i - 1];
      if (loops_[i].from == inner.from * inner.count && loops_[i].to == inner.to * inner.count) {
        inner.count *= take(i).count;
      }
    }
  }

  // Takes the innermost loop as one element if that makes four or eight bytes, as a block of four
  // channels does. Returns the size of an element then.
  Index widen(Index size) {
    const Loop first = loops_[0];
    const Index bytes = first.count * size;
    if (size_ == 0 || first.from != 1 || first.to != 1 || (bytes != 4 && bytes != 8)) return size;
    for (int i = 1; i < size_; ++i) {
      if (loops_[i].from % first.count != 0 || loops_[i].to % first.count != 0) return size;
    }
    take(0);
    for (int i = 0; i < size_; ++i) {
      loops_[i].from /= first.count;
      loops_[i].to /= first.count;
    }
    return bytes;
  }

  Loop take(int i) {
    if (i >= size_) return {};
    const Loop loop = loops_[i];
    for (--size_; i < size_; ++i) loops_[i] = loops_[i + 1];
    return loop;
  }

  // The loop that is contiguous in the source, or else the innermost.
  Loop take_contiguous_source() {
    for (int i = 0; i < size_; ++i) {
      if (loops_[i].from == 1) return take(i);
    }
    return take(0);
  }

  template <class T>
  void run(void (*mover)(const BasicMove<T>&), BasicMove<T> move) const {
    std::array<Index, kMaxLoops> turn{};
    while (true) {
      mover(move);
      int i = 0;
      for (; i < size_ && ++turn[i] == loops_[i].count; ++i) {
        turn[i] = 0;
        move.from -= (loops_[i].count - 1) * loops_[i].from;
        move.to -= (loops_[i].count - 1) * loops_[i].to;
      }
      if (i == size_) return;
      move.from += loops_[i].from;
      move.to += loops_[i].to;
    }
  }

 private:
  std::array<Loop, kMaxLoops> loops_;
  int size_ = 0;
};

// Calls copy(tensor offset, buffer offset, loops), with loops from the tensor to the buffer. A
// blocked tensor takes up to three calls: for whole blocks, and for the channels on either side.
template <class Copy>
void for_each_nest(const Addressing& tensor, const Patch& patch, const Pitches& pitches, Copy copy) {
  const auto& [samples, axes, channels] = patch;
  const auto along = [&](int a) {
    return Loop{axes[a].count, axes[a].step * tensor.space[a], pitches.cell[a]};
  };
  for (Index c = channels.begin; c < channels.end;) {
    Loop within{channels.end - c, tensor.channel, pitches.channel};
    Loop blocks;
    Index to = (c - channels.begin) * pitches.channel;
    if (const Index size = pitches.bundled; size > 0) {
      const Index into = (c - channels.begin) % size;
      to = (c - channels.begin) / size * pitches.bundle + into * pitches.channel;
      if (!tensor.block && within.count >= size) {
        blocks = {within.count / size, size * tensor.channel, pitches.bundle};
      }
      within.count = std::min(within.count, size - into);
    }
    if (tensor.block) {
      if (c % 4 == 0 && within.count >= 4) {
        blocks = {within.count / 4, *tensor.block, 4 * pitches.channel};
      }
      within.count = std::min(within.count, 4 - c % 4);
    }
    copy(tensor.offset(samples.begin, c, {axes[0].first, axes[1].first, axes[2].first}),
         to,
         std::array{Loop{samples.size(), tensor.batch, pitches.sample}, along(0), along(1),
                    along(2), blocks, within});
    c += blocks.count * within.count;
  }
}

template <class T>
void run_nest(void (*mover)(const BasicMove<T>&), const void* from, void* to,
              Nest& nest) {
  const Loop inner = nest.take(0);
  const bool plain_rows = inner.from == 0 || inner.from == 1;
  const Loop across = plain_rows ? nest.take(0) : nest.take_contiguous_source();
  const Loop outer = nest.take(0);
  nest.run(mover, {static_cast<const T*>(from), static_cast<T*>(to), inner, across, outer});
}

}  // namespace

void copy_strided(Mover mover, const float* from, float* to, std::initializer_list<Loop> loops) {
  Nest nest(loops);
  run_nest(mover, from, to, nest);
}

void copy_elements(const Simd& simd, Index size, const void* from, void* to,
                   std::initializer_list<Loop> loops) {
  Nest nest(loops);
  switch (nest.widen(size)) {
    case 1: return run_nest(simd.copy8, from, to, nest);
    case 2: return run_nest(simd.copy16, from, to, nest);
    case 8: return run_nest(simd.copy64, from, to, nest);
    default: return run_nest(simd.copy, from, to, nest);
  }
}

Pitches Pitches::of_pixels(Index samples, const Index3& cells, Index pitch) {
  const Index row = cells[2] * pitch;
  const Index sample = cells[0] * cells[1] * row;
  return {sample, 1, {cells[1] * row, row, pitch}, samples * sample};
}

Pitches Pitches::of_planes(Index samples, const Index3& cells, Index channels, int lanes) {
  const Index row = cells[2] > 4 * kLineFloats ? odd_pitch(cells[2]) : round_up(cells[2], lanes);
  const Index channel = odd_pitch(cells[0] * cells[1] * row);
  return {channels * channel, channel, {cells[1] * row, row, 1}, samples * channels * channel};
}

void read_patch(Mover mover, const float* tensor, const Addressing& addressing, const Patch& patch,
                float* buffer, const Pitches& pitches) {
  for_each_nest(addressing, patch, pitches, [&](Index from, Index to, const auto& l) {
    copy_strided(mover, tensor + from, buffer + to, {l[0], l[1], l[2], l[3], l[4], l[5]});
  });
}

void write_patch(Mover mover, const float* buffer, const Pitches& pitches, const Patch& patch,
                 float* tensor, const Addressing& addressing) {
  for_each_nest(addressing, patch, pitches, [&](Index to, Index from, auto l) {
    for (Loop& loop : l) std::swap(loop.from, loop.to);
    copy_strided(mover, buffer + from, tensor + to, {l[0], l[1], l[2], l[3], l[4], l[5]});
  });
}

bool is_contiguous(const Addressing& tensor, Along along) {
  return !tensor.block && (along == Along::channels ? tensor.channel : tensor.space[2]) == 1;
}

double copy_cycles(const Addressing& tensor, Along along, const CopySize& size, int lanes) {
  const double cells = size.rows * size.width;
  const bool by_width = tensor.space[2] * size.step == 1;
  const bool by_channel = tensor.channel == 1 && size.channels > 1;
  const double run = by_channel ? std::min(size.channels, tensor.block ? 4 : 1e9) : size.width;

  // Floats moved by each store: a transposition is held back by its shuffles.
  double moved = 1;
  if (along == Along::channels ? by_channel : by_width) {
    moved = std::min<double>(lanes, run);
  } else if (along == Along::width && tensor.space[2] * size.step == 2) {
    moved = std::max(1, lanes / 2);
  } else if ((by_width || by_channel) && size.channels >= (by_width ? 2 : 4)) {
    moved = std::max(1.0, std::min<double>(lanes, run) * 0.6);
  }
  // Whole cache lines travel, however little of them is wanted.
  const double pitch = std::abs(1.0 * tensor.space[2] * size.step);
  const double streams = by_channel ? size.channels / run : size.channels;
  const double touched = std::min(pitch, by_channel ? run + kLineFloats : 1.0 * kLineFloats);
  const double traffic =
      size.rows * streams * (size.width * touched + cost::kRunFloats) * cost::kFromL3;
  return cost::kCopy + size.rows * cost::kRow * (by_channel ? 1 : size.channels) +
         cost::overlapped(cells * size.channels / moved * cost::kStore, traffic);
}

}  // namespace faltung::detail
