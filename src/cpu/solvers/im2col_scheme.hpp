// The blocking of im2col and its matrix product, and what it costs.
#pragma once

#include "cpu/blocks/cost.hpp"
#include "cpu/blocks/inlet.hpp"
#include "cpu/blocks/outlet.hpp"
#include "cpu/blocks/panels.hpp"
#include "cpu/blocks/scratch.hpp"
#include "cpu/blocks/words.hpp"

namespace faltung::detail {

// Kernels store straight into the output only if its positions form one line. Boxes are then
// measured in panels of that line.
struct Im2colScheme {
  // A panel of columns stays in L1 while the weights stream past it.
  static constexpr Index kStepTerms = 256;
  // Where x is read in place, each term is a stream of its own, and a mesh feeds fewer of them.
  static constexpr Index kMeshStreams = 96;
  // Output channels in each of a box's parts: whole tiles, of any height that the kernel has.
  static constexpr Index kPartRows = 24;

  Conv conv;
  Backend backend;
  bool gathers = true;  // if not, x is the column matrix
  Words words{conv, backend.arithmetic()};
  Index word = words.factors();
  Steps steps =
      words.steps(!gathers && backend.target().mesh ? kMeshStreams : kStepTerms, kLineFloats);
  Outlet outlet{
      backend, conv, Along::width,
      conv.positions() == conv.axes[2].output() ? Outlet::Kernels::store : Outlet::Kernels::finish};
  Panels line{backend, conv.axes[2].output()};
  Index parts = ceil_div(conv.group_out, kPartRows);  // in a group

  Index group_floats() const { return conv.group_out * words.terms(); }
  bool keeps_sums() const { return steps.count() > 1 || !outlet.in_place(); }
  Index rows(const BoxShape& shape) const {
    return std::min(shape.parts * kPartRows, conv.group_out);
  }

  // One channel of one sample, with its positions packed into a row of the column matrix.
  Index3 plane(const BoxShape& shape) const {
    if (!outlet.in_place()) return shape.outputs;
    const Index spare = line.widest() - line.width(0);
    return {1, 1, std::min(shape.outputs[2] * line.width(0) + spare, line.total_width())};
  }
  Panels panels(const BoxShape& shape) const {
    const auto [d, h, w] = plane(shape);
    return outlet.in_place() ? line : Panels(backend, round_up(d * h * w, backend.lanes()));
  }
  Pitches pitches(const BoxShape& shape, Index channels) const {
    const auto [d, h, w] = plane(shape);
    const Index pitch = odd_pitch(d * h * w);
    return {0, pitch, {h * w, w, 1}, channels * pitch};
  }
  Inlet gathering(const BoxShape& shape) const {
    std::array<Cells, kAxes> cells;
    for (int a = 0; a < kAxes; ++a) cells[a] = Cells::span(conv.axes[a], {0, plane(shape)[a]}, 1);
    const Pitches matrix = pitches(shape, steps.channels() * steps.tap_count());
    if (word == 1) return Inlet::gathered(cells, matrix);
    const auto [d, h, w] = matrix.cell;
    return Inlet::gathered(
        cells,
        {0, 1, {d * word, h * word, word}, matrix.elements * word, word, matrix.channel * word});
  }

  TaskCost estimate(const BoxShape& shape) const {
    const Inlet inlet = gathering(shape);
    const Panels box = panels(shape);
    const double count = outlet.in_place() ? shape.outputs[2] : box.count();
    const double terms = words.terms();
    const double height = rows(shape);
    const double product =
        count * (terms * box.term_cycles(height) + steps.count() * box.store_cycles(height));
    const double gather = terms / steps.channels() *
                          inlet.cycles(conv, Along::width, 1,
                                       std::min(steps.channels() * word, conv.group_in), backend);
    // The columns are written to L2, and read from there.
    const double expansion = gathers
                                 ? gather + 2 * terms * pitches(shape, 1).channel * cost::kFromL2
                                 : gather * cost::kUnhidden;
    const double drain = outlet.cycles({1, plane(shape)}, rows(shape));
    const double stores =
        outlet.in_place()
            ? height * (1.0 * pitches(shape, 1).channel * size_of(conv.y.type) / sizeof(float) +
                        cost::kRunFloats)
            : 0;
    const double sample =
        cost::overlapped(product, (terms * height + stores) * cost::from_l3(backend.target())) +
        expansion + drain;
    const double floats = 1.0 * inlet.pitches().elements / word +
                          pitches(shape, keeps_sums() ? rows(shape) : 0).elements;
    return {shape.samples * ceil_div(shape.parts, parts) * sample, floats * backend.sum_bytes()};
  }

  Partition partition(int threads) const {
    const Index3 outputs = outlet.in_place() ? Index3{1, 1, line.count()} : conv.outputs();
    const double inputs =
        static_cast<double>(conv.batch) * conv.positions() * ceil_div(conv.group_in, word);
    const Space space{.whole = {conv.batch, outputs, conv.groups * parts},
                      .parts_outermost = group_floats() > inputs};
    return {space, [this](const BoxShape& shape) { return estimate(shape); },
            backend.target().l2_bytes / 2, threads};
  }
};

}  // namespace faltung::detail
