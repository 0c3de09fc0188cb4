#include "cpu/blocks/outlet.hpp"

#include <cmath>

#include "core/element.hpp"

namespace faltung::detail {
namespace {

Index first_of(const Addressing& tensor, const Patch& patch) {
  const auto& [d, h, w] = patch.axes;
  return tensor.offset(patch.samples.begin, patch.channels.begin, {d.first, h.first, w.first});
}

// The activation and the range of the type together, in steps of the result around its zero point.
CurveValues requantizing_curve(const Conv& conv) {
  const Quantization& q = conv.quantization;
  const bool clamps = conv.activation.kind != Activation::Kind::none;
  const CurveValues real =
      clamps ? curve_values(conv.activation) : CurveValues{-HUGE_VAL, HUGE_VAL};
  const auto in_steps = [&](double bound) {
    return round_to(conv.y.type, std::nearbyint(bound / q.y_scale) + q.y_zero_point) -
           q.y_zero_point;
  };
  return {in_steps(real.low), in_steps(real.high), q.y_zero_point};
}

}  // namespace

Outlet::Outlet(const Backend& backend, const Conv& conv, Along along, Kernels kernels)
    : backend_(backend),
      along_(along),
      y_(conv.y),
      residual_(conv.residual),
      in_place_(kernels == Kernels::store && curve_of(conv.activation) &&
                backend.converts(y_.type) && is_contiguous(y_, along) &&
                (!residual_ || is_contiguous(*residual_, along))),
      finish_{.type = in_place_ ? y_.type : backend.sums()},
      curve_(conv.requantizes() ? requantizing_curve(conv) : curve_values(conv.activation)) {
  const std::optional<Finish::Curve> curve = curve_of(conv.activation);
  if (conv.requantizes()) {
    finish_.side = along == Along::channels ? Finish::Side::scales : Finish::Side::scale;
    finish_.curve = Finish::Curve::clamp;
    finish_.moves = curve_.zero_point != 0;
  } else if (curve && kernels != Kernels::nothing && (in_place_ || !residual_)) {
    finish_.side = residual_ ? Finish::Side::residual : Finish::Side::none;
    finish_.curve = *curve;
  } else {
    late_activation_ = conv.activation;
  }
}

Placed Outlet::target(const Patch& patch, const Operands& operands, const Placed& buffer) const {
  if (!in_place_) return buffer;
  return {Pointer(operands.output, y_.type) + first_of(y_, patch), pitches_of(y_, patch.axes)};
}

Pitches Outlet::side_pitches(const std::array<Stretch, kAxes>& axes) const {
  if (finish_.side == Finish::Side::residual && residual_) return pitches_of(*residual_, axes);
  return {.channel = finish_.requantizes() ? 1 : 0};
}

ConstPlaced Outlet::side(const Patch& patch, const Operands& operands) const {
  ConstPointer first;
  if (finish_.requantizes()) {
    first = operands.scales + patch.channels.begin;
  } else if (finish_.has_side() && residual_) {
    first = ConstPointer(operands.residual, y_.type) + first_of(*residual_, patch);
  }
  return {first, side_pitches(patch.axes)};
}

void Outlet::drain(const Placed& buffer, const Patch& patch, const Operands& operands) const {
  const Simd& simd = backend_.simd();
  if (residual_) {
    read_patch({.simd = simd, .adds = true}, operands.residual, *residual_, patch, buffer.data,
               buffer.pitches);
  }
  if (late_activation_.kind != Activation::Kind::none) {
    backend_.on_sums().activate(buffer.data, buffer.pitches.elements, late_activation_);
  }
  write_patch({simd}, buffer.data, buffer.pitches, patch, operands.output, y_);
}

double Outlet::cycles(const BoxShape& shape, Index channels) const {
  if (in_place_) return 0;
  const CopySize size{.rows = static_cast<double>(shape.rows()),
                      .width = static_cast<double>(shape.outputs[2]),
                      .channels = static_cast<double>(channels)};
  return copy_cycles(y_, along_, size, backend_) +
         (residual_ ? copy_cycles(*residual_, along_, size, backend_) : 0);
}

}  // namespace faltung::detail
