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
  limits_ = shared_.reserve<float>(boxes * (box_tiles_ + box_positions_));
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
  const auto keep = [&]<class T>(const T*& values, Index count, Slot<T> slot) {
    if (values == nullptr) return;
    T* const place = slot.in(shared) + box * count;
    std::copy_n(values, count, place);
    values = place;
  };
  keep(verdict.marks.positions, box_positions_, marks_);
  keep(verdict.abandoned, box_tiles_, abandoned_);
  keep(verdict.limits, box_tiles_ + box_positions_, limits_);
  verdicts_.in(shared)[box] = verdict;
}

}  // namespace faltung::detail
