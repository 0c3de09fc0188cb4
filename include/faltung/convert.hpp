#pragma once

#include "faltung/options.hpp"
#include "faltung/view.hpp"

namespace faltung {

// Copies between views of one shape, any strides and any of f32, f64, f16 and bf16. Rounds once, to
// nearest even, and keeps subnormals, infinities and NaN. The bits are the same on every ISA.
void convert(const ConstView& from, const View& to, const Options& options = {},
             Stream stream = nullptr);

}  // namespace faltung
