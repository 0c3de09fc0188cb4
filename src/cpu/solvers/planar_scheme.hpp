// The blocking of planar convolution, and what it costs.
#pragma once

#include "cpu/blocks/cost.hpp"
#include "cpu/blocks/outlet.hpp"
#include "cpu/blocks/scratch.hpp"
#include "cpu/blocks/slider.hpp"

namespace faltung::detail {

// A box's parts are the filter blocks of all groups.
struct PlanarScheme {
  // Listing a step's lines and chunks, and waiting until its gathered rows can be read back
  // shifted.
  static constexpr double kStepCycles = 500;

  Conv conv;
  Backend backend;
  int lanes = backend.lanes();
  bool one_row = conv.axes[1] == Axis{};
  bool skips_padding = padding_is_zero(conv);  // of slices and rows; columns are always padded
  Steps steps{conv, step_terms(), std::min<Index>(step_channels(), kMaxChain)};
  Outlet outlet{backend, conv, Along::width};
  // Each column tap shifts the vectors, so many of them straddle two cache lines.
  Slider slider{
      backend,
      {.axis = one_row ? Axis{.size = ceil_div(conv.axes[2].output(), lanes)} : conv.axes[1],
       .step_taps = steps.taps()[1],
       .filters = conv.group_out,
       .input_loads = 1 + (1 - 1.0 / steps.taps()[2]) * lanes / kLineFloats}};
  Index blocks = conv.group_out / slider.filters();  // in a group
  Index3 phases = {dilation_phases(conv.axes[0]), slider.phases(), 1};
  double valid = skips_padding ? valid_share(conv.axes[0]) * valid_share(conv.axes[1]) : 1;

  // Few channels at a time leave room for boxes that are large against their halo. But pixels that
  // hold their channels side by side should be read a cache line at a time.
  Index step_channels() const { return conv.x.channel == 1 ? kLineFloats : 1; }
  Index step_terms() const {
    constexpr Index kAmpleTerms = 32;  // to hide the loading and storing of the sums
    const Index channels = std::max(step_channels(), ceil_div(kAmpleTerms, conv.taps()));
    return std::min(kMaxChain, channels * std::min(conv.taps(), kMaxChain));
  }

  Index block_floats() const { return conv.group_in * conv.taps() * slider.filters(); }
  bool keeps_sums() const { return steps.count() > 1 || !outlet.in_place(); }

  Inlet gathering(const BoxShape& shape) const {
    const std::array cells = {
        Cells::compact(conv.axes[0], {0, shape.outputs[0], phases[0]}, steps.taps()[0]),
        slider.cells(shape.outputs[1]),
        Cells::dealt(conv.axes[2], {0, shape.outputs[2]}, steps.taps()[2])};
    return Inlet::gathered(
        cells, Pitches::of_planes(shape.samples, sizes_of(cells), steps.channels(), lanes));
  }

  Pitches sums_pitches(const BoxShape& shape) const {
    const Index channels = keeps_sums() ? std::min(shape.parts, blocks) * slider.filters() : 0;
    return Pitches::of_planes(shape.samples, shape.outputs, channels, lanes);
  }

  TaskCost estimate(const BoxShape& shape) const {
    const Inlet inlet = gathering(shape);
    const Index vectors = ceil_div(shape.outputs[2], lanes);
    const Index slid = one_row ? vectors : shape.outputs[1];
    const double strips = one_row ? 1 : vectors;
    const double lines = valid * conv.group_in * conv.axes[0].kernel * conv.axes[2].kernel;
    const double calls = 2.0 * (one_row ? 1 : ceil_div(slid, slider.outputs()));
    const double slice = strips * lines * slider.line_cycles(slid) +
                         steps.count() * (strips * slider.store_cycles(slid) + calls * cost::kCall);
    const double input =
        steps.count() * inlet.cycles(conv, Along::width, shape.samples, steps.channels(), backend);
    const double drain = outlet.cycles(shape, std::min(shape.parts, blocks) * slider.filters());
    const double cycles =
        shape.parts * (shape.samples * shape.outputs[0] * slice + block_floats() * cost::kFromL3) +
        ceil_div(shape.parts, blocks) * (input + drain + steps.count() * kStepCycles);
    return {cycles,
            (inlet.pitches().elements + sums_pitches(shape).elements) * 1.0 * backend.sum_bytes()};
  }

  Partition partition(int threads) const {
    const Index3 granule =
        one_row ? Index3{1, 1, slider.outputs() * lanes} : Index3{1, slider.outputs(), kLineFloats};
    const Space space{.whole = {conv.batch, conv.outputs(), conv.groups * blocks},
                      .phases = phases,
                      .granule = {1, granule, 1},
                      .parts_outermost = conv.groups > 1 && conv.x.channel != 1};
    return {space, [this](const BoxShape& shape) { return estimate(shape); },
            backend.target().l2_bytes / 2, threads};
  }
};

}  // namespace faltung::detail
