// Loading and storing several elements whose type is known only at run time. All threads take the
// same branch, and it is taken once for the whole run, so one kernel serves every type.
#pragma once

#include "gpu/kernels/arithmetic.hpp"

namespace faltung::detail::gpu {

FALTUNG_DEVICE Index channel_offset(const TensorSpec& tensor, Index channel) {
  return channel * tensor.channel + (channel >> 2) * tensor.jump;
}

// Which elements a run is: `count` channels of the pixel at `pixel`, every `step`-th from `first`.
struct ChannelRun {
  Index pixel;
  int first;
  int count;
  int step = 1;

  FALTUNG_DEVICE bool has(int i) const { return i < count; }

  template <int kCount>
  FALTUNG_DEVICE bool is_dense(const TensorSpec& tensor) const {
    return count >= kCount && step == 1 && tensor.channel == 1 && tensor.jump == 0;
  }

  FALTUNG_DEVICE Index start(const TensorSpec& tensor) const {
    return pixel + channel_offset(tensor, first);
  }

  template <int kCount>
  FALTUNG_DEVICE Vec<Index, kCount> offsets(const TensorSpec& tensor) const {
    Vec<Index, kCount> all{{start(tensor)}};
    FALTUNG_UNROLL for (int i = 1; i < kCount; ++i) all[i] = all[i - 1] + step * tensor.channel;
    if (tensor.jump == 0) return all;
    FALTUNG_UNROLL for (int i = 1; i < kCount; ++i) {
      all[i] += (((first & 3) + Index{i} * step) >> 2) * tensor.jump;
    }
    return all;
  }
};

// Or any elements at all.
struct ScatteredRun {
  Vec<Index, kRun> at;
  unsigned mask = 0;
  bool dense = false;

  FALTUNG_DEVICE bool has(int i) const { return (mask >> i & 1) != 0; }
  template <int kCount>
  FALTUNG_DEVICE bool is_dense(const TensorSpec& /*tensor*/) const {
    return dense;
  }
  FALTUNG_DEVICE Index start(const TensorSpec& /*tensor*/) const { return at[0]; }
  template <int kCount>
  FALTUNG_DEVICE Vec<Index, kRun> offsets(const TensorSpec& /*tensor*/) const {
    return at;
  }
};

// Calls `visit` with a value of the unsigned type of `size` bytes, which is at most that of Bits.
template <class Bits, class Visit>
FALTUNG_DEVICE void with_size(int size, const Visit& visit) {
  if (sizeof(Bits) == 8 && size == 8) return visit(Bits{});
  if (size == 2) return visit(std::uint16_t{});
  if (size == 1) return visit(std::uint8_t{});
  visit(std::uint32_t{});
}

// The words in which kCount adjacent elements travel.
template <class Stored, int kCount>
struct Packet {
  using Word = std::conditional_t<sizeof(Stored) == 8, std::uint64_t, std::uint32_t>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(Stored);

  Vec<Word, (kCount + kPerWord - 1) / kPerWord> words;

  FALTUNG_DEVICE Stored get(int i) const {
    return static_cast<Stored>(words[i / kPerWord] >> (i % kPerWord * 8 * sizeof(Stored)));
  }
  // The element must still be zero.
  FALTUNG_DEVICE void put(int i, Stored bits) {
    words[i / kPerWord] |= Word{bits} << (i % kPerWord * 8 * sizeof(Stored));
  }
};

// The run's first element if all of it can move as a Packet, or else null.
template <int kCount, class Run>
FALTUNG_DEVICE std::byte* packet_of(const TensorSpec& tensor, const Run& run) {
  if (kCount < 4 || !run.template is_dense<kCount>(tensor)) return nullptr;
  std::byte* const first = tensor.data + run.start(tensor) * tensor.size;
  const auto alignment = static_cast<unsigned>(lesser(kCount * tensor.size, 16));
  return (reinterpret_cast<std::uintptr_t>(first) & (alignment - 1)) == 0 ? first : nullptr;
}

// Elements that the run does not have are zero.
template <class Bits, int kCount, class Run>
FALTUNG_DEVICE Vec<Bits, kCount> load_bits(const TensorSpec& tensor, const Run& run) {
  Vec<Bits, kCount> bits{};
  if (const std::byte* const first = packet_of<kCount>(tensor, run)) {
    with_size<Bits>(tensor.size, [&](auto stored) {
      const auto packet = *reinterpret_cast<const Packet<decltype(stored), kCount>*>(first);
      FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) bits[i] = packet.get(i);
    });
    return bits;
  }
  const auto offsets = run.template offsets<kCount>(tensor);
  with_size<Bits>(tensor.size, [&](auto stored) {
    const auto* const data = reinterpret_cast<const decltype(stored)*>(tensor.data);
    FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) {
      if (run.has(i)) bits[i] = data[offsets[i]];
    }
  });
  return bits;
}

