#include "cpu/simd/simd.hpp"

#include <cmath>
#include <cstring>
#include <numbers>
#include <tuple>

// Only the targets that simd_for hands out; arrays of vectors rule out the scalable ones.
#ifdef __x86_64__
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#define HWY_COMPILE_ONLY_STATIC
#endif
// Without its assertions, Highway needs no library.
#define HWY_IS_DEBUG_BUILD 0

// Highway includes this file again for each target, and with it the *-inl.hpp files, which
// therefore have no guards. Only the functions between its two macros get the target's
// instructions.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/simd.cpp"
#include <hwy/foreach_target.h>
// The order matters from here on.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace faltung::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Processors with these instructions get generated code in place of the twins.
constexpr bool kHasTwins = HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_AVX3;

// clang-format off
// NOLINTBEGIN(readability-duplicate-include): once for each type of sums
#include "cpu/simd/convert-inl.hpp"

namespace f32_sums {
using Sum = float;
#include "cpu/simd/sums-inl.hpp"
#include "cpu/simd/move-inl.hpp"
#include "cpu/simd/sweep-inl.hpp"
#include "cpu/simd/elements-inl.hpp"
#include "cpu/simd/peak-inl.hpp"
#include "cpu/simd/transform-inl.hpp"
}  // namespace f32_sums

namespace f64_sums {
using Sum = double;
#include "cpu/simd/sums-inl.hpp"
}  // namespace f64_sums

namespace s32_sums {
using Sum = std::int32_t;
#include "cpu/simd/sums-inl.hpp"
}  // namespace s32_sums
// NOLINTEND(readability-duplicate-include)
// clang-format on

[[maybe_unused]] constexpr Simd kSimd = {
    .f32 = f32_sums::kernels(),
    .f64 = f64_sums::kernels(),
    .s32 = s32_sums::kernels(),
    .transform = f32_sums::transform<>,
    .spin_multiply_adds = f32_sums::spin_multiply_adds,
    .copy8 = f32_sums::copy_elements<std::uint8_t>,
    .copy16 = f32_sums::copy_elements<std::uint16_t>,
    .copy32 = f32_sums::move_block<false>,
    .copy64 = f32_sums::copy_elements<std::uint64_t>,
    .add32 = f32_sums::move_block<true>,
    .add64 = f32_sums::add_doubles,
    .copy_strips = f32_sums::sweep<f32_sums::CopyChunk<>>,
    .add_strips = f32_sums::adder_of,
    .converter = converter,
};

}  // namespace
}  // namespace faltung::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace faltung::detail {

const Simd& simd_for([[maybe_unused]] Isa isa) {
#if HWY_TARGETS & HWY_AVX3
  if (isa == Isa::avx512) return N_AVX3::kSimd;
#endif
#if HWY_TARGETS & HWY_AVX2
  if (isa == Isa::avx2) return N_AVX2::kSimd;
#endif
#if HWY_TARGETS & HWY_SSE4
  if (__builtin_cpu_supports("sse4.2")) return N_SSE4::kSimd;
#endif
  return HWY_STATIC_DISPATCH(kSimd);
}

}  // namespace faltung::detail
#endif
