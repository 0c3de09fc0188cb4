// The transform kernel: a small constant matrix times a line of vectors. Applied along one axis after
// the other, it gives all of Winograd's transforms. All offsets count floats.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/kernels/finish.hpp"
#include "faltung/view.hpp"

namespace faltung::detail {

inline constexpr int kMaxPoints = 8;

struct Matrix {
  int rows = 0;
  int columns = 0;
  std::array<std::array<float, kMaxPoints>, kMaxPoints> at = {};

  auto operator<=>(const Matrix&) const = default;
};

template <class Float>
struct TransformGrid {
  Float* data = nullptr;
  Index value = 0;   // within a line
  Index repeat = 0;  // between runs of lines
};

// Transforms `repeats` runs of `vectors` lines. The lines of a run lie side by side.
struct TransformCall {
  TransformGrid<const float> from = {};
  TransformGrid<float> to = {};
  Index vectors = 0;  // at least 1
  Index repeats = 1;  // at least 1

  // The rest is for kernels that finish.
  Index outputs = 0;  // the first this many of each line are stored
  const float* bias = nullptr;
  TransformGrid<const float> residual = {};
  CurveValues curve = {};
  // Some bit is set here, and none cleared, when an output is not finite before its bias.
  std::array<std::uint64_t, 8> faults = {};
};

struct TransformSpec {
  using Call = TransformCall;

  Matrix matrix;
  bool finishes = false;
  int store_lanes = 0;  // of each vector, when it finishes
  Finish finish = {};

  auto operator<=>(const TransformSpec&) const = default;
};

}  // namespace faltung::detail
