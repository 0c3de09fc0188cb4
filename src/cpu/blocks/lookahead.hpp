#pragma once

#include <span>

#include "cpu/blocks/inlet.hpp"

namespace faltung::detail {

// Lists an address in each cache line that gathering `request` will read, for a kernel to prefetch
// while it works on the gather before. Stops when `lines` is full, and returns the part it has used.
std::span<const float*> list_lines(const Conv& conv, const Inlet& inlet, const void* x,
                                   const Inlet::Request& request, std::span<const float*> lines);

}  // namespace faltung::detail
