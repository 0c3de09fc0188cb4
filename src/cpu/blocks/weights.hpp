// Reading plain weights, for the solvers that pack them.
#pragma once

#include "core/element.hpp"
#include "core/filter.hpp"
#include "cpu/blocks/copy.hpp"
#include "cpu/blocks/steps.hpp"

namespace faltung::detail {

// Kernels always add a bias; without one it is zero.
inline float bias_of(const Filter& filter, Index channel) {
  const ChannelValues& bias = filter.bias;
  if (bias.data == nullptr) return 0;
  return static_cast<float>(load_element(bias.data, bias.type, channel * bias.stride));
}

struct StepWeights {
  Index group;
  Range outputs;  // within the group
  const Step& step;
};

// Writes a matrix of outputs by terms, the terms ordered [tap][channel].
inline void copy_step(const Simd& simd, const Filter& filter, const StepWeights& which, float* to,
                      Index term_pitch, Index output_pitch) {
  const auto& [group, outputs, step] = which;
  const auto& [d, h, w] = step.taps;
  const Index tap = step.channels.size() * term_pitch;
  const Index first =
      filter.offset(group, outputs.begin, step.channels.begin, {d.begin, h.begin, w.begin});
  copy_strided(simd.copy, static_cast<const float*>(filter.data) + first, to,
               {{d.size(), filter.tap[0], h.size() * w.size() * tap},
                {h.size(), filter.tap[1], w.size() * tap},
                {w.size(), filter.tap[2], tap},
                {step.channels.size(), filter.in, term_pitch},
                {outputs.size(), filter.out, output_pitch}});
}

}  // namespace faltung::detail
