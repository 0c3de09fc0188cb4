// The matrix product behind all dense passes.
#pragma once

#include <algorithm>
#include <array>

#include "gpu/specs/kernel.hpp"
#include "gpu/specs/tensor.hpp"

namespace faltung::detail::gpu {

inline constexpr int kChunkBytes = 16;  // what a thread copies at once
inline constexpr int kStepBytes = 128;  // of the sum's length, in each step: all banks once
inline constexpr int kSumsPadding = 4;  // elements, so that a column of sums spreads over the banks

// What the sum of a product runs over.
enum class Over { taps, pixels };

struct GemmVariant {
  MatrixUnit unit;
  DType element;
  Over over;
  int m;  // of a block's tile of the result
  int n;
  int threads;
  int stages;
  int resident;  // blocks on one processor that the registers must allow

  constexpr int step() const { return kStepBytes / static_cast<int>(size_of(element)); }
  constexpr int table_bytes() const { return over == Over::taps ? 3072 : 6144; }
  constexpr int stage_bytes() const { return (m + n) * kStepBytes; }
  constexpr int shared_bytes(Index steps) const {
    const int sums = m * (n + kSumsPadding) * (element == DType::f64 ? 8 : 4);
    const int used = static_cast<int>(std::min<Index>(steps, stages));
    return table_bytes() + std::max(sums, used * stage_bytes());
  }
};

// All but the 128 x 128 tiles fit every chip that has their unit; AMD's give a block 64 KiB.
inline constexpr std::array kGemms{
    GemmVariant{MatrixUnit::mma_sync, DType::f16, Over::taps, 128, 128, 128, 3, 2},
    GemmVariant{MatrixUnit::mma_sync, DType::f16, Over::taps, 128, 64, 128, 3, 3},
    GemmVariant{MatrixUnit::mma_sync, DType::f16, Over::pixels, 128, 64, 128, 3, 2},
    GemmVariant{MatrixUnit::mma_sync, DType::bf16, Over::taps, 128, 128, 128, 3, 2},
    GemmVariant{MatrixUnit::mma_sync, DType::bf16, Over::taps, 128, 64, 128, 3, 3},
    GemmVariant{MatrixUnit::mma_sync, DType::bf16, Over::pixels, 128, 64, 128, 3, 2},
    GemmVariant{MatrixUnit::mfma, DType::f16, Over::taps, 128, 64, 256, 2, 1},
    GemmVariant{MatrixUnit::mfma, DType::f16, Over::pixels, 128, 64, 256, 2, 1},
    GemmVariant{MatrixUnit::mfma, DType::bf16, Over::taps, 128, 64, 256, 2, 1},
    GemmVariant{MatrixUnit::mfma, DType::bf16, Over::pixels, 128, 64, 256, 2, 1},
    GemmVariant{MatrixUnit::none, DType::f32, Over::taps, 128, 64, 256, 2, 2},
    GemmVariant{MatrixUnit::none, DType::f32, Over::pixels, 128, 64, 256, 2, 1},
    GemmVariant{MatrixUnit::none, DType::f64, Over::taps, 64, 64, 256, 2, 1},
    GemmVariant{MatrixUnit::none, DType::f64, Over::pixels, 64, 64, 256, 2, 1},
    GemmVariant{MatrixUnit::none, DType::s32, Over::taps, 128, 64, 256, 2, 2},
};

// How chunks get into shared memory. The first two need the product's own type and zero padding.
enum class Path {
  copy,     // adjacent, aligned channels: asynchronous 16-byte copies
  strided,  // element by element, all of a step's loads in flight at once
  general,  // any type, layout and padding
};

// The column matrix of a tensor, which is never built. A row is an output pixel. The columns are
// the taps, each with a group's channels rounded up to whole chunks.
struct Patches {
  TensorSpec tensor;
  Windows windows;
  Factors factors;
  Path path = Path::general;
  int channels = 1;  // of a group
  int taps = 1;
  Divisor32 chunks;  // of a tap
  Index rows = 0;
};

// Over taps:   result[pixel, n]  = sum over columns of a[pixel, column] * weights[n, column]
// Over pixels: result[column, n] = sum over pixels  of a[pixel, column] * b[pixel, n]
struct GemmSpec {
  Patches a;
  Patches b;
  const std::byte* weights = nullptr;  // (groups, n, whole steps), in the product's type
  Index m = 0;
  int n = 0;  // of a group
  Index steps = 0;

  // A block's number holds these digits, the first fastest, and then its split of the steps.
  Divisor64 n_tiles;
  Divisor64 m_tiles;
  Divisor64 groups;
  Index split_steps = 0;
  Index split_stride = 0;  // in elements of the result

  Raster pixels;  // of the result
  Index first_pixel = 0;
  Finish finish;
  // Whole runs of the product's type, aligned if the result's channels are adjacent; no scale, and
  // no activation but a clamp.
  bool plain_finish = false;
};

// Adds f32 sums of shape (splits, pixels, channels) in order, and finishes them.
struct SplitsSpec {
  TensorSpec sums;
  int splits = 1;
  Index split_stride = 0;
  int channels = 1;
  Index pixel_count = 0;
  Divisor64 runs;
  Raster pixels;
  Finish finish;
};

}  // namespace faltung::detail::gpu
