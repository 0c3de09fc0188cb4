#include "cpu/simd/simd.hpp"

#include <cstring>
#include <numbers>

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
// therefore have no guards. Only the functions between its two macros get the target's instructions.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/simd.cpp"
#include <hwy/foreach_target.h>
// The order matters from here on.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace faltung::detail::HWY_NAMESPACE {
namespace {

// clang-format off
#include "cpu/simd/vector-inl.hpp"
#include "cpu/simd/activate-inl.hpp"
#include "cpu/simd/dot-inl.hpp"
#include "cpu/simd/move-inl.hpp"
#include "cpu/simd/convert-inl.hpp"
#include "cpu/simd/sweep-inl.hpp"
#include "cpu/simd/elements-inl.hpp"
#include "cpu/simd/peak-inl.hpp"
#include "cpu/simd/slide-inl.hpp"
#include "cpu/simd/tile-inl.hpp"
#include "cpu/simd/transform-inl.hpp"
// clang-format on

[[maybe_unused]] constexpr Simd kSimd = {
    .lanes = kLanes,
    .copy = move_block<false>,
    .add = move_block<true>,
    .activate = activate,
    .add_up = add_up,
    .spin_multiply_adds = spin_multiply_adds,
    .copy8 = copy_elements<std::uint8_t>,
    .copy16 = copy_elements<std::uint16_t>,
    .copy64 = copy_elements<std::uint64_t>,
    .copy_strips = sweep<CopyChunk<>>,
    .add_strips = adder_of,
    .narrow = narrower_to,
    .dot = dot<>,
    .tile = tile,
    .slide = slide,
    .transform = transform<>,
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
