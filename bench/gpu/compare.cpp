// Times Faltung on an NVIDIA GPU in f16: layers against cuDNN, and im2col, col2im and convert
// against a copy.
#include <fmt/core.h>

#include <cstdio>

#include "cudnn_layer.hpp"
#include "faltung/faltung.hpp"
#include "io/command_line.hpp"
#include "io/report.hpp"
#include "io/tensor.hpp"
#include "io/workload.hpp"
#include "planner/survey.hpp"

namespace faltung::bench {
namespace {

using cli::Column;
using detail::name_of;

struct Contest {
  std::string_view workload;
  Layout layout;
  Index batch;    // of layers with fewer than three axes; 0 keeps each layer's own
  bool epilogue;  // bias and ReLU
  double bar;     // cuDNN's time over ours
};

constexpr std::array kContests{Contest{"resnet50", Layout::channels_last, 32, true, 0.7},
                               Contest{"resnet50", Layout::channels_first, 32, true, 0.9},
                               Contest{"depthwise", Layout::channels_last, 32, false, 2},
                               Contest{"depthwise", Layout::channels_first, 32, false, 2},
                               Contest{"planar", Layout::channels_last, 0, false, 3},
                               Contest{"planar", Layout::channels_first, 0, false, 3}};
constexpr double kCopyBar = 0.7;

// Both round to f16, and cuDNN's Winograd and FFT lose more.
constexpr double kMostDifference = 2e-2;

constexpr std::array kLayerColumns{
    Column{"name", "layer"},
    Column{"ms", "ms", 4},
    Column{"peer_ms", "cuDNN ms", 4},
    Column{"ratio", "ratio", 2},
    Column{.key = "difference", .heading = "difference", .decimals = 1, .scientific = true},
    Column{"solver", "solver"},
    Column{"best", "fastest candidate"},
    Column{"best_ms", "its ms", 4},
    Column{"peer", "cuDNN"}};

constexpr std::array kMoveColumns{Column{"name", "operation"}, Column{"ms", "ms", 4},
                                  Column{"gb_per_s", "GB/s", 0},
                                  Column{"share", "% of a copy", 0, 100}};

const Options kOnGpu{.device = Device::cuda};

std::vector<cli::Layer> layers_of(const Contest& contest) {
  Problem defaults{.layout = contest.layout};
  defaults.x.type = defaults.w.type = defaults.y.type = DType::f16;
  std::vector<cli::Layer> layers =
      cli::load_workload(std::string(contest.workload), defaults).layers;
  for (cli::Layer& layer : layers) {
    if (contest.batch > 0 && layer.problem.axes.size() < 3) layer.problem.batch = contest.batch;
    if (contest.epilogue) layer.problem.activation = {Activation::Kind::relu};
  }
  return layers;
}

// L2, relative to `expected`.
double difference(const std::vector<std::byte>& result, const std::vector<std::byte>& expected) {
  constexpr Index kEvery = 7;
  double errors = 0;
  double squares = 0;
  for (Index i = 0; i < std::ssize(result) / 2; i += kEvery) {
    const double want = detail::load_element(expected.data(), DType::f16, i);
    errors += std::pow(detail::load_element(result.data(), DType::f16, i) - want, 2);
    squares += want * want;
  }
  return std::sqrt(errors / squares);
}

class Comparison {
 public:
  Comparison() {
    check(cudnnCreate(&handle_));
    check(cudnnSetStream(handle_, stopwatch_.stream()));
  }

  bool results_agree() const { return results_agree_; }

  void run(const Contest& contest) {
    cli::Records rows;
    double ours = 0;
    double theirs = 0;
    for (const cli::Layer& layer : layers_of(contest)) {
      const Duel duel = time_layer(layer.problem, contest.epilogue);
      cli::Record& row = rows.emplace_back(cli::Record{{"name", layer.name},
                                                       {"ms", duel.chosen.ms},
                                                       {"solver", duel.chosen.label},
                                                       {"best", duel.best.label},
                                                       {"best_ms", duel.best.ms},
                                                       {"peer", duel.peer.label}});
      if (duel.peer.ms == HUGE_VAL) continue;
      row.insert(row.end(), {{"peer_ms", duel.peer.ms},
                             {"ratio", duel.peer.ms / duel.chosen.ms},
                             {"difference", duel.difference}});
      results_agree_ &= duel.difference <= kMostDifference;
      ours += duel.chosen.ms * static_cast<double>(layer.repeats);
      theirs += duel.peer.ms * static_cast<double>(layer.repeats);
    }
    rows.push_back(
        {{"name", "total"}, {"ms", ours}, {"peer_ms", theirs}, {"ratio", theirs / ours}});
    fmt::print("\n{}, {}: the bar of {} is {}\n", contest.workload, name_of(contest.layout),
               contest.bar, theirs / ours >= contest.bar ? "met" : "missed");
    cli::print_table(kLayerColumns, rows);
    std::fflush(stdout);
  }

