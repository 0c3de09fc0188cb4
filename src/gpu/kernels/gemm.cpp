// Implicit GEMM: a loader, the main loop, and the epilogue.
#include <utility>

#include "gpu/kernels/fma_engine.hpp"
#include "gpu/kernels/loaders.hpp"
#include "gpu/kernels/mfma_engine.hpp"
#include "gpu/kernels/mma_engine.hpp"
#include "gpu/kernels/tf32_engine.hpp"
#include "gpu/kernels/tile_epilogue.hpp"

namespace faltung::detail::gpu {
namespace {

// An engine multiplies the tiles of a step, and meanwhile starts the copies of a later one. It
// keeps a thread's share of the sums in registers, and hands them over as visit(m, n, sum).
template <class Shape>
using EngineFor = std::conditional_t<
    Shape::kUnit == MatrixUnit::mma_sync,
    std::conditional_t<Shape::kElement == DType::f32, Tf32Engine<Shape>, MmaEngine<Shape>>,
    std::conditional_t<Shape::kUnit == MatrixUnit::mfma, MfmaEngine<Shape>, FmaEngine<Shape>>>;

template <std::size_t kIndex>
class Gemm : public GemmShape<kIndex> {
 public:
  using Spec = GemmSpec;

  static FALTUNG_DEVICE void run(const Spec& spec, Index block, std::byte* shared) {
    const Share share = share_of(spec, block);
    const auto steps = static_cast<int>(lesser(spec.split_steps, spec.steps - share.first_step));

    Engine engine;
    RowSums<Shape> row_sums(spec);
    const Loader loader(spec, share, *reinterpret_cast<typename Loader::Tables*>(shared));
    const Stages stages{shared + kTableBytes, spec.a.tensor.type == DType::u8};
    main_loop(loader, steps, stages, engine, row_sums);
    barrier();
    // The main loop has no registers to spare for the share, so that is worked out again.
    TileEpilogue<Shape>(spec, share_of(spec, opaque(block)), row_sums, shared, shared + kTableBytes)
        .run(engine);
  }

 private:
  using Shape = GemmShape<kIndex>;
  using Engine = EngineFor<Shape>;
  using Loader = std::conditional_t<Shape::kTransposed, PixelLoader<Shape>, TapLoader<Shape>>;
  using Shape::kTableBytes;
  static_assert(sizeof(typename Loader::Tables) <= kTableBytes);

  static FALTUNG_DEVICE Share share_of(const Spec& spec, Index block) {
    Share share{};
    share.n = take_int(block, spec.n_tiles) * Shape::kN;
    share.m = take_digit(block, spec.m_tiles) * Shape::kM;
    share.group = take_int(block, spec.groups);
    share.split = block;
    share.first_step = block * spec.split_steps;
    return share;
  }

  // The ring of tiles in shared memory.
  struct Stages {
    std::byte* data;
    bool a_is_unsigned;

    FALTUNG_DEVICE StepTiles<Shape> operator[](int step) const {
      const unsigned stage = static_cast<unsigned>(step) % Shape::kStages;
      std::byte* const a = data + stage * ((Shape::kM + Shape::kN) * kStepBytes);
      return {{a}, {a + Shape::kM * kStepBytes}, a_is_unsigned};
    }
  };

  // Loads run kStages - 1 steps ahead of the multiplications. One barrier a step says both that
  // this step's tiles have landed and that the last step's are free again.
  static FALTUNG_DEVICE void main_loop(const Loader& loader, int steps, const Stages& stages,
                                       Engine& engine, RowSums<Shape>& row_sums) {
    constexpr int kAhead = Shape::kStages - 1;
    loader.prepare(0);
    FALTUNG_ROLLED for (int step = -kAhead; step < steps; ++step) {
      if (step >= 0) wait_copies<kAhead - 1>();
      barrier();
      const int next = step + kAhead;
      auto copies = loader.load(next, stages[next], next < steps);
      if (next < steps) loader.prepare(next + 1);
      if (step < 0) {
        copies.start(0, 1);
      } else {
        engine.multiply(stages[step], copies);
        row_sums.add(stages[step]);
      }
      copies.finish();
      commit_copies();
    }
  }
};

template <std::size_t kIndex>
const void* entry_if_compiled() {
  if constexpr (compiles(kGemms[kIndex].unit, kGemms[kIndex].element)) {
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
