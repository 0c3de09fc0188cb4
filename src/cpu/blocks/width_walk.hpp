// The slide kernel with vectors along the channels: its way along the width of each row of a box.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cpu/blocks/scratch.hpp"
#include "cpu/blocks/slider.hpp"

namespace faltung::detail {

// Whether the kernel can load whole vectors of x where they lie.
bool can_walk_in_place(const Conv& conv, const Backend& backend);

// The Slider's `most_outputs`.
Index most_walked_outputs(const Conv& conv, const Steps& steps, bool gathers);
bool width_phases_pay(const Conv& conv);

Index3 walked_phases(const Conv& conv, const Slider& slider);
std::array<Cells, kAxes> walked_cells(const Conv& conv, const Steps& steps, const Slider& slider,
                                      const BoxShape& shape);

// Weights are ordered [slice tap][row tap][channel][column tap], with channels as `steps` counts
// them. The walk refers to its arguments, which must outlive it.
class WidthWalk {
 public:
  // `x` and `shuffle` lead from one channel to the next, and `w` from one column tap to the next.
  WidthWalk(const Conv& conv, const Steps& steps, const Slider& slider, const Inlet& inlet,
            const SlideLine& pitches, Arena& scratch);

  Index weights_of(const Step& step) const {
    return line_offset({step.taps[0].begin, step.taps[1].begin, step.channels.begin});
  }

  // For a kernel whose `repeats` together read `channels` of each pixel.
  SlideSpec spec(Index repeats, Index channels) const;

  // Gives `call` the input, lines, chunks and outputs of each tile in turn, and calls visit(sample,
  // slice, row, column) with its first output, counted within the box. At first its `x` is the
  // inlet's origin.
  template <class Visit>
  void for_each_tile(const Box& box, const Step& step, std::byte* scratch, SlideCall& call,
                     Visit visit) const {
    const Stretch& columns = box.axes[2];
    const ConstPlaced x{call.x, inlet_.output_pitches()};
    // Only the last row of taps meets input that no earlier row has read.
    const Index x_ahead = inlet_.tap_offset(0, step.taps[0].size() - 1) +
                          inlet_.tap_offset(1, step.taps[1].size() - 1) +
                          2 * slider_.outputs() * x.pitches.cell[2];
    call.y_ahead = slider_.outputs() * call.y.output;
    call.chunks = chunks_.in(scratch);
    std::optional<std::pair<Range, Range>> listed;
    for_each_row(box, [&](Index n, Index d, Index h) {
      const std::pair taps{needed_taps(0, box.axes[0].at(d), step),
                           needed_taps(1, box.axes[1].at(h), step)};
      if (listed != taps) {
        const auto lines = pick_lines(taps.first, taps.second, step, lines_.in(scratch));
        call.lines = lines.data();
        call.line_count = std::ssize(lines);
      }
      listed = taps;
      for (Index w = 0; w < columns.count; w += slider_.outputs()) {
        call.outputs = std::min(slider_.outputs(), columns.count - w);
        const Slider::Tile tile{
            {columns.at(w), call.outputs, columns.step}, step.taps[2], tap_floats_, skips_padding_};
        call.chunk_count = slider_.write_chunks(inlet_, 2, tile, chunks_.in(scratch));
        call.x = x.at(n, d, h, w);
        call.prefetch = (call.x + x_ahead).data;
        visit(n, d, h, w);
      }
    });
  }

 private:
  // Of a slice tap, a row tap and a channel.
  Index line_offset(const Index3& at) const {
    const Index line = (at[0] * conv_.axes[1].kernel + at[1]) * steps_.all_channels() + at[2];
    return line * conv_.axes[2].kernel * tap_floats_;
  }

  // The taps on axis `a` that this output needs, counted within the step.
  Range needed_taps(int a, Index output, const Step& step) const {
    const Range all = step.taps[a];
    const Range taps = skips_padding_ ? intersect(valid_taps(conv_.axes[a], output), all) : all;
    return shifted(taps, -all.begin);
  }

  // They are copied to `buffer` only if they are not adjacent.
  std::span<const SlideLine> pick_lines(Range slices, Range rows, const Step& step,
                                        SlideLine* buffer) const;

  const Conv& conv_;
  const Steps& steps_;
  const Slider& slider_;
  const Inlet& inlet_;
  Index tap_floats_;
  bool skips_padding_;
  std::vector<SlideLine> all_lines_;  // of the largest step
  Slot<SlideLine> lines_;
  Slot<SlideChunk> chunks_;
};

}  // namespace faltung::detail