  // Bytes read and written count alike, each once.
  void run_moves() const {
    const Dims many{Index{1} << 27};
    const DeviceTensor wide(DType::f32, many);
    const DeviceTensor narrow(DType::f16, many);
    const double copy_rate = 2.0 * static_cast<double>(wide.bytes()) / stopwatch_.best_ms([&] {
      check(cudaMemcpyAsync(workspace_.data(), wide.data(), wide.bytes(), cudaMemcpyDefault,
                            stream()));
    });
    cli::Records rows;
    const auto add = [&](const std::string& name, std::size_t bytes, const Stopwatch::Work& work) {
      const double ms = stopwatch_.best_ms(work);
      const double rate = static_cast<double>(bytes) / ms;
      rows.push_back(
          {{"name", name}, {"ms", ms}, {"gb_per_s", rate / 1e6}, {"share", rate / copy_rate}});
    };
    const std::size_t both = wide.bytes() + narrow.bytes();
    add("f32 to f16", both, [&] { convert(wide.view(), narrow.view(), kOnGpu, stream()); });
    add("f16 to f32", both, [&] { convert(narrow.view(), wide.view(), kOnGpu, stream()); });

    for (const Order& order : kOrders) {
      for (const cli::Layer& layer : layers_of({"resnet50", order.layout, 32})) {
        const Axis& axis = layer.problem.axes[0];
        if (axis.kernel == 1 ||
            (order.layout == Layout::blocked4 && layer.problem.in_channels % 4 != 0))
          continue;
        const Columns columns{
            {axis.kernel, axis.kernel},
            {.stride = axis.stride, .padding = axis.pad_begin, .layout = order.layout},
            order.format};
        const DeviceTensor x(DType::f16, layer.problem.x_shape());
        const DeviceTensor matrix(DType::f16, columns.shape(x.view().shape));
        const std::string name = fmt::format("{} {}", order.name, layer.name);
        add("im2col " + name, x.bytes() + matrix.bytes(),
            [&] { im2col(x.view(), matrix.view(), columns, kOnGpu, stream()); });
        add("col2im " + name, x.bytes() + matrix.bytes(),
            [&] { col2im(matrix.view(), x.view(), columns, Store::overwrite, kOnGpu, stream()); });
      }
    }
    fmt::print("\nA copy moves {:.0f} GB/s; the bar is {:.0f}% of that\n", copy_rate / 1e6,
               100 * kCopyBar);
    cli::print_table(kMoveColumns, rows);
  }

 private:
  struct Duel {
    Timing chosen;
    Timing best;
    Timing peer;
    double difference = 0;
  };

  struct Order {
    std::string_view name;
    Layout layout;
    MatrixFormat format;
  };

  static constexpr std::array kOrders{
      Order{"channel_major", Layout::channels_first, {ColumnOrder::channel_major, 1, 1}},
      Order{"batch_inner", Layout::channels_first, {ColumnOrder::batch_inner, 1, 1}},
      Order{"tap_major", Layout::channels_last, {ColumnOrder::tap_major, 8, 1}},
      Order{"blocked4", Layout::blocked4, {ColumnOrder::blocked4, 1, 1}}};

  cudaStream_t stream() const { return stopwatch_.stream(); }

  Duel time_layer(const Problem& problem, bool epilogue) const {
    const double weights_count = cli::element_count(problem.w_shape());
    const DeviceTensor x(DType::f16, problem.x_shape());
    const DeviceTensor w(DType::f16, {static_cast<Index>(weights_count)},
                         std::sqrt(static_cast<double>(problem.out_channels) / weights_count));
    const DeviceTensor bias(DType::f16, {problem.out_channels});
    const DeviceTensor y(DType::f16, problem.y_shape());
    const std::span<std::byte> workspace(workspace_.data(), kWorkspaceBytes);
    const bool last = problem.layout == Layout::channels_last;
    const Weights weights = Weights::borrow(
        w.view(), {.bias = epilogue ? bias.view() : View(),
                   .order = last ? WeightOrder::out_taps_in : WeightOrder::out_in_taps,
                   .device = Device::cuda});
    const auto time = [&](const Plan& plan) -> Timing {
      plan.prepare(weights, {}, stream());
      return {detail::label(plan), stopwatch_.best_ms([&] {
                plan.run(x.view(), weights, y.view(), {.workspace = workspace, .stream = stream()});
              })};
    };

    Duel duel;
    duel.best = duel.chosen = time(Plan(problem, kOnGpu));
    const std::vector<std::byte> ours = y.download();

    // The close rivals show where the cost model errs.
    constexpr double kClose = 4;
    const std::vector<detail::Bid> bids = detail::survey(problem, kOnGpu);
    const double least = detail::cheapest(bids)->candidate->cycles;
    for (const detail::Bid& bid : bids) {
      for (const detail::Candidate& candidate : bid.offer.candidates) {
        if (candidate.cycles > kClose * least) continue;
        const Timing rival = time(detail::make_plan(problem, kOnGpu, *bid.solver, candidate));
        if (rival.ms < duel.best.ms) duel.best = rival;
      }
    }

    const LayerMemory memory{x.data(), w.data(), epilogue ? bias.data() : nullptr, y.data(),
                             workspace};
    duel.peer = CudnnLayer(handle_, problem, memory).fastest(stopwatch_);
    duel.difference = difference(ours, y.download());
    return duel;
  }

  static constexpr std::size_t kWorkspaceBytes = std::size_t{2} << 30;

  detail::Memory workspace_{Device::cuda, kWorkspaceBytes};
  Stopwatch stopwatch_;
  cudnnHandle_t handle_ = nullptr;
  bool results_agree_ = true;
};

int compare() {
  const std::string gpu = detail::gpu::driver_for(Device::cuda).list().front();
  fmt::print("{}, cuDNN {}, f16. A ratio is cuDNN's time over ours.\n", gpu, cudnnGetVersion());
  Comparison comparison;
  comparison.run_moves();
  for (const Contest& contest : kContests) comparison.run(contest);
  if (comparison.results_agree()) return 0;
  fmt::print("\nSOME RESULTS DIFFER FROM cuDNN'S.\n");
  return cli::kFailedCheck;
}

}  // namespace
}  // namespace faltung::bench

int main(int argc, char** argv) {
  using namespace faltung;
  return cli::run_program("faltung_gpu_compare", "Times Faltung against cuDNN and against a copy",
                          {argv + 1, argv + argc},
                          [](cli::Command program) { program.action(bench::compare); });
}