template <class Bits, int kCount, class Run>
FALTUNG_DEVICE void store_bits(const TensorSpec& tensor, const Run& run,
                               const Vec<Bits, kCount>& bits) {
  if (std::byte* const first = packet_of<kCount>(tensor, run)) {
    with_size<Bits>(tensor.size, [&](auto stored) {
      using Stored = decltype(stored);
      Packet<Stored, kCount> packet{};
      FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) packet.put(i, static_cast<Stored>(bits[i]));
      *reinterpret_cast<Packet<Stored, kCount>*>(first) = packet;
    });
    return;
  }
  const auto offsets = run.template offsets<kCount>(tensor);
  with_size<Bits>(tensor.size, [&](auto stored) {
    using Stored = decltype(stored);
    auto* const data = reinterpret_cast<Stored*>(tensor.data);
    FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) {
      if (run.has(i)) data[offsets[i]] = static_cast<Stored>(bits[i]);
    }
  });
}

// Calls `visit` with `type` as a constant, so that a loop inside it holds no branch.
template <class Sum, class Visit>
FALTUNG_DEVICE void with_type(DType type, const Visit& visit) {
  if constexpr (std::is_same_v<Sum, Whole>) {
    if (type == DType::s8) return visit(DType::s8);
  } else {
    if (type == DType::f16) return visit(DType::f16);
    if (type == DType::bf16) return visit(DType::bf16);
    if (sizeof(Sum) == 8 && type == DType::f32) return visit(DType::f32);
  }
  visit(DType{kTypeOf<Sum>});
}

template <class Sum, int kCount, class Run>
FALTUNG_DEVICE Vec<Sum, kCount> load_run(const TensorSpec& tensor, const Run& run) {
  const auto bits = load_bits<BitsFor<Sum>, kCount>(tensor, run);
  Vec<Sum, kCount> values;
  with_type<Sum>(tensor.type, [&](DType type) {
    FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) values[i] = decode<Sum>(bits[i], type);
  });
  return values;
}

template <class Sum, int kCount>
FALTUNG_DEVICE void store_run(const TensorSpec& tensor, const ChannelRun& run,
                              const Vec<Sum, kCount>& values) {
  Vec<BitsFor<Sum>, kCount> bits;
  with_type<Sum>(tensor.type, [&](DType type) {
    FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) bits[i] = encode(values[i], type);
  });
  store_bits(tensor, run, bits);
}

// The run as it enters a product. Elements that it does not have are `absent`.
template <class Sum, int kCount, class Run>
FALTUNG_DEVICE Vec<Sum, kCount> load_factors(const TensorSpec& tensor, const Run& run,
                                             const Factors& factors, Sum absent) {
  Vec<Sum, kCount> values = load_run<Sum, kCount>(tensor, run);
  if constexpr (std::is_same_v<Sum, Whole>) {
    FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) values[i] -= factors.zero_point;
  } else if constexpr (std::is_same_v<Sum, float>) {
    with_type<Sum>(factors.rounding, [&](DType type) {
      FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) {
        values[i] = decode<Sum>(encode(values[i], type), type);
      }
    });
  }
  FALTUNG_UNROLL for (int i = 0; i < kCount; ++i) values[i] = run.has(i) ? values[i] : absent;
  return values;
}

}  // namespace faltung::detail::gpu
