#include "cpu/blocks/outlet.hpp"

namespace faltung::detail {
namespace {

template <class Float>
Placed<Float> place(Float* data, const Addressing& tensor, const Patch& patch) {
  const auto& [d, h, w] = patch.axes;
  return {data + tensor.offset(patch.samples.begin, patch.channels.begin, {d.first, h.first, w.first}),
          pitches_of(tensor, patch.axes)};
}

}  // namespace

Outlet::Outlet(const Conv& conv, Along along, bool may_store_in_place)
    : along_(along),
      y_(conv.y),
      residual_(conv.residual),
      in_place_(may_store_in_place && curve_of(conv.activation) && is_contiguous(y_, along) &&
                (!residual_ || is_contiguous(*residual_, along))),
      curve_(curve_values(conv.activation)) {
  const std::optional<Finish::Curve> curve = curve_of(conv.activation);
  if (in_place_ || (curve && !residual_)) {
    finish_ = {residual_.has_value(), *curve};
  } else {
    late_activation_ = conv.activation;
  }
}

Placed<float> Outlet::target(const Patch& patch, const Operands& operands,
                             const Placed<float>& buffer) const {
  return in_place_ ? place(static_cast<float*>(operands.output), y_, patch) : buffer;
}

Placed<const float> Outlet::residual(const Patch& patch, const Operands& operands) const {
  if (!finish_.residual) return {};
  return place(static_cast<const float*>(operands.residual), *residual_, patch);
}

void Outlet::drain(const Simd& simd, float* buffer, const Pitches& pitches, const Patch& patch,
                   const Operands& operands) const {
  if (residual_) {
    const auto* residual = static_cast<const float*>(operands.residual);
    read_patch(simd.add, residual, *residual_, patch, buffer, pitches);
  }
  simd.activate(buffer, pitches.floats, late_activation_);
  write_patch(simd.copy, buffer, pitches, patch, static_cast<float*>(operands.output), y_);
}

double Outlet::cycles(const BoxShape& shape, Index channels, int lanes) const {
  if (in_place_) return 0;
  const CopySize size{.rows = static_cast<double>(shape.rows()),
                      .width = static_cast<double>(shape.outputs[2]),
                      .channels = static_cast<double>(channels)};
  return copy_cycles(y_, along_, size, lanes) +
         (residual_ ? copy_cycles(*residual_, along_, size, lanes) : 0);
}

}  // namespace faltung::detail
