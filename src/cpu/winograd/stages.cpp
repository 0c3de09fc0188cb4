#include "cpu/winograd/stages.hpp"

#include "cpu/blocks/cost.hpp"

namespace faltung::detail {
namespace {

// Of the fused time. Each further step also waits for its slowest thread, which no estimate shows.
constexpr double kMostTimeShare = 0.85;

// A thread's part of the transformed tiles and their products has to stay in its L2.
bool fits(const WinogradScheme& scheme, double tiles, int threads) {
  const double floats = scheme.tile_pitch() + scheme.sheets * scheme.widest_sheet();
  return tiles * scheme.points() * floats * sizeof(float) <=
         1.0 * threads * scheme.backend.target().l2_bytes;
}

}  // namespace

std::optional<WinogradStages> WinogradStages::instead_of(const Partition& fused,
                                                         const WinogradScheme& scheme,
                                                         int threads) {
  const Conv& conv = scheme.conv;
  const Target& target = scheme.backend.target();
  double all_tiles = conv.batch;
  for (const Split& split : scheme.splits) all_tiles *= 1.0 * split.phases * split.tiles;
  // Groups give tasks that repeat nothing.
  if (threads <= 2 || conv.groups > 1 || conv.side_by_side) return std::nullopt;
  if (!fits(scheme, all_tiles, threads)) return std::nullopt;

  // Each transformed value is written by one core and read by another.
  const double passing = scheme.points() * cost::from_l3(target);
  const auto input = [&](const BoxShape& box) {
    return scheme.input_cycles(box) + scheme.tiles(box) * passing * scheme.tile_pitch();
  };
  const auto sheet = [&](const BoxShape& box) {
    return scheme.output_cycles(box) + scheme.tiles(box) * passing * scheme.widest_sheet();
  };
  const Partition boxes(
      {.whole = {conv.batch, conv.outputs()},
       .phases = scheme.phases(),
       .granule = scheme.tile_shape()},
      [&](const BoxShape& box) { return TaskCost{input(box) + scheme.sheets * sheet(box)}; },
      target.l2_bytes, threads);
  const Index sheet_runs = std::min(scheme.sheets, ceil_div(threads, boxes.tasks()));
  if (!fits(scheme, 1.0 * boxes.tasks() * scheme.tiles(boxes.shape()), 2 * threads)) {
    return std::nullopt;
  }

  const double sheet_weights = scheme.weight_bytes() / sizeof(float) / scheme.sheets;
  const auto product = [&](const BoxShape& part) {
    const double rows = part.outputs[1];
    const double share = 1.0 * part.outputs[2] / scheme.points();
    const double floats = part.parts * sheet_weights + rows * scheme.points() * scheme.tile_pitch();
    return TaskCost{share * cost::overlapped(part.parts * scheme.product_cycles(rows),
                                             floats * cost::from_l3(target))};
  };
  Index tiles = 0;
  for (Index box = 0; box < boxes.tasks(); ++box) tiles += scheme.tiles_in(boxes.box(box));
  const Partition products({.whole = {1, {1, tiles, scheme.points()}, scheme.sheets}}, product,
                           target.l2_bytes, threads);

  const auto step = [&](Index tasks, double cycles) {
    return ceil_div(tasks, threads) * (cycles + cost::kTask) + cost::kRound;
  };
  const double time =
      step(boxes.tasks(), input(boxes.shape())) + products.time() +
      step(boxes.tasks() * sheet_runs, ceil_div(scheme.sheets, sheet_runs) * sheet(boxes.shape()));
  if (time > kMostTimeShare * fused.time()) return std::nullopt;
  return WinogradStages{boxes, products, sheet_runs};
}

}  // namespace faltung::detail
