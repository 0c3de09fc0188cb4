#include "cpu/winograd/tile_guard.hpp"

#include "cpu/winograd/guard_axis.hpp"

namespace faltung::detail {
namespace {

GuardGeometry geometry_of(const WinogradScheme& scheme, const Inlet& inlet, Index samples) {
  const Index terms = scheme.pieces() * scheme.conv.group_in;
  GuardGeometry geometry{.maps = samples,
                         .terms = terms,
                         .chain = even_size(terms, WinogradScheme::kChain),
                         .transform_roundings = scheme.transform_roundings()};
  for (int a = 0; a < kAxes; ++a) {
    geometry.axes[a] = guard_axis(scheme.splits[a], scheme.conv.axes[a].kernel, inlet.cells(a));
  }
  return geometry;
}

// Beyond this share of a tile, direct sums of the rest cost less than its products.
double most_marked_share(const WinogradScheme& scheme) {
  const Conv& conv = scheme.conv;
  const double direct =
      valid_share(conv) * conv.taps() * conv.group_in * scheme.tile_shape().positions();
  return std::max(0.0, 1 - 1.25 * scheme.terms() / direct);
}

Pitches mark_pitches(const Box& box) {
  const auto& [d, h, w] = box.axes;
  return Pitches::of_pixels(box.samples.size(), {d.count, h.count, w.count}, 1);
}

}  // namespace

TileGuard::TileGuard(const WinogradScheme& scheme, const BoxShape& shape, Arena& scratch,
                     Arena& packed)
    : scheme_(scheme),
      inlet_(scheme.gathering(shape)),
      guard_(scheme.conv, scheme.backend, geometry_of(scheme, inlet_, shape.samples), scratch,
             packed),
      most_marked_share_(most_marked_share(scheme)),
      marks_(scratch.reserve<std::uint8_t>(shape.positions())),
      abandoned_(scratch.reserve<std::uint8_t>(scheme.tiles(shape))) {}

void TileGuard::measure(const Box& box, ConstPointer window, Range channels,
                        const WeightBounds::Group& weights, std::byte* scratch) const {
  if (channels.begin == 0) guard_.clear_maps(scratch);
  const Measures maps = guard_.maps(scratch);
  const Pitches& pitches = inlet_.pitches();
  PixelMeasure row{.count = inlet_.cells(2).size(),
                   .pitch = pitches.cell[2],
                   .channels = channels.size(),
                   .magnitude_weights = weights.magnitude_weights + channels.begin,
                   .energy_weights = weights.energy_weights + channels.begin};
  const Index3 rows{box.samples.size(), inlet_.cells(0).size(), inlet_.cells(1).size()};
  Index cell = 0;
  for_each_index(rows, [&](const Index3& at) {
    row.pixels = (window + pitches.offset(at[0], at[1], at[2], 0)).as<float>();
    row.to = {maps.magnitudes + cell, maps.energies + cell, weights.summary.whole};
    scheme_.backend.simd().measure_pixels(row);
    cell += guard_.row_pitch();
  });
}

TileGuard::Verdict TileGuard::judge(const Box& box, const WeightBounds::Group& weights,
                                    std::byte* scratch) const {
  const Pitches pitches = mark_pitches(box);
  const Index3 outputs{box.axes[0].count, box.axes[1].count, box.axes[2].count};
  std::uint8_t* const marks = marks_.in(scratch);
  Verdict verdict{.marks = {marks}, .kept_tiles = scheme_.tiles({box.samples.size(), outputs})};
  for (Index n = 0; n < box.samples.size(); ++n) {
    const auto mark = [&](const Guard::Row& suspects) {
      if (verdict.marks.count == 0) std::fill_n(marks, pitches.elements, 0);
      verdict.marks.count +=
          suspects.mark_failures({marks + pitches.offset(n, suspects.slice, suspects.row, 0),
                                  static_cast<std::size_t>(outputs[2])});
      return true;
    };
    guard_.find_suspects({.map = n, .units = outputs, .weights = weights, .visit = mark}, scratch);
  }
  if (verdict.marks.count == box.positions()) {
    verdict.kept_tiles = 0;
  } else if (verdict.marks.count > 0) {
    abandon_tiles(box, verdict, scratch);
  }
  return verdict;
}

void TileGuard::abandon_tiles(const Box& box, Verdict& verdict, std::byte* scratch) const {
  const Pitches pitches = mark_pitches(box);
  std::uint8_t* abandoned = abandoned_.in(scratch);
  scheme_.for_each_tile(box, [&](Index n, const Index3& at, const Index3& outputs) {
    const auto for_each_mark = [&](auto visit) {
      std::uint8_t* const first = marks_.in(scratch) + pitches.offset(n, at[0], at[1], at[2]);
      for_each_index(outputs,
                     [&](const Index3& i) { visit(first[pitches.offset(0, i[0], i[1], i[2])]); });
    };
    const Index positions = outputs[0] * outputs[1] * outputs[2];
    Index marked = 0;
    for_each_mark([&](std::uint8_t mark) { marked += mark; });
    *abandoned = marked > most_marked_share_ * positions ? 1 : 0;
    if (*abandoned++ == 0) return;
    if (marked < positions) for_each_mark([](std::uint8_t& mark) { mark = 1; });
    verdict.marks.count += positions - marked;
    verdict.abandoned = abandoned_.in(scratch);
    --verdict.kept_tiles;
  });
}

}  // namespace faltung::detail
