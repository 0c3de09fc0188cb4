// The blocking of direct convolution, and what it costs.
#pragma once

#include "cpu/blocks/cost.hpp"
#include "cpu/blocks/outlet.hpp"
#include "cpu/blocks/panels.hpp"
#include "cpu/blocks/regions.hpp"
#include "cpu/blocks/scratch.hpp"
#include "cpu/blocks/words.hpp"

namespace faltung::detail {

// A box's parts are the panels of all groups.
struct DirectScheme {
  Conv conv;
  Backend backend;
  bool gathers;
  bool skips_padding;
  Index run_taps = 1;  // see Words
  Words words{conv, backend.arithmetic(), run_taps};
  Index word = words.factors();
  Steps steps = words.steps(kMaxChain, kLeastStepChannels);
  Panels panels{backend, conv.group_out};
  Outlet outlet{backend, conv, Along::channels};
  double valid = skips_padding ? valid_share(conv) : 1;
  Index3 borders = {most_regions(conv.axes[0], kMaxChain), most_regions(conv.axes[1], kMaxChain),
                    most_regions(conv.axes[2], kMaxChain)};
  Index border_columns = conv.axes[2].output() - interior(conv.axes[2]).size();

  // In words of the packed weights.
  Index term_size(Index width) const { return width * weight_words(backend.arithmetic()); }
  Index group_size() const { return words.terms() * term_size(panels.total_width()); }
  double weight_bytes() const {
    return 1.0 * conv.groups * group_size() * (has_scaled_weights(conv) ? 1 : backend.sum_bytes());
  }

  bool keeps_sums() const { return steps.count() > 1 || !outlet.in_place(); }
  // With one step, each panel is drained before the next begins.
  Index live_panels(const BoxShape& shape) const {
    return steps.count() > 1 ? std::min(shape.parts, panels.count()) : 1;
  }

  Inlet gathering(const BoxShape& shape) const {
    const Inlet pixels = Inlet::of_steps(conv, steps, {.shape = shape, .word = word});
    if (run_taps == 1) return pixels;
    const std::array cells{pixels.cells(0), pixels.cells(1),
                           Cells::span(conv.axes[2], {0, shape.outputs[2]}, run_taps)};
    return Inlet::gathered(cells,
                           Pitches::of_pixels(shape.samples, sizes_of(cells), conv.group_in));
  }

  double regions(const BoxShape& shape) const {
    double count = 1;
    for (int a = 0; a < kAxes && skips_padding; ++a)
      count *= std::min(borders[a], shape.outputs[a]);
    return count;
  }

  // Read in place, windows of some channels of wide pixels use only some sets of the caches; very
  // few, if the pixels lie whole pages apart.
  double crowding() const {
    if (gathers || conv.taps() == 1 || steps.count() == 1) return 1;
    return conv.x.space[2] * size_of(conv.x.type) % cost::kPageBytes == 0 ? 1.25 : 1.03;
  }

  TaskCost estimate(const BoxShape& shape) const {
    const Inlet inlet = gathering(shape);
    const double positions = shape.positions();
    const double terms = valid * words.terms();
    const double groups = ceil_div(shape.parts, panels.count());
    const double width = static_cast<double>(panels.total_width()) / panels.count();

    // A column at the border is a region of its own, with short tiles if the box has few rows.
    const double border = skips_padding ? 1.0 * border_columns / conv.axes[2].output() : 0;
    const double term = (1 - border) * panels.term_cycles(positions) +
                        border * shape.outputs[2] * panels.term_cycles(shape.rows());
    const double expansion =
        has_scaled_weights(conv) ? 2 * cost::kStore * width / backend.lanes() : 0;
    const bool taps_adjoin =
        conv.axes[2].dilation == 1 && (gathers || conv.x.space[2] == conv.group_in);
    const double segments =
        valid * steps.count() * steps.tap_count() / (taps_adjoin ? steps.taps()[2] : 1);
    const double panel = terms * (term * crowding() + expansion) +
                         steps.count() * panels.store_cycles(positions) +
                         segments * panels.segment_cycles(positions);
    const double weights = terms * width * cost::kFromL3;
    const double input = inlet.cycles(conv, Along::channels, shape.samples,
                                      std::min(steps.channels() * word, conv.group_in), backend);
    const double drain = outlet.cycles(shape, std::min<Index>(width, conv.group_out));
    const double cycles = shape.parts * (cost::overlapped(panel, weights) + drain) +
                          groups * steps.count() * input * (gathers ? 1 : cost::kUnhidden) +
                          4 * positions;

    const double sums = keeps_sums() ? positions * live_panels(shape) * panels.widest() : 0;
    const double lists =
        positions * sizeof(TileRow) +
        regions(shape) * (sizeof(Region) + steps.tap_count() * sizeof(TileSegment));
    return {cycles, (1.0 * inlet.pitches().elements / word + sums) * backend.sum_bytes() + lists};
  }

  Partition partition(int threads) const {
    // Each thread should have to read as little as possible of whichever operand is larger.
    const double inputs =
        static_cast<double>(conv.batch) * conv.positions() * ceil_div(conv.group_in, word);
    const Space space{.whole = {conv.batch, conv.outputs(), conv.groups * panels.count()},
                      .parts_outermost = group_size() > inputs};
    return {space, [this](const BoxShape& shape) { return estimate(shape); },
            backend.target().l2_bytes / 2, threads};
  }
};

}  // namespace faltung::detail
