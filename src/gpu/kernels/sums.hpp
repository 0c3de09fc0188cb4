// Conversions, packing, and the sums that follow a split product. Each adds in a fixed order.
#pragma once

#include "gpu/kernels/epilogue.hpp"
#include "gpu/specs/gemm.hpp"
#include "gpu/specs/moves.hpp"

namespace faltung::detail::gpu {

// Every one of `lanes` neighbouring threads gets their sum. The whole wave must call.
FALTUNG_DEVICE double sum_over_lanes(double value, int lanes) {
  FALTUNG_ROLLED for (int apart = lanes / 2; apart > 0; apart /= 2) {
    value += shuffle_xor(value, apart);
  }
  return value;
}

struct Convert {
  using Spec = ConvertSpec;
  static constexpr int kMostThreads = kThreads;
  static constexpr int kResident = 4;

  static FALTUNG_DEVICE void run(const Spec& spec, Index block, std::byte* /*shared*/) {
    const Index first = (block * kThreads + thread_index()) * kRun;
    const ChannelRun run{first, 0, count_below(first, kRun, spec.count)};
    store_run(flat(spec.to), run, load_run<float, kRun>(flat(spec.from), run));
  }
};

class Rearrange {
 public:
  using Spec = RearrangeSpec;
  static constexpr int kMostThreads = kThreads;
  static constexpr int kResident = 4;

  static FALTUNG_DEVICE void run(const Spec& spec, Index block, std::byte* /*shared*/) {
    const int lanes = value_of(spec.lanes);
    int element = thread_index();
    const int lane = take_digit(element, spec.lanes);
    Index number = block * quotient(kThreads, spec.lanes) + element;
    const bool exists = number < spec.count;

    Index from = 0;
    Index to = 0;
    Index zero_point = 0;
    FALTUNG_UNROLL for (const Dimension& dimension : spec.dimensions) {
      if (dimension.size.value == 1) continue;
      Index high = take_digit(number, dimension.size);
      zero_point += high * dimension.zero_point_stride;
      const Index low = take_digit(high, dimension.classes);
      from += low * dimension.from.low + high * dimension.from.high;
      to += low * dimension.to.low + high * dimension.to.high;
    }

    double value = -0.0;  // the zero that leaves the sign of any other
    FALTUNG_ROLLED for (Index split = lane; exists && split < spec.splits; split += lanes) {
      value += load(spec.from, from + split * spec.split_stride);
    }
    value = sum_over_lanes(value, lanes);
    if (!exists || lane != 0) return;
    if (spec.zero_point.data != nullptr) value -= load(spec.zero_point, zero_point);
    value = decode<double>(encode(value, spec.rounding), spec.rounding);
    const std::uint64_t bits =
        is_whole(spec.to.type) ? static_cast<std::int64_t>(value) : encode(value, spec.to.type);
    store_bits<std::uint64_t>(spec.to, ChannelRun{to, 0, 1}, Vec<std::uint64_t, 1>{{bits}});
  }

 private:
  static FALTUNG_DEVICE bool is_whole(DType type) {
    return type == DType::u8 || type == DType::s8 || type == DType::s32;
  }

  // A double holds every value of every type.
  static FALTUNG_DEVICE double load(const TensorSpec& tensor, Index offset) {
    const std::uint64_t bits = load_bits<std::uint64_t, 1>(tensor, ChannelRun{offset, 0, 1})[0];
    if (!is_whole(tensor.type)) return decode<double>(bits, tensor.type);
    return static_cast<std::int32_t>(decode<Whole>(static_cast<Whole>(bits), tensor.type));
  }
};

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
