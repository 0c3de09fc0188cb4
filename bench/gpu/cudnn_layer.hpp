// A forward f16 layer as cuDNN runs it.
#pragma once

#include <cudnn.h>

#include <string>

#include "faltung/problem.hpp"
#include "stopwatch.hpp"

namespace faltung::bench {

inline void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw Error(detail::concat("cuDNN: ", cudnnGetErrorString(status)));
}

struct LayerMemory {
  const void* x;
  const void* w;     // its channels lie as those of x do
  const void* bias;  // null without an epilogue
  void* y;
  std::span<std::byte> workspace;
};

struct Timing {
  std::string label = "declines";
  double ms = HUGE_VAL;
};

class CudnnLayer {
 public:
  CudnnLayer(cudnnHandle_t handle, Problem problem, const LayerMemory& memory)
      : handle_(handle), memory_(memory) {
    if (problem.axes.size() == 1) problem.axes.insert(problem.axes.begin(), Axis{});
    const auto list = [&](std::vector<int> values, const auto& of_axis) {
      for (const Axis& axis : problem.axes)
        values.push_back(static_cast<int>(std::invoke(of_axis, axis)));
      return values;
    };
    const auto batch = static_cast<int>(problem.batch);
    const auto in = static_cast<int>(problem.in_channels);
    const auto out = static_cast<int>(problem.out_channels);
    const auto groups = static_cast<int>(problem.groups);
    const auto axes = static_cast<int>(problem.axes.size());
    const auto format =
        problem.layout == Layout::channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    const auto describe = [&](cudnnTensorDescriptor_t& tensor, const std::vector<int>& shape) {
      check(cudnnCreateTensorDescriptor(&tensor));
      check(cudnnSetTensorNdDescriptorEx(tensor, format, CUDNN_DATA_HALF, axes + 2, shape.data()));
    };
    describe(x_, list({batch, in}, &Axis::size));
    describe(y_, list({batch, out}, &Axis::output));
    describe(bias_, list({1, out}, [](const Axis&) { return 1; }));
    check(cudnnCreateFilterDescriptor(&w_));
    check(cudnnSetFilterNdDescriptor(w_, CUDNN_DATA_HALF, format, axes + 2,
                                     list({out, in / groups}, &Axis::kernel).data()));
    check(cudnnCreateConvolutionDescriptor(&conv_));
    check(cudnnSetConvolutionNdDescriptor(
        conv_, axes, list({}, &Axis::pad_begin).data(), list({}, &Axis::stride).data(),
        list({}, &Axis::dilation).data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check(cudnnSetConvolutionGroupCount(conv_, groups));
    check(cudnnCreateActivationDescriptor(&relu_));
    check(cudnnSetActivationDescriptor(relu_, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0));
  }

  ~CudnnLayer() {
    for (cudnnTensorDescriptor_t tensor : {x_, y_, bias_}) cudnnDestroyTensorDescriptor(tensor);
    cudnnDestroyFilterDescriptor(w_);
    cudnnDestroyConvolutionDescriptor(conv_);
    cudnnDestroyActivationDescriptor(relu_);
  }
  CudnnLayer(const CudnnLayer&) = delete;
  CudnnLayer& operator=(const CudnnLayer&) = delete;

  // Tries every algorithm, with and without tensor cores, with the epilogue fused and apart. The
  // result of the fastest is left in y.
  Timing fastest(const Stopwatch& stopwatch) const {
    Timing best;
    Way winner{};
    for (const Way& way : ways()) {
      if (run(way) != CUDNN_STATUS_SUCCESS) continue;
      const auto work = [&] { check(run(way)); };
      constexpr double kHopeless = 3;
      constexpr double kQueueingMs = 0.1;
      if (stopwatch.once_ms(work) > kHopeless * best.ms + kQueueingMs) continue;
      const double ms = stopwatch.best_ms(work);
      if (ms >= best.ms) continue;
      best = {
          detail::concat("algorithm ", static_cast<int>(way.algorithm), way.fused ? ", fused" : ""),
          ms};
      winner = way;
    }
    if (best.ms < HUGE_VAL) check(run(winner));
    return best;
  }

 private:
  struct Way {
    cudnnConvolutionFwdAlgo_t algorithm;
    cudnnMathType_t math;
    bool fused;
  };

  std::vector<Way> ways() const {
    std::vector<Way> all;
    for (int i = 0; i < CUDNN_CONVOLUTION_FWD_ALGO_COUNT; ++i) {
      const auto algorithm = static_cast<cudnnConvolutionFwdAlgo_t>(i);
      for (const cudnnMathType_t math : {CUDNN_TENSOR_OP_MATH, CUDNN_FMA_MATH}) {
        if (memory_.bias != nullptr) all.push_back({algorithm, math, true});
        all.push_back({algorithm, math, false});
      }
    }
    return all;
  }

  cudnnStatus_t run(const Way& way) const {
    const float one = 1;
    const float zero = 0;
    const LayerMemory& m = memory_;
    check(cudnnSetConvolutionMathType(conv_, way.math));
    if (way.fused) {
      return cudnnConvolutionBiasActivationForward(
          handle_, &one, x_, m.x, w_, m.w, conv_, way.algorithm, m.workspace.data(),
          m.workspace.size(), &zero, y_, m.y, bias_, m.bias, relu_, y_, m.y);
    }
    cudnnStatus_t status =
        cudnnConvolutionForward(handle_, &one, x_, m.x, w_, m.w, conv_, way.algorithm,
                                m.workspace.data(), m.workspace.size(), &zero, y_, m.y);
    if (status != CUDNN_STATUS_SUCCESS || m.bias == nullptr) return status;
    status = cudnnAddTensor(handle_, &one, bias_, m.bias, &one, y_, m.y);
    if (status != CUDNN_STATUS_SUCCESS) return status;
    return cudnnActivationForward(handle_, relu_, &one, y_, m.y, &zero, y_, m.y);
  }

  cudnnHandle_t handle_;
  LayerMemory memory_;
  cudnnTensorDescriptor_t x_ = nullptr;
  cudnnTensorDescriptor_t y_ = nullptr;
  cudnnTensorDescriptor_t bias_ = nullptr;
  cudnnFilterDescriptor_t w_ = nullptr;
  cudnnConvolutionDescriptor_t conv_ = nullptr;
  cudnnActivationDescriptor_t relu_ = nullptr;
};

}  // namespace faltung::bench
