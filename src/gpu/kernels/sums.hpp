// The bias gradient, and the sums that follow a split product. Each adds in a fixed order.
#pragma once

#include "gpu/kernels/epilogue.hpp"
#include "gpu/specs/gemm.hpp"
#include "gpu/specs/moves.hpp"

namespace faltung::detail::gpu {

struct BiasGradient {
  using Spec = BiasGradientSpec;
  static constexpr int kMostThreads = kThreads;
  static constexpr int kResident = 2;

  static FALTUNG_DEVICE void run(const Spec& spec, Index block, std::byte* shared) {
    const int channel = take_int(block, spec.runs) * kRun;
    const int count = lesser(spec.channels - channel, kRun);
    const Index end = lesser((block + 1) * spec.split_pixels, spec.pixel_count);
    Vec<double, kRun> sums{};
    FALTUNG_ROLLED for (Index p = block * spec.split_pixels + thread_index(); p < end;
                        p += kThreads) {
      const ChannelRun run{offset_of(spec.y, pixel_at(spec.pixels, p)), channel, count};
      const auto values = load_run<double, kRun>(spec.y, run);
      FALTUNG_UNROLL for (int i = 0; i < kRun; ++i) sums[i] += values[i];
    }

    auto* const of_waves = reinterpret_cast<Vec<double, kRun>*>(shared);
    FALTUNG_UNROLL for (int i = 0; i < kRun; ++i) sums[i] = sum_over_lanes(sums[i], wave_size());
    if (thread_index() % wave_size() == 0) of_waves[thread_index() / wave_size()] = sums;
    barrier();
    if (thread_index() >= count) return;
    double sum = 0;
    for (int wave = 0; wave < kThreads / wave_size(); ++wave) sum += of_waves[wave][thread_index()];
    spec.sums[block * spec.channels + channel + thread_index()] = sum;
  }
};

struct FinishSplits {
  using Spec = SplitsSpec;
  static constexpr int kMostThreads = kThreads;
  static constexpr int kResident = 3;

  static FALTUNG_DEVICE void run(const Spec& spec, Index block, std::byte* /*shared*/) {
    Index pixel = block * kThreads + thread_index();
    const int channel = take_int(pixel, spec.runs) * kRun;
    if (pixel >= spec.pixel_count) return;
    ChannelRun run{pixel * spec.sums.batch, channel, spec.channels - channel};
    Vec<float, kRun> total{};
    FALTUNG_ROLLED for (int split = 0; split < spec.splits; ++split) {
      const auto values = load_run<float, kRun>(spec.sums, run);
      FALTUNG_UNROLL for (int i = 0; i < kRun; ++i) total[i] += values[i];
      run.pixel += spec.split_stride;
    }
    finish_run(spec.finish, spot_of(spec.finish, pixel_at(spec.pixels, pixel)), run, total);
  }
};

}  // namespace faltung::detail::gpu
