#include "gpu/kernels/convert.hpp"
#include "gpu/kernels/fold.hpp"
#include "gpu/kernels/sums.hpp"
#include "gpu/kernels/unfold.hpp"

namespace faltung::detail::gpu {

const void* FALTUNG_VENDOR::find_move(Kernel kernel) {
  switch (kernel) {
    case Kernel::unfold: return entry<Unfold<std::uint32_t>>();
    case Kernel::unfold_wide: return entry<Unfold<std::uint64_t>>();
    case Kernel::fold_f32: return entry<Fold<float>>();
    case Kernel::fold_f64: return entry<Fold<double>>();
    case Kernel::gather_f32: return entry<Gather<float>>();
    case Kernel::gather_f64: return entry<Gather<double>>();
    case Kernel::convert: return entry<Convert>();
    case Kernel::rearrange: return entry<Rearrange>();
    case Kernel::bias_gradient: return entry<BiasGradient>();
    case Kernel::finish_splits_f32: return entry<FinishSplits<float>>();
    case Kernel::finish_splits_s32: return entry<FinishSplits<Whole>>();
    case Kernel::fold_zero_points: return entry<FoldZeroPoints>();
    default: return nullptr;
  }
}

}  // namespace faltung::detail::gpu
