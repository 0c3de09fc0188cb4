#pragma once

#include "core/solver.hpp"

namespace faltung::detail::reference {

// A task keeps the sums of this many channels and positions of a row, in 32 kB. Each is still
// summed by itself, so the results do not depend on these.
inline constexpr Index kTaskChannels = 32;
inline constexpr Index kTaskWidth = 64;

void forward(const Conv& conv, const Operands& operands, Team& team);
void grad_input(const Conv& conv, const Operands& operands, Team& team);
void grad_weight(const Conv& conv, const Operands& operands, Team& team);

}  // namespace faltung::detail::reference
