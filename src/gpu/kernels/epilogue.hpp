// From sums to stored results.
#pragma once

#include "gpu/kernels/windows.hpp"

namespace faltung::detail::gpu {

// The offsets of one pixel.
struct alignas(16) Spot {
  Index result;
  Index residual;
};

FALTUNG_DEVICE Spot spot_of(const Finish& finish, const Pixel& pixel) {
  return {offset_of(finish.result, pixel),
          finish.residual.data != nullptr ? offset_of(finish.residual, pixel) : 0};
}

template <class T, int kCount>
FALTUNG_DEVICE Vec<T, kCount> load_per_channel(const std::byte* values, const ChannelRun& run) {
  const TensorSpec tensor{const_cast<std::byte*>(values), kTypeOf<T>, sizeof(T), 0, 1};
  return load_run<T, kCount>(tensor, run);
}

template <class Real>
FALTUNG_DEVICE Real curve(const Finish& finish, Real v) {
  using Kind = Activation::Kind;
  constexpr auto kRootHalf = static_cast<Real>(0.70710678118654752440);
  switch (finish.activation) {
    case Kind::leaky_relu: return v < 0 ? v * as<Real>(finish.slope) : v;
    case Kind::tanh: return std::tanh(v);
    case Kind::gelu: return v / 2 * std::erfc(-v * kRootHalf);
    case Kind::hardswish: return v * clamped<Real>(v + 3, 0, 6) * (Real{1} / 6);
    default: return (finish.activation == Kind::silu ? v : 1) / (1 + std::exp(-v));
  }
}

template <class Real, int kCount>
FALTUNG_DEVICE void activate(const Finish& finish, Vec<Real, kCount>& values) {
  if (finish.activation == Activation::Kind::none) return;
  if (finish.activation == Activation::Kind::clamp) {
    FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) {
      values[i] = clamped(values[i], as<Real>(finish.low), as<Real>(finish.high));
    }
    return;
  }
  // The curves are long, so the values rotate through one copy of them.
  FALTUNG_ROLLED for (int turn = 0; turn < kCount; ++turn) {
    const Real value = curve(finish, values[0]);
    FALTUNG_UNROLL for (int i = 1; i < kCount; ++i) values[i - 1] = values[i];
    values[kCount - 1] = value;
  }
}

FALTUNG_DEVICE float multiplier_of(const Finish& finish, float weight_scale) {
  return finish.quantization.x_scale * weight_scale / finish.quantization.y_scale;
}

// Conversions are slow, so an addition rounds instead: it leaves the whole number in the low bits.
// The bounds are whole, so clamping may come first.
FALTUNG_DEVICE Whole requantized(const Finish& finish, Whole sum, float multiplier) {
  constexpr float kRounder = 0x1.8p23F;
  const float steps = static_cast<float>(static_cast<std::int32_t>(sum)) * multiplier;
  const float rounded = clamp_keeping_nan(steps, finish.low.f32, finish.high.f32) + kRounder;
  return __builtin_bit_cast(Whole, rounded) - __builtin_bit_cast(Whole, kRounder) +
         static_cast<Whole>(finish.quantization.y_zero_point);
}

template <int kCount>
FALTUNG_DEVICE void requantize(const Finish& finish, const ChannelRun& run,
                               Vec<Whole, kCount>& sums) {
  Vec<float, kCount> scales{};
  if (finish.scale != nullptr) scales = load_per_channel<float, kCount>(finish.scale, run);
  FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) {
    const float scale = finish.scale != nullptr ? scales[i] : 1;
    sums[i] = requantized(finish, sums[i], multiplier_of(finish, scale));
  }
}

// `channels` says which bias and scale each sum has, and `run` where it lies from the spot.
template <class Sum, int kCount>
FALTUNG_DEVICE void finish_sums(const Finish& finish, const Spot& spot, const ChannelRun& channels,
                                ChannelRun run, Vec<Sum, kCount> sums) {
  constexpr bool kIsReal = !std::is_same_v<Sum, Whole>;
  if (kIsReal && finish.scale != nullptr) {
    const auto scales = load_per_channel<Sum, kCount>(finish.scale, channels);
    FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) sums[i] *= scales[i];
  }
  if (finish.bias != nullptr) {
    const auto bias = load_per_channel<Sum, kCount>(finish.bias, channels);
    FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) sums[i] += bias[i];
  }
  if constexpr (kIsReal) {
    if (finish.residual.data != nullptr) {
      run.pixel = spot.residual;
      const auto residual = load_run<Sum, kCount>(finish.residual, run);
      FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) sums[i] += residual[i];
    }
    activate(finish, sums);
  } else if (finish.result.type != DType::s32) {
    requantize(finish, channels, sums);
  }
  run.pixel = spot.result;
  store_run(finish.result, run, sums);
}

// Several channels of one pixel. The run's own pixel is not read.
template <class Sum, int kCount>
FALTUNG_DEVICE void finish_run(const Finish& finish, const Spot& spot, const ChannelRun& run,
                               const Vec<Sum, kCount>& sums) {
  finish_sums(finish, spot, {0, run.first, run.count, run.step}, run, sums);
}

struct RowRun {
  int count;
  int step;
};

// Or several pixels of one channel, along the last axis, which then takes the channels' part.
template <class Sum>
FALTUNG_DEVICE void finish_row(Finish finish, Spot spot, int channel, const RowRun& pixels,
                               const Vec<Sum, kRun>& sums) {
  const auto turn = [&](TensorSpec& tensor, Index& offset) {
    offset += channel_offset(tensor, channel);
    tensor.channel = tensor.space[kAxes - 1];
    tensor.jump = 0;
  };
  turn(finish.result, spot.result);
  turn(finish.residual, spot.residual);
  finish_sums(finish, spot, {0, channel, kRun, 0}, {0, 0, pixels.count, pixels.step}, sums);
}

}  // namespace faltung::detail::gpu
