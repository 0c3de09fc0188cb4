// The portable kernels: one source, compiled once for each vector width.
#pragma once

#include "cpu/kernels/move.hpp"
#include "cpu/kernels/slide.hpp"
#include "cpu/kernels/tile.hpp"
#include "cpu/kernels/transform.hpp"
#include "faltung/options.hpp"
#include "faltung/problem.hpp"

namespace faltung::detail {

// The portable twins are compiled for shapes up to these, which fit 16 registers.
inline constexpr int kPortableTileRows = 6;
inline constexpr int kPortableTileVectors = 2;
inline constexpr int kPortableSlideOutputs = 8;

struct Simd {
  int lanes;

  void (*copy)(const Move& move);
  void (*add)(const Move& move);
  void (*activate)(float* values, Index count, const Activation& activation);
  double (*spin_multiply_adds)();

  // Twins of the generated kernels.
  void (*tile)(TileCall& call, const TileSpec& spec);
  void (*slide)(SlideCall& call, const SlideSpec& spec);
  void (*transform)(TransformCall& call, const TransformSpec& spec);
};

// The kernels of that width; for `portable`, the best for a processor without AVX2.
const Simd& simd_for(Isa isa);

}  // namespace faltung::detail
