#include "core/element.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace faltung::detail {
namespace {

// A 16-bit IEEE format. Conversions work on the bits, so no floating-point mode can change them.
template <int kFraction>
struct ShortFloat {
  static constexpr int kBias = (1 << (14 - kFraction)) - 1;
  static constexpr std::uint64_t kInfinity = 0x7fffU >> kFraction << kFraction;
  static constexpr int kDropped = 52 - kFraction;  // the fraction bits that only a double has
  static constexpr std::uint64_t kRebias = std::uint64_t{1023 - kBias} << 52;
  static constexpr std::uint64_t kWideInfinity = std::uint64_t{0x7ff} << 52;

  static double widen(std::uint16_t bits) {
    constexpr auto kSmallest = std::bit_cast<double>(std::uint64_t{1024 - kBias - kFraction} << 52);
    const std::uint64_t magnitude = bits & 0x7fffU;
    std::uint64_t wide = (magnitude << kDropped) + kRebias;
    if (magnitude >= kInfinity) wide |= kWideInfinity;
    if (magnitude >> kFraction == 0) {
      wide = std::bit_cast<std::uint64_t>(static_cast<int>(magnitude) * kSmallest);
    }
    return std::bit_cast<double>(wide | std::uint64_t{bits} >> 15 << 63);
  }

  static std::uint16_t narrow(double value) {
    const auto wide = std::bit_cast<std::uint64_t>(value);
    return static_cast<std::uint16_t>(wide >> 63 << 15 | round_magnitude(wide << 1 >> 1));
  }

  static std::uint64_t round_magnitude(std::uint64_t wide) {
    constexpr std::uint64_t kOne = 1;
    if (wide > kWideInfinity) return kInfinity | kOne << (kFraction - 1);
    const int exponent = static_cast<int>(wide >> 52) - 1023 + kBias;
    if (exponent < -kFraction) return 0;
    // A subnormal result shows its leading one, and keeps fewer bits.
    const bool normal = exponent > 0;
    const std::uint64_t exact = normal ? wide - kRebias : (wide << 12 >> 12) | kOne << 52;
    const int shift = normal ? kDropped : kDropped + 1 - exponent;
    const std::uint64_t odd = (exact >> shift) & 1;
    return std::min((exact + (kOne << (shift - 1)) - 1 + odd) >> shift, kInfinity);
  }
};

using Half = ShortFloat<10>;
using BFloat = ShortFloat<7>;

template <class T>
T read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
void write(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

// NaN becomes zero.
template <class Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  const double bounded = std::clamp<double>(value, Limits::min(), Limits::max());
  return static_cast<Integer>(std::nearbyint(bounded));
}

}  // namespace

double load_element(const void* data, DType type, Index offset) {
  const std::byte* at = static_cast<const std::byte*>(data) + offset * size_of(type);
  switch (type) {
    case DType::f32: return read<float>(at);
    case DType::f64: return read<double>(at);
    case DType::f16: return Half::widen(read<std::uint16_t>(at));
    case DType::bf16: return BFloat::widen(read<std::uint16_t>(at));
    case DType::u8: return read<std::uint8_t>(at);
    case DType::s8: return read<std::int8_t>(at);
    case DType::s32: return read<std::int32_t>(at);
  }
  return 0;
}

void store_element(void* data, DType type, Index offset, double value) {
  std::byte* at = static_cast<std::byte*>(data) + offset * size_of(type);
  switch (type) {
    case DType::f32: write(at, static_cast<float>(value)); break;
    case DType::f64: write(at, value); break;
    case DType::f16: write(at, Half::narrow(value)); break;
    case DType::bf16: write(at, BFloat::narrow(value)); break;
    case DType::u8: write(at, saturate<std::uint8_t>(value)); break;
    case DType::s8: write(at, saturate<std::int8_t>(value)); break;
    case DType::s32: write(at, saturate<std::int32_t>(value)); break;
  }
}

double round_to(DType type, double value) {
  std::array<std::byte, sizeof(double)> element{};
  store_element(element.data(), type, 0, value);
  return load_element(element.data(), type, 0);
}

}  // namespace faltung::detail
