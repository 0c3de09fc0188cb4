// One layer, timed as the planner runs it, as its close rivals do, and as cuDNN does.
#pragma once

#include "cudnn_peer.hpp"
#include "device_tensor.hpp"
#include "faltung/faltung.hpp"
#include "planner/survey.hpp"

namespace faltung::bench {

inline const Options kOnGpu{.device = Device::cuda};

struct LayerTimes {
  Timing chosen;
  Timing best;  // of our candidates
  Timing peer;
  double difference = 0;  // L2, relative to cuDNN's result
};

class TimedLayer {
 public:
  // A layer with an activation also gets a bias.
  TimedLayer(const Problem& problem, const Stopwatch& stopwatch, std::span<std::byte> workspace)
      : problem_(with_scale(problem)),
        stopwatch_(stopwatch),
        workspace_(workspace),
        copies_(stopwatch.copies_for(bytes_of(type(), problem.x_shape()) +
                                     bytes_of(type(), problem.w_shape()) +
                                     bytes_of(type(), problem.y_shape()))),
        x_(type(), problem.x_shape(), copies_, around_zero(1)),
        w_(type(), {static_cast<Index>(cli::element_count(problem.w_shape()))}, copies_,
           around_zero(1 / root_of_terms(problem))),
        // cuDNN adds an f32 bias after scaling, and we an s32 one before. Zeros serve as both.
        bias_(is_integer() ? DType::s32 : type(), {problem.out_channels}, 1,
              is_integer() ? Range{0, 0} : Range{-1, 1}),
        scale_(DType::f32, {problem.out_channels}, 1,
               {1 / problem_.quantization.y_scale, 1 / problem_.quantization.y_scale}),
        y_(type(), problem.y_shape(), copies_) {}

  LayerTimes time(const CudnnPeer& cudnn) const {
    LayerTimes times;
    times.best = times.chosen = time(Plan(problem_, kOnGpu));
    const std::vector<std::byte> ours = result();

    // The close rivals show where the cost model errs.
    constexpr double kClose = 4;
    const std::vector<detail::Bid> bids = detail::survey(problem_, kOnGpu);
    const double least = detail::cheapest(bids)->candidate->cycles;
    for (const detail::Bid& bid : bids) {
      for (const detail::Candidate& candidate : bid.offer.candidates) {
        if (candidate.cycles > kClose * least) continue;
        const Timing rival = time(detail::make_plan(problem_, kOnGpu, *bid.solver, candidate));
        if (rival.ms < times.best.ms) times.best = rival;
      }
    }

    std::vector<LayerMemory> memory;
    memory.reserve(static_cast<std::size_t>(copies_));
    for (Index i = 0; i < copies_; ++i) {
      memory.push_back(
          {x_.data(i), w_.data(i), bias_.data(0), scale_.data(0), y_.data(i), workspace_});
    }
    times.peer = cudnn.fastest(problem_, memory);
    times.difference = difference(ours, result());
    return times;
  }

 private:
  using Range = DeviceTensor::Range;
  static constexpr double kMostInteger = 127;

  static double root_of_terms(const Problem& problem) {
    return std::sqrt(cli::element_count(problem.w_shape()) /
                     static_cast<double>(problem.out_channels));
  }

  // Lets the results of an s8 layer span their type.
  static Problem with_scale(Problem problem) {
    if (problem.y.type == DType::s8) {
      problem.quantization.y_scale = static_cast<float>(kMostInteger * root_of_terms(problem));
    }
    return problem;
  }

  DType type() const { return problem_.x.type; }
  bool is_integer() const { return type() == DType::s8; }

  Range around_zero(double amplitude) const {
    return is_integer() ? Range{-kMostInteger, kMostInteger} : Range{-amplitude, amplitude};
  }

  Timing time(const Plan& plan) const {
    const bool has_bias = problem_.activation.kind != Activation::Kind::none;
    const bool last = problem_.layout == Layout::channels_last;
    std::vector<Weights> weights;
    for (Index i = 0; i < copies_; ++i) {
      weights.push_back(Weights::borrow(
          w_.view(i), {.bias = has_bias ? bias_.view(0) : View(),
                       .order = last ? WeightOrder::out_taps_in : WeightOrder::out_in_taps,
                       .device = Device::cuda}));
      plan.prepare(weights.back(), {}, stopwatch_.stream());
    }
    return {detail::label(plan), stopwatch_.best_ms(copies_, [&](Index i) {
              plan.run(x_.view(i), weights[static_cast<std::size_t>(i)], y_.view(i),
                       {.workspace = workspace_, .stream = stopwatch_.stream()});
            })};
  }

  std::vector<std::byte> result() const {
    return stopwatch_.is_dry() ? std::vector<std::byte>() : y_.download();
  }

  double difference(const std::vector<std::byte>& ours,
                    const std::vector<std::byte>& theirs) const {
    constexpr Index kEvery = 7;
    double errors = 0;
    double squares = 0;
    for (Index i = 0; i < std::ssize(ours) / size_of(type()); i += kEvery) {
      const double want = detail::load_element(theirs.data(), type(), i);
      errors += std::pow(detail::load_element(ours.data(), type(), i) - want, 2);
      squares += want * want;
    }
    return errors == 0 ? 0 : std::sqrt(errors / squares);
  }

  Problem problem_;
  const Stopwatch& stopwatch_;
  std::span<std::byte> workspace_;
  Index copies_;
  DeviceTensor x_;
  DeviceTensor w_;
  DeviceTensor bias_;
  DeviceTensor scale_;
  DeviceTensor y_;
};

}  // namespace faltung::bench
