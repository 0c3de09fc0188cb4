// Device memory, and timing by events.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "core/element.hpp"
#include "core/message.hpp"
#include "faltung/error.hpp"
#include "planner/venue.hpp"

namespace faltung::bench {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(detail::concat("CUDA: ", cudaGetErrorString(status)));
}

// A dense tensor of random values on the GPU.
class DeviceTensor {
 public:
  DeviceTensor(DType type, const Dims& shape, double amplitude = 1)
      : bytes_(static_cast<std::size_t>(detail::place("a tensor", type, shape).bytes.end)),
        memory_(Device::cuda, std::max<std::size_t>(bytes_, 1)),
        view_(memory_.data(), type, shape) {
    constexpr Index kPeriod = 16381;  // no stride is a multiple of a prime
    std::vector<std::byte> values(kPeriod * size_of(type));
    std::mt19937 random(bytes_);
    std::uniform_real_distribution<double> draw(-amplitude, amplitude);
    for (Index i = 0; i < kPeriod; ++i) detail::store_element(values.data(), type, i, draw(random));
    std::size_t filled = std::min(values.size(), bytes_);
    check(cudaMemcpy(data(), values.data(), filled, cudaMemcpyDefault));
    for (; filled < bytes_; filled *= 2) {
      check(cudaMemcpy(data() + filled, data(), std::min(filled, bytes_ - filled),
                       cudaMemcpyDefault));
    }
    check(cudaDeviceSynchronize());
  }

  const View& view() const { return view_; }
  std::byte* data() const { return memory_.data(); }
  std::size_t bytes() const { return bytes_; }

  std::vector<std::byte> download() const {
    std::vector<std::byte> copy(bytes_);
    check(cudaDeviceSynchronize());
    check(cudaMemcpy(copy.data(), data(), bytes_, cudaMemcpyDefault));
    return copy;
  }

 private:
  std::size_t bytes_;
  detail::Memory memory_;
  View view_;
};

// Lives as long as the program.
class Stopwatch {
 public:
  using Work = std::function<void()>;

  Stopwatch() {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&end_));
  }

  cudaStream_t stream() const { return stream_; }

  double once_ms(const Work& work) const {
    float ms = 0;
    check(cudaEventRecord(start_, stream_));
    work();
    check(cudaEventRecord(end_, stream_));
    check(cudaEventSynchronize(end_));
    check(cudaEventElapsedTime(&ms, start_, end_));
    return ms;
  }

  // The best of a few rounds. Each replays a graph of several runs, so the host's time to queue
  // them counts for neither library.
  double best_ms(const Work& work) const {
    constexpr int kRounds = 4;
    constexpr double kRoundMs = 2;
    once_ms(work);
    const int runs = static_cast<int>(std::clamp(kRoundMs / once_ms(work), 1.0, 20.0));
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < runs; ++i) work();
    check(cudaStreamEndCapture(stream_, &graph));
    check(cudaGraphInstantiate(&replay, graph, 0));
    double best = HUGE_VAL;
    for (int round = 0; round < kRounds; ++round) {
      best = std::min(best, once_ms([&] { check(cudaGraphLaunch(replay, stream_)); }));
    }
    check(cudaGraphExecDestroy(replay));
    check(cudaGraphDestroy(graph));
    return best / runs;
  }

 private:
  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t end_ = nullptr;
};

}  // namespace faltung::bench
