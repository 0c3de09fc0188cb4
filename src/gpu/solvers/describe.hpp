// From a problem as solvers see it to the specs that kernels take.
#pragma once

#include <optional>
#include <string>

#include "gpu/specs/tensor.hpp"

namespace faltung::detail::gpu {

// The most that the kernels count in 32 bits, with a bit to spare for sums of two.
inline constexpr Index kMostInInt = (Index{1} << 30) - 1;

// Why no kernel can take the problem, if that is so. All below expect that they can.
std::optional<std::string> beyond_limits(const Conv& conv);

TensorSpec tensor_spec(const Addressing& tensor, const void* data);

// Adjacent elements, as the channels of one pixel.
TensorSpec flat_spec(DType type, const void* data);

// Whether channels are adjacent, and every pixel starts at a multiple of `bytes`.
bool has_aligned_pixels(const TensorSpec& tensor, Index bytes);

Raster raster_of(const Index3& sizes);
Index3 inputs_of(const Conv& conv);
Index volume(const Index3& sizes);

Windows windows_of(const Conv& conv);

// The forward problem whose windows are the single pixels of x, or of y; that tensor is its x.
Conv pixels_of_x(const Conv& conv);
Conv pixels_of_y(const Conv& conv);

// f32, f64 or s32.
DType sum_type(const Conv& conv);

bool has_zero_border(const Conv& conv);

// What x holds in a filled border.
double stored_fill(const Conv& conv);

Number number(double value);
Factors factors_of(const Conv& conv);

}  // namespace faltung::detail::gpu
