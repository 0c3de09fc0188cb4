// What a kernel does to a whole sum before it stores it.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>

#include "faltung/problem.hpp"

namespace faltung::detail {

// Kernels know only the activations that take an instruction or two. The smooth ones are applied
// to a block of sums while it is in the cache.
struct Finish {
  enum class Curve { none, floor, clamp, leaky };

  // A second operand. Scales, which are f32, requantise an integer sum: it is multiplied, clamped
  // by the curve, rounded and moved by the zero point.
  enum class Side {
    none,
    residual,
    scales,  // a whole vector, one for each lane
    scale,   // one for all lanes
  };

  Side side = Side::none;
  Curve curve = Curve::none;
  bool moves = false;       // the zero point is not zero
  DType type = DType::f32;  // of the result and the residual; the twins take only that of the sums

  constexpr bool has_side() const { return side != Side::none; }
  constexpr bool requantizes() const { return side == Side::scales || side == Side::scale; }
  constexpr DType side_type() const { return requantizes() ? DType::f32 : type; }

  auto operator<=>(const Finish&) const = default;
};

// The curve's numbers travel with each call, so that they do not multiply the kernels.
struct CurveValues {
  double low = 0;  // the floor, or the leaky slope
  double high = 0;
  std::int32_t zero_point = 0;
};

// Nothing for a smooth activation.
constexpr std::optional<Finish::Curve> curve_of(const Activation& activation) {
  switch (activation.kind) {
    case Activation::Kind::none: return Finish::Curve::none;
    case Activation::Kind::relu: return Finish::Curve::floor;
    case Activation::Kind::relu6:
    case Activation::Kind::clamp: return Finish::Curve::clamp;
    case Activation::Kind::leaky_relu: return Finish::Curve::leaky;
    default: return std::nullopt;
  }
}

constexpr CurveValues curve_values(const Activation& activation) {
  switch (activation.kind) {
    case Activation::Kind::relu: return {0, std::numeric_limits<double>::infinity()};
    case Activation::Kind::relu6: return {0, 6};
    case Activation::Kind::leaky_relu: return {activation.slope, 0};
    default: return {activation.low, activation.high};
  }
}

}  // namespace faltung::detail
