#include "cpu/winograd/exchange.hpp"

#include <algorithm>

namespace faltung::detail {

Exchange::Exchange(const WinogradScheme& scheme, const WinogradStages& stages)
    : scheme_(scheme),
      stages_(stages),
      box_tiles_(scheme.tiles(stages.boxes.shape())),
      box_positions_(stages.boxes.shape().positions()) {
  const Index boxes = stages.boxes.tasks();
  input_pitch_ = odd_pitch(boxes * box_tiles_ * scheme.tile_pitch());
  product_pitch_ = odd_pitch(boxes * box_tiles_ * scheme.widest_sheet());
  input_ = shared_.reserve(DType::f32, scheme.points() * input_pitch_);
  products_ = shared_.reserve(DType::f32, scheme.sheets * scheme.points() * product_pitch_);
  verdicts_ = shared_.reserve<TileGuard::Verdict>(boxes);
  marks_ = shared_.reserve<std::uint8_t>(boxes * box_positions_);
  abandoned_ = shared_.reserve<std::uint8_t>(boxes * box_tiles_);
  for (Index box = 0; box < boxes; ++box) {
    const Index first = box * box_tiles_;
    for (Index tile = first; tile < first + scheme.tiles_in(stages.boxes.box(box)); ++tile) {
      rows_.push_back({.a = tile * scheme.tile_pitch(), .sums = tile * scheme.widest_sheet()});
    }
  }
}

PointArray Exchange::input(Index box, std::byte* shared) const {
  return {input_.in(shared) + box * box_tiles_ * scheme_.tile_pitch(), input_pitch_};
}

PointArray Exchange::products(Index box, Index sheet, std::byte* shared) const {
  return {products_.in(shared) + sheet * scheme_.points() * product_pitch_ +
              box * box_tiles_ * scheme_.widest_sheet(),
          product_pitch_};
}

void Exchange::keep_verdict(Index box, TileGuard::Verdict verdict, std::byte* shared) const {
  const auto keep = [](const std::uint8_t*& flags, Index count, std::uint8_t* place) {
    std::copy_n(flags, count, place);
    flags = place;
  };
  if (verdict.marks.count > 0) {
    keep(verdict.marks.positions, box_positions_, marks_.in(shared) + box * box_positions_);
  }
  if (verdict.abandoned != nullptr) {
    keep(verdict.abandoned, box_tiles_, abandoned_.in(shared) + box * box_tiles_);
  }
  verdicts_.in(shared)[box] = verdict;
}

}  // namespace faltung::detail
