// The portable kernels: one source, compiled once for each vector width.
#pragma once

#include "cpu/kernels/dot.hpp"
#include "cpu/kernels/move.hpp"
#include "cpu/kernels/slide.hpp"
#include "cpu/kernels/sweep.hpp"
#include "cpu/kernels/tile.hpp"
#include "cpu/kernels/transform.hpp"
#include "faltung/options.hpp"
#include "faltung/problem.hpp"

namespace faltung::detail {

// The portable twins are compiled for shapes up to these, which fit 16 registers.
inline constexpr int kPortableTileRows = 6;
inline constexpr int kPortableTileVectors = 2;
inline constexpr int kPortableSlideOutputs = 8;
inline constexpr int kPortableDotSums = 8;

// Rounds f32 to f16 or bf16, to nearest even. Both arrays are padded to whole vectors.
using Narrower = void (*)(const float* from, std::uint16_t* to, Index count);

struct Simd {
  int lanes;

  void (*copy)(const Move& move);
  void (*add)(const Move& move);
  void (*activate)(float* values, Index count, const Activation& activation);
  void (*add_up)(const DotCall& call, Index y_step);  // the dot kernel for one x of ones
  double (*spin_multiply_adds)();

  // For elements of other sizes and types. Strips of f64 are added to f64, all others to f32.
  void (*copy8)(const BasicMove<std::uint8_t>& move);
  void (*copy16)(const BasicMove<std::uint16_t>& move);
  void (*copy64)(const BasicMove<std::uint64_t>& move);
  Sweeper copy_strips;
  Sweeper (*add_strips)(DType source);
  Narrower (*narrow)(DType target);

  // Twins of the generated kernels.
  void (*dot)(DotCall& call, const DotSpec& spec);
  void (*tile)(TileCall& call, const TileSpec& spec);
  void (*slide)(SlideCall& call, const SlideSpec& spec);
  void (*transform)(TransformCall& call, const TransformSpec& spec);
};

// The kernels of that width; for `portable`, the best for a processor without AVX2.
const Simd& simd_for(Isa isa);

}  // namespace faltung::detail
