// Kernels as machine code for AVX2 or AVX-512, entered at its first byte.
#pragma once

#include <memory>

#include "cpu/kernels/arithmetic.hpp"
#include "cpu/kernels/dot.hpp"
#include "cpu/kernels/slide.hpp"
#include "cpu/kernels/tile.hpp"
#include "cpu/kernels/transform.hpp"
#include "runtime/code_pages.hpp"

namespace faltung::detail {

std::shared_ptr<const CodePages> generate(const DotSpec& spec, const Dialect& dialect);
std::shared_ptr<const CodePages> generate(const TileSpec& spec, const Dialect& dialect);
std::shared_ptr<const CodePages> generate(const SlideSpec& spec, const Dialect& dialect);
std::shared_ptr<const CodePages> generate(const TransformSpec& spec, const Dialect& dialect);

}  // namespace faltung::detail
