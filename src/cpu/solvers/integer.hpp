// What integer problems need around a forward solver.
#pragma once

#include "core/solver.hpp"

namespace faltung::detail {

// Integer kernels multiply x as it is stored, so zero padding becomes the constant that stands for
// it.
Conv with_stored_padding(Conv conv);

// Gives a requantising routine its Operands::scales.
std::unique_ptr<Routine> with_scales(const Conv& conv, std::unique_ptr<Routine> routine);

// Runs `narrow` on weights that are values of s8 once their zero points are off, and `wide` on all
// others. A plan cannot know which it will be given.
std::unique_ptr<Routine> by_weight_range(const Conv& conv, std::unique_ptr<Routine> narrow,
                                         std::unique_ptr<Routine> wide);

}  // namespace faltung::detail
