// What a kernel does to a whole sum before it stores it.
#pragma once

#include <compare>
#include <limits>
#include <optional>

#include "faltung/problem.hpp"

namespace faltung::detail {

// Kernels know only the activations that take an instruction or two. The smooth ones are applied
// to a block of sums while it is in the cache.
struct Finish {
  enum class Curve { none, floor, clamp, leaky };

  bool residual = false;
  Curve curve = Curve::none;

  auto operator<=>(const Finish&) const = default;
};

// The curve's numbers travel with each call, so that they do not multiply the kernels.
struct CurveValues {
  float low = 0;  // the floor, or the leaky slope
  float high = 0;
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
    case Activation::Kind::relu: return {0, std::numeric_limits<float>::infinity()};
    case Activation::Kind::relu6: return {0, 6};
    case Activation::Kind::leaky_relu: return {static_cast<float>(activation.slope), 0};
    default: return {static_cast<float>(activation.low), static_cast<float>(activation.high)};
  }
}

}  // namespace faltung::detail
