#pragma once

#include "core/target.hpp"

namespace faltung::detail {

// Does nothing but independent f32 multiply-adds at the target's full width, for a fraction of a
// millisecond, and returns how many floating-point operations that was. Time it to find the peak.
double spin_multiply_adds(const Target& target);

}  // namespace faltung::detail
