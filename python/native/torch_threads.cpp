#include "torch_threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "faltung/error.hpp"
#include "runtime/pool.hpp"

namespace faltung::python {
namespace {

// Linux marks a process that has forked and run no new program since.
bool was_forked_before_import() noexcept {
  constexpr unsigned kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC
  constexpr int kFieldsBeforeFlags = 6;          // after the name, which may hold any character
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  for (int i = 0; i < kFieldsBeforeFlags; ++i) fields >> status;
  unsigned flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0;
}

// GNU OpenMP's threads do not survive a fork, and the child would wait for them for ever.
std::atomic<bool> is_forked_child = was_forked_before_import();
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

class TorchThreads final : public Executor {
 public:
  TorchThreads(std::uintptr_t loop, int workers)
      : loop_(std::bit_cast<Loop>(loop)), workers_(workers) {}

  int workers() const override { return workers_; }

  void parallel_for(Index count, Task task, void* context) override {
    Job job{count, std::min<Index>(count, workers_), task, context};
    if (is_forked_child) return run_on_pool(job);
    const Body body = [](Index begin, Index end, void* erased) {
      for (Index worker = begin; worker < end; ++worker) static_cast<Job*>(erased)->run(worker);
    };
    if (loop_(0, job.workers, 1, body, &job) != 0) throw Error("PyTorch's parallel loop failed");
  }

 private:
  using Body = void (*)(Index begin, Index end, void* context);
  using Loop = std::int32_t (*)(Index begin, Index end, Index grain, Body body, void* context);

  struct Job {
    Index count;
    Index workers;
    Task task;
    void* context;

    // Runs one worker's tasks, on whichever thread.
    void run(Index worker) const {
      for (Index i = worker; i < count; i += workers) task(context, i, static_cast<int>(worker));
    }
  };

  static void run_on_pool(const Job& job) {
    std::atomic<Index> next = 0;
    const auto work = [&](int /*lane*/) {
      for (Index worker = next++; worker < job.workers; worker = next++) job.run(worker);
    };
    const auto lanes = static_cast<int>(std::min<Index>(job.workers, detail::kMaxThreads));
    if (lanes < 2 || !detail::try_run_on_pool(lanes, work)) work(0);
  }

  Loop loop_;
  int workers_;
};

}  // namespace

std::shared_ptr<Executor> torch_threads(std::uintptr_t loop, int count) {
  // Never destroyed: a daemon thread may still be calling when the interpreter exits.
  static auto* const by_count = new std::map<int, std::shared_ptr<Executor>>;
  std::shared_ptr<Executor>& threads = (*by_count)[count];
  if (!threads) threads = std::make_shared<TorchThreads>(loop, count);
  return threads;
}

}  // namespace faltung::python
