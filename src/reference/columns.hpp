#pragma once

#include "core/matrix.hpp"
#include "core/solver.hpp"

namespace faltung::detail::reference {

void im2col(const Unfolding& unfolding, const void* x, void* matrix, Team& team);
void col2im(const Unfolding& unfolding, const void* matrix, void* x, bool accumulate, Team& team);
void pack_weights(const WeightPacking& packing, void* matrix, Team& team);

}  // namespace faltung::detail::reference
