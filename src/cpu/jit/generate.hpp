// Kernels as machine code for AVX2 or AVX-512, entered at its first byte.
#pragma once

#include <memory>

#include "cpu/kernels/dot.hpp"
#include "cpu/kernels/slide.hpp"
#include "cpu/kernels/tile.hpp"
#include "cpu/kernels/transform.hpp"
#include "faltung/options.hpp"
#include "runtime/code_pages.hpp"

namespace faltung::detail {

std::shared_ptr<const CodePages> generate(const DotSpec& spec, Isa isa);
std::shared_ptr<const CodePages> generate(const TileSpec& spec, Isa isa);
std::shared_ptr<const CodePages> generate(const SlideSpec& spec, Isa isa);
std::shared_ptr<const CodePages> generate(const TransformSpec& spec, Isa isa);

}  // namespace faltung::detail
