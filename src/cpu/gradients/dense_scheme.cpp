#include "cpu/gradients/dense_scheme.hpp"

#include "cpu/blocks/cost.hpp"

namespace faltung::detail {
namespace {

constexpr double kSegmentCycles = 3;  // for each tile
constexpr double kListCycles = 2;     // for each row

// Each panel reads all of x again, so x has to stay in L2. Since y and the sums merely pass
// through, only a share of them counts.
constexpr double kShareOfY = 0.5;
constexpr double kShareOfSums = 0.25;

}  // namespace

Inlet DenseScheme::x_inlet(const BoxShape& block) const {
  return gathers ? gathering(block) : Inlet::in_place(conv, {1, 1, 1});
}

Inlet DenseScheme::gathering(const BoxShape& block) const {
  const BoxShape& box = tour.shape();
  std::array<Cells, kAxes> cells;
  for (int a = 0; a < kAxes; ++a) {
    cells[a] = Cells::compact(conv.axes[a], {0, box.outputs[a]}, block.outputs[a]);
  }
  const Index channels = block.samples;
  if (along == Along::channels) {
    const Index pitch = channels > kLineFloats ? odd_pitch(channels) : channels;
    return Inlet::gathered(cells, Pitches::of_pixels(box.samples, sizes_of(cells), pitch));
  }
  // Planes with no gaps between their rows, so that segments can join.
  Pitches planes = Pitches::of_pixels(box.samples, sizes_of(cells), 1);
  planes.channel = odd_pitch(planes.elements);
  planes.elements = channels * planes.channel;
  return Inlet::gathered(cells, planes);
}

Index DenseScheme::y_pitch(const BoxShape& block) const {
  const Index width = (block.parts - 1) * panels.width(0) + panels.widest();
  return odd_pitch(std::min(width, panels.total_width()));
}

// Of adding one box to one panel.
double DenseScheme::panel_cycles(const BoxShape& block, const Inlet& inlet) const {
  const BoxShape& box = tour.shape();
  const Index calls = tap_calls(block);
  const Index rows = block.positions() / calls;
  const bool rows_join = inlet.output_pitch(1) == box.outputs[2] * inlet.output_pitch(2);
  const double segments = (rows_join ? 1 : box.rows()) * ceil_div(rows, panels.spec(0).rows);
  return calls * (valid * box.positions() * panels.term_cycles(rows) + panels.store_cycles(rows) +
                  segments * kSegmentCycles);
}

TaskCost DenseScheme::estimate(const BoxShape& block) const {
  const BoxShape& box = tour.shape();
  const Inlet inlet = gathering(block);
  const double groups = ceil_div(block.parts, panels.count());
  const double columns = 1.0 * block.parts * conv.group_out / panels.count();

  // Input that is read in place arrives partly behind the arithmetic.
  const double x =
      inlet.cycles(conv, along, box.samples, block.samples, backend) * (gathers ? 1 : 0.5);
  const double y = copy_cycles(conv.y, Along::channels,
                               {1.0 * box.rows(), 1.0 * box.outputs[2], columns / groups}, backend);
  const double per_box =
      block.parts * panel_cycles(block, inlet) + groups * (x + y) + block.positions() * kListCycles;
  const double writing =
      block.parts * cost::kCopy + columns * block.positions() * cost::from_memory(backend.target());

  const double floats = inlet.pitches().elements + kShareOfY * box.positions() * y_pitch(block) +
                        kShareOfSums * live_panels(block) * panel_floats(block);
  const double lists =
      1.0 * block.positions() * sizeof(TileRow) +
      1.0 * tap_calls(block) * (sizeof(TileCall) + box.rows() * sizeof(TileSegment));
  return {tour.full_boxes() * per_box + writing, floats * backend.sum_bytes() + lists};
}

Partition DenseScheme::partition(int threads) const {
  const auto& [d, h, w] = conv.axes;
  const Space space{
      .whole = {conv.group_in, {d.kernel, h.kernel, w.kernel}, conv.groups * panels.count()},
      .granule = {.samples = kLineFloats},
      .parts_outermost = true};
  return {space, [this](const BoxShape& block) { return estimate(block); },
          backend.target().l2_bytes * 3 / 4, threads};
}

Index DenseScheme::slices(const Partition& blocks) const {
  const Index most_blocks =
      ceil_div(conv.group_in, kLineFloats) * conv.taps() * conv.groups * panels.count();
  return count_slices(tour, {blocks.tasks(), most_blocks, weights(), blocks.cycles()});
}

}  // namespace faltung::detail
