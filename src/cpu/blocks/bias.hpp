#pragma once

#include "core/element.hpp"
#include "core/filter.hpp"

namespace faltung::detail {

// Kernels always add a bias; without one it is zero.
inline float bias_of(const Filter& filter, Index channel) {
  const ChannelValues& bias = filter.bias;
  if (bias.data == nullptr) return 0;
  return static_cast<float>(load_element(bias.data, bias.type, channel * bias.stride));
}

}  // namespace faltung::detail
