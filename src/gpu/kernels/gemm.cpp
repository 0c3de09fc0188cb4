// Implicit GEMM: a loader, the main loop, and the epilogue.
#include <utility>

#include "gpu/kernels/engines.hpp"
#include "gpu/kernels/loaders.hpp"
#include "gpu/kernels/tile_epilogue.hpp"

namespace faltung::detail::gpu {
namespace {

template <std::size_t kIndex>
class Gemm : public GemmShape<kIndex> {
 public:
  using Spec = GemmSpec;

  static FALTUNG_DEVICE void run(const Spec& spec, Index block, std::byte* shared) {
    Share share{};
    share.n = take_int(block, spec.n_tiles) * Shape::kN;
    share.m = take_digit(block, spec.m_tiles) * Shape::kM;
    share.group = take_int(block, spec.groups);
    share.first_step = block * spec.split_steps;
    const auto steps = static_cast<int>(lesser(spec.split_steps, spec.steps - share.first_step));

    Engine engine;
    const Loader loader(spec, share, *reinterpret_cast<typename Loader::Tables*>(shared));
    main_loop(loader, steps, shared + kTableBytes, engine);
    barrier();
    TileEpilogue<Shape>(spec, share, shared, shared + kTableBytes)
        .run(engine, block * spec.split_stride);
  }

 private:
  using Shape = GemmShape<kIndex>;
  using Engine = EngineFor<Shape>;
  using Loader = std::conditional_t<Shape::kTransposed, PixelLoader<Shape>, TapLoader<Shape>>;
  using Shape::kTableBytes;
  static_assert(sizeof(typename Loader::Tables) <= kTableBytes);

  // Loads run kStages - 1 steps ahead of the multiplications. One barrier a step says both that
  // this step's tiles have landed and that the last step's are free again.
  static FALTUNG_DEVICE void main_loop(const Loader& loader, int steps, std::byte* stages,
                                       Engine& engine) {
    constexpr int kAhead = Shape::kStages - 1;
    const auto tile_a = [&](int step) {
      const unsigned stage = static_cast<unsigned>(step) % Shape::kStages;
      return typename Shape::TileA{stages + stage * ((Shape::kM + Shape::kN) * kStepBytes)};
    };
    const auto tile_b = [&](int step) {
      return typename Shape::TileB{tile_a(step).data + Shape::kM * kStepBytes};
    };
    loader.prepare(0);
    FALTUNG_ROLLED for (int step = -kAhead; step < steps; ++step) {
      if (step >= 0) wait_copies<kAhead - 1>();
      barrier();
      if (const int next = step + kAhead; next < steps) {
        loader.load(next, tile_a(next), tile_b(next));
        loader.prepare(next + 1);
      }
      commit_copies();
      if (step >= 0) engine.multiply(tile_a(step), tile_b(step));
    }
  }
};

template <std::size_t kIndex>
const void* entry_if_compiled() {
  if constexpr (compiles(kGemms[kIndex].unit)) {
    return entry<Gemm<kIndex>>();
  } else {
    return nullptr;
  }
}

template <std::size_t... kIndices>
const void* entry_at(std::size_t index, std::index_sequence<kIndices...> /*all*/) {
  return std::array{entry_if_compiled<kIndices>()...}.at(index);
}

}  // namespace

const void* FALTUNG_VENDOR::find_gemm(Kernel kernel) {
  return entry_at(static_cast<std::size_t>(kernel) - static_cast<std::size_t>(Kernel::first_gemm),
                  std::make_index_sequence<kGemms.size()>());
}

}  // namespace faltung::detail::gpu
