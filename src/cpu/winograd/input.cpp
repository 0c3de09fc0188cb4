#include "cpu/winograd/input.hpp"

namespace faltung::detail {

InputTransform::InputTransform(const WinogradScheme& scheme, const BoxShape& shape, Arena& scratch,
                               Matrix Matrices::* which)
    : scheme_(scheme),
      inlet_(scheme.gathering(shape)),
      tile_pitch_(scheme.tile_pitch()),
      point_pitch_(odd_pitch(scheme.tiles(shape) * tile_pitch_)),
      window_(scratch.reserve(DType::f32, inlet_.pitches().elements)),
      result_(scratch.reserve(DType::f32, scheme.points() * point_pitch_)) {
  for (int a = 0; a < kAxes; ++a) {
    const Split& split = scheme.splits[a];
    const TransformSpec spec{split.matrices().*which};
    const bool last = a + 1 == kAxes;
    kernels_.push_back(last || split.transforms() ? scheme.backend.kernel(spec)
                                                  : scheme.backend.portable(spec));
    if (!last && split.transforms()) {
      halfway_[a] = scratch.reserve(DType::f32, split.points() * inlet_.pitches().cell[a]);
    }
  }
}

ConstPointer InputTransform::run(const void* x, const Box& box, Range channels,
                                 std::byte* scratch) const {
  const Conv& conv = scheme_.conv;
  Pass pass{scratch, {}, 0};
  Box whole_tiles = box;
  std::array<Range, kAxes> taps;
  for (int a = 0; a < kAxes; ++a) {
    const Split& split = scheme_.splits[a];
    pass.tiles[a] = ceil_div(box.axes[a].count, split.outputs);
    whole_tiles.axes[a].count = pass.tiles[a] * split.outputs;
    taps[a] = {0, split.padded_taps()};
  }
  const Index sample_pitch = pass.tiles[0] * pass.tiles[1] * pass.tiles[2] * tile_pitch_;

  for (Index c = 0; c < channels.size(); c += scheme_.block) {
    const Index count = std::min(scheme_.block, channels.size() - c);
    const Index first = channels.begin + c;
    pass.vectors = ceil_div(count, scheme_.backend.lanes());
    // Later blocks find the padding where the first has left it.
    ConstPointer window =
        inlet_.open(scheme_.backend.simd(), conv, x,
                    {whole_tiles, {first, first + count}, taps, c == 0}, window_.in(scratch));
    for (Index n = 0; n < box.samples.size(); ++n) {
      along(0, pass, window + n * inlet_.pitches().sample,
            result_.in(scratch) + n * sample_pitch + c);
    }
  }
  return result_.in(scratch);
}

void InputTransform::along(int a, const Pass& pass, ConstPointer from, Pointer to) const {
  const Split& split = scheme_.splits[a];
  const Index cell = inlet_.pitches().cell[a];
  const Index tile_step = split.outputs * inlet_.output_pitch(a);

  if (a + 1 == kAxes) {
    TransformCall call{.from = {{}, cell, tile_step},
                       .to = {{}, point_pitch_, tile_pitch_},
                       .vectors = pass.vectors,
                       .repeats = pass.tiles[a]};
    for (Index piece = 0; piece < split.pieces; ++piece) {
      call.from.data = from + inlet_.tap_offset(a, split.first_tap(piece));
      call.to.data = to + piece * scheme_.piece_pitch;
      kernels_[a](call);
    }
    return;
  }

  // In the result, from one tile, piece and point of this axis to the next.
  Index to_tile = tile_pitch_;
  Index to_piece = scheme_.piece_pitch;
  Index to_point = point_pitch_;
  for (int later = a + 1; later < kAxes; ++later) {
    to_tile *= pass.tiles[later];
    to_piece *= scheme_.splits[later].pieces;
    to_point *= scheme_.splits[later].points();
  }
  const Index used = inlet_.cells(a + 1).size() * inlet_.pitches().cell[a + 1];
  TransformCall call{.from = {{}, cell},
                     .to = {halfway_[a].in(pass.scratch), cell},
                     .vectors = ceil_div(used, scheme_.backend.lanes())};
  for (Index tile = 0; tile < pass.tiles[a]; ++tile) {
    for (Index piece = 0; piece < split.pieces; ++piece) {
      call.from.data = from + tile * tile_step + inlet_.tap_offset(a, split.first_tap(piece));
      if (split.transforms()) kernels_[a](call);
      const ConstPointer points = split.transforms() ? ConstPointer(call.to.data) : call.from.data;
      for (Index point = 0; point < split.points(); ++point) {
        along(a + 1, pass, points + point * cell,
              to + tile * to_tile + piece * to_piece + point * to_point);
      }
    }
  }
}

}  // namespace faltung::detail
