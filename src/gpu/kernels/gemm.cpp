// Implicit GEMM: a loader, the main loop, and the epilogue.
#include <utility>

#include "gpu/kernels/engines.hpp"
#include "gpu/kernels/epilogue.hpp"
#include "gpu/kernels/loaders.hpp"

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
    epilogue(spec, share, block * spec.split_stride, engine, shared);
  }

 private:
  using Shape = GemmShape<kIndex>;
  using Sum = typename Shape::Sum;
  using Engine = EngineFor<Shape>;
  using Loader = std::conditional_t<Shape::kTransposed, PixelLoader<Shape>, TapLoader<Shape>>;
  static constexpr int kTableBytes = kGemms[kIndex].table_bytes();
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

  // The sums pass through shared memory, so that the stores can follow the result's layout.
  static FALTUNG_DEVICE void epilogue(const Spec& spec, const Share& share, Index split_offset,
                                      const Engine& engine, std::byte* shared) {
    constexpr int kPitch = Shape::kN + kSumsPadding;
    constexpr unsigned kRuns = Shape::kN / kRun;
    constexpr unsigned kRows = Shape::kM;
    auto* const spots = reinterpret_cast<Spot*>(shared);
    auto* const sums = reinterpret_cast<Sum*>(shared + kTableBytes);
    const int rows = count_below(share.m, Shape::kM, spec.m);
    if (const int row = thread_index(); row < rows) {
      spots[row] = spot_of(spec.finish, pixel_at(spec.pixels, spec.first_pixel + share.m + row));
      spots[row].result += split_offset;
    }
    engine.for_each_sum([&](int m, int n, Sum sum) { sums[m * kPitch + n] = sum; });
    barrier();

    const bool along_channels = spec.finish.result.channel == 1;
    FALTUNG_ROLLED for (unsigned i = thread_index(); i < kRows * kRuns; i += Shape::kMostThreads) {
      const auto row = static_cast<int>(along_channels ? i / kRuns : i % kRows);
      const int n = static_cast<int>(along_channels ? i % kRuns : i / kRows) * kRun;
      const int count = spec.n - share.n - n;
      if (row >= rows || count <= 0) continue;
      const ChannelRun run{spots[row].result, share.group * spec.n + share.n + n, count};
      const auto values = *reinterpret_cast<const Vec<Sum, kRun>*>(sums + row * kPitch + n);
      if constexpr (Shape::kTransposed) {
        store_run(spec.finish.result, run, values);  // another kernel combines the splits
      } else {
        finish_run(spec.finish, spots[row], run, values);
      }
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
