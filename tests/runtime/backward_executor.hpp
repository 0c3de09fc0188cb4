#pragma once

#include "faltung/executor.hpp"

namespace faltung::detail {

// Runs tasks one by one, the last first, as its highest worker.
class BackwardExecutor final : public Executor {
 public:
  explicit BackwardExecutor(int workers) : workers_(workers) {}

  int workers() const override { return workers_; }
  void parallel_for(Index count, Task task, void* context) override {
    ++calls;
    while (count-- > 0) task(context, count, workers_ - 1);
  }

  int calls = 0;

 private:
  int workers_;
};

}  // namespace faltung::detail
