#include "cpu/blocks/width_walk.hpp"

#include "cpu/blocks/cost.hpp"

namespace faltung::detail {
namespace {

bool lie_far_apart(const Addressing& pixels) {
  return std::abs(pixels.space[2]) * size_of(pixels.type) >= cost::kPageBytes / 2;
}

}  // namespace

bool can_walk_in_place(const Conv& conv, const Backend& backend) {
  // Generated code reaches a tile's inputs by 32-bit displacements.
  constexpr Index kMostInputStep = Index{1} << 22;
  const Axis& width = conv.axes[2];
  return conv.compute.value_or(conv.x.type) == conv.x.type && backend.converts(conv.x.type) &&
         padding_is_zero(conv) && is_contiguous(conv.x, Along::channels) &&
         std::abs(1.0 * conv.x.space[2] * width.stride * width.dilation) < kMostInputStep;
}

Index most_walked_outputs(const Conv& conv, const Steps& steps, bool gathers) {
  // Pixels that lie far apart are a stream each, and prefetchers follow only so many. A wide kernel
  // has work enough to wait behind.
  constexpr Index kMostStreams = 8;
  constexpr Index kWideKernel = 5;
  const bool streams = !gathers && lie_far_apart(conv.x);
  return streams && steps.taps()[2] < kWideKernel ? kMostStreams : Slider::kAmpleOutputs;
}

bool width_phases_pay(const Conv& conv) {
  // A phase takes every few pixels, and those between are prefetched in vain if they lie close. A
  // short sum waits on memory, so the loads that its windows share do not make up for that.
  constexpr Index kShortSum = 9;
  return conv.taps() * conv.group_in > kShortSum || !is_contiguous(conv.x, Along::channels) ||
         lie_far_apart(conv.x);
}

Index3 walked_phases(const Conv& conv, const Slider& slider) {
  return {dilation_phases(conv.axes[0]), dilation_phases(conv.axes[1]), slider.phases()};
}

std::array<Cells, kAxes> walked_cells(const Conv& conv, const Steps& steps, const Slider& slider,
                                      const BoxShape& shape) {
  const auto across = [&](int a) {
    const Axis& axis = conv.axes[a];
    return Cells::compact(axis, {0, shape.outputs[a], dilation_phases(axis)}, steps.taps()[a]);
  };
  return {across(0), across(1), slider.cells(shape.outputs[2])};
}

WidthWalk::WidthWalk(const Conv& conv, const Steps& steps, const Slider& slider, const Inlet& inlet,
                     const SlideLine& pitches, Arena& scratch)
    : conv_(conv),
      steps_(steps),
      slider_(slider),
      inlet_(inlet),
      tap_floats_(pitches.w),
      skips_padding_(padding_is_zero(conv)) {
  all_lines_.reserve(steps.taps()[0] * steps.taps()[1] * steps.channels());
  for_each_index(Index3{steps.taps()[0], steps.taps()[1], steps.channels()}, [&](const Index3& at) {
    const auto [d, h, c] = at;
    const Index x = inlet.tap_offset(0, d) + inlet.tap_offset(1, h) + c * pitches.x;
    all_lines_.push_back({x, line_offset(at), c * pitches.shuffle});
  });
  lines_ = scratch.reserve<SlideLine>(std::ssize(all_lines_));
  chunks_ = scratch.reserve<SlideChunk>(slider.most_chunks());
}

SlideSpec WidthWalk::spec(Index repeats, Index channels) const {
  SlideSpec spec = slider_.spec(inlet_, 2);
  if (!inlet_.gathers() && channels == conv_.x.space[2]) {
    spec.prefetch_lines = slider_.prefetch_lines(inlet_.output_pitch(2) * size_of(conv_.x.type),
                                                 repeats * std::ssize(all_lines_));
  }
  return spec;
}

std::span<const SlideLine> WidthWalk::pick_lines(Range slices, Range rows, const Step& step,
                                                 SlideLine* buffer) const {
  const Index channels = step.channels.size();
  const auto lines_of = [&](Index d, Index h) {
    return all_lines_.data() + (d * steps_.taps()[1] + h) * steps_.channels();
  };
  const auto count = static_cast<std::size_t>(slices.size() * rows.size() * channels);
  if (count == 0) return {};
  if (channels == steps_.channels() && (slices.size() == 1 || rows.size() == steps_.taps()[1])) {
    return {lines_of(slices.begin, rows.begin), count};
  }
  SlideLine* next = buffer;
  for (Index d = slices.begin; d < slices.end; ++d) {
    for (Index h = rows.begin; h < rows.end; ++h)
      next = std::copy_n(lines_of(d, h), channels, next);
  }
  return {buffer, count};
}

}  // namespace faltung::detail
