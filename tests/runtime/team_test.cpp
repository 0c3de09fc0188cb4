#include "runtime/team.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <fstream>
#include <thread>

#include "backward_executor.hpp"
#include "core/lazy.hpp"
#include "core/message.hpp"
#include "runtime/buffer.hpp"
#include "runtime/cores.hpp"
#include "runtime/interrupt.hpp"
#include "runtime/lock.hpp"
#include "runtime/pool.hpp"

namespace faltung::detail {
namespace {

using namespace std::chrono_literals;

void for_each(const TeamSpec& spec, Index count, Team::Task task) {
  const Buffer memory(static_cast<std::size_t>(spec.bytes()));
  ThreadTeam(spec, memory.data()).for_each(count, task);
}

// Whether each task runs once, with scratch that no other touches meanwhile.
bool runs_each_once(TeamSpec spec, Index count) {
  spec.scratch = 200;
  std::vector<int> runs(static_cast<std::size_t>(count));
  for_each(spec, count, [&](Index task, std::byte* scratch) {
    const auto mark = static_cast<std::byte>(task);
    std::fill_n(scratch, spec.scratch, mark);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (std::count(scratch, scratch + spec.scratch, mark) == spec.scratch) ++runs.data()[task];
  });
  return std::ranges::count(runs, 1) == count;
}

// The deadline only turns a hang into a failure.
bool eventually(FunctionRef<bool()> condition) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(100us);
  }
  return true;
}

// Runs one task on each thread, by making each wait for all the others.
bool on_every_thread(const TeamSpec& spec, Team::Task task) {
  std::atomic<int> arrived = 0;
  std::atomic<bool> met = true;
  for_each(spec, spec.threads, [&](Index i, std::byte* scratch) {
    task(i, scratch);
    ++arrived;
    if (!eventually([&] { return arrived == spec.threads; })) met = false;
  });
  return met;
}

bool true_in_forked_child(FunctionRef<bool()> check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

TEST(Team, RunsEachTaskOnce) {
  for (int round = 0; round < 30; ++round) {
    for (const int threads : {1, 2, 3, 7}) {
      for (const Index count : {0, 1, 2, 5, 1000}) {
        ASSERT_TRUE(runs_each_once({.threads = threads}, count)) << threads << " " << count;
      }
    }
  }
}

TEST(Team, WorksOverAnExecutorThatRunsTasksOneByOne) {
  BackwardExecutor executor(4);
  EXPECT_TRUE(runs_each_once({.threads = 4, .executor = &executor, .whole_executor = true}, 99));
  EXPECT_TRUE(runs_each_once({.threads = 2, .executor = &executor}, 99));
  EXPECT_TRUE(runs_each_once({.threads = 2, .executor = &executor}, 1));
  EXPECT_EQ(executor.calls, 2);
}

TEST(Team, TakesItsOwnShareInOrderThenStealsFromFarEnds) {
  BackwardExecutor executor(3);
  std::vector<Index> order;
  for_each({.threads = 3, .executor = &executor}, 8,
           [&](Index task, std::byte*) { order.push_back(task); });
  EXPECT_EQ(order, (std::vector<Index>{6, 7, 2, 1, 0, 5, 4, 3}));
}

TEST(Team, EachThreadKeepsItsShareAndHasPagesOfItsOwn) {
  std::array<std::array<std::thread::id, 3>, 2> ids;
  std::array<std::byte*, 3> blocks{};
  for (auto& round : ids) {
    ASSERT_TRUE(on_every_thread({.threads = 3, .scratch = 100}, [&](Index i, std::byte* scratch) {
      round.data()[i] = std::this_thread::get_id();
      blocks.data()[i] = scratch;
    }));
  }
  EXPECT_EQ(ids[0], ids[1]);
  EXPECT_EQ(ids[0][0], std::this_thread::get_id());
  EXPECT_GE(blocks[1] - blocks[0], 100 + 4096);
}

TEST(Team, SetsTheFloatModeOnEveryThreadAndRestoresIt) {
  volatile float tiny = 1e-40F;
  volatile float one = 1;
  for (const Subnormals subnormals : {Subnormals::flush, Subnormals::keep}) {
    std::atomic<int> right = 0;
    std::fesetround(FE_UPWARD);
    std::feclearexcept(FE_ALL_EXCEPT);
    const Buffer memory(static_cast<std::size_t>(TeamSpec{.threads = 2}.bytes()));
    const auto probe = [&](Index, std::byte*) {
      const bool flushed = tiny * one == 0;
      if (flushed == (subnormals == Subnormals::flush) && one + 1e-20F == 1) ++right;
    };
    ThreadTeam({.threads = 2, .subnormals = subnormals}, memory.data()).for_each(1, probe);
    EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
    EXPECT_TRUE(on_every_thread({.threads = 2, .subnormals = subnormals}, probe));
    EXPECT_EQ(right, 3);
    EXPECT_GT(one + tiny, 1);
    std::fesetround(FE_TONEAREST);
  }
}

// Runs task 0 on the calling thread, as OpenMP does, and task 1 on another.
class TwoThreads final : public Executor {
 public:
  int workers() const override { return 2; }
  void parallel_for(Index /*count*/, Task task, void* context) override {
    const std::jthread other(task, context, 1, 1);
    task(context, 0, 0);
  }
};

TEST(Team, AnInterruptReachesAWorkersTaskAfterTheCallersHasEnded) {
  static std::atomic<bool> callers_ended;
  TwoThreads two_threads;
  for (Executor* executor : std::array<Executor*, 2>{nullptr, &two_threads}) {
    callers_ended = false;
    Interrupt interrupt([]() noexcept { return callers_ended.load(); });
    const Interrupt::Scope scope(&interrupt);
    std::atomic<bool> workers_begun = false;
    const auto task = [&](Index i, std::byte*) {
      if (i == 1) {
        workers_begun = true;
        EXPECT_TRUE(eventually([] { return interrupted(); }));
        return;
      }
      EXPECT_TRUE(eventually([&] {
        return !interrupted() && workers_begun && interrupt.has_polled_on_this_thread();
      }));
      callers_ended = true;
    };
    EXPECT_THROW(for_each({.threads = 2, .executor = executor}, 2, task), Interrupted);
  }
}

TEST(Pool, ServesNestedAndConcurrentCallers) {
  std::atomic<int> good = 0;
  const auto call = [&] {
    for (int i = 0; i < 100; ++i) {
      for_each({.threads = 2}, 2, [&](Index, std::byte*) {
        if (runs_each_once({.threads = 2}, 20)) ++good;
      });
    }
  };
  std::thread other(call);
  call();
  other.join();
  EXPECT_EQ(good, 400);
}

// A field of /proc's status of one of this process's threads.
std::string status_of(pid_t thread, std::string_view key) {
  std::ifstream file(concat("/proc/self/task/", thread, "/status"));
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line;
  }
  return {};
}

bool falls_asleep(pid_t thread) {
  return eventually([&] { return status_of(thread, "State").ends_with("(sleeping)"); });
}

TEST(Pool, WorkersWakeEachOtherUntilAllRun) {
  for (const int threads : {5, 6, 22, 40}) {
    EXPECT_TRUE(on_every_thread({.threads = threads}, [](Index, std::byte*) {})) << threads;
    for (int round = 0; round < 20; ++round) {
      ASSERT_TRUE(runs_each_once({.threads = threads}, 100)) << threads;
    }
  }
}

TEST(Pool, LeavesWorkersAsleepThatAJobHasNoTaskFor) {
  constexpr int kThreads = 4;
  pid_t last = 0;
  ASSERT_TRUE(on_every_thread({.threads = kThreads}, [&](Index i, std::byte*) {
    if (i == kThreads - 1) last = gettid();
  }));
  // An emulator may block a thread on a lock of its own, so one quiet spell is enough.
  EXPECT_TRUE(eventually([&] {
    if (!falls_asleep(last)) return false;
    const std::string sleeps = status_of(last, "voluntary_ctxt_switches");
    reserve_pool(kThreads);
    return runs_each_once({.threads = kThreads}, kThreads - 1) && falls_asleep(last) &&
           status_of(last, "voluntary_ctxt_switches") == sleeps;
  }));
}

TEST(Pool, SleepsWhenIdleAndWakesAgain) {
  pid_t worker = 0;
  ASSERT_TRUE(on_every_thread({.threads = 2}, [&](Index i, std::byte*) {
    if (i == 1) worker = gettid();
  }));
  EXPECT_TRUE(falls_asleep(worker));
  EXPECT_TRUE(on_every_thread({.threads = 2}, [](Index, std::byte*) {}));
}

TEST(Pool, KeepsWorkersOffOneCpuAndLeavesTheCallerAlone) {
  cpu_set_t before{};
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  std::array<cpu_set_t, 2> sets{};
  ASSERT_TRUE(on_every_thread({.threads = 2}, [&](Index i, std::byte*) {
    sched_getaffinity(0, sizeof before, sets.data() + i);
  }));
  EXPECT_TRUE(CPU_EQUAL(sets.data(), &before));
  CPU_AND(sets.data(), &sets[1], &before);
  EXPECT_TRUE(CPU_EQUAL(sets.data(), &sets[1]));
  EXPECT_EQ(CPU_COUNT(&sets[1]), std::max(CPU_COUNT(&before) - 1, 1));
}

class ForkedPool : public ::testing::Test {
#if defined(__SANITIZE_THREAD__) || defined(FALTUNG_EMULATED)
  void SetUp() override {
    GTEST_SKIP() << "the thread sanitizer and qemu cannot start threads after a fork";
  }
#endif
};

TEST_F(ForkedPool, StartsAgainAfterAForkInTheMiddleOfAJob) {
  bool survived = false;
  ASSERT_TRUE(on_every_thread({.threads = 2}, [&](Index i, std::byte*) {
    if (i != 0) return;
    survived = true_in_forked_child(
        [] { return on_every_thread({.threads = 2}, [](Index, std::byte*) {}); });
  }));
  EXPECT_TRUE(survived);
}

TEST_F(ForkedPool, ATeamThatTookTheDefaultKeepsToThatOfTheChild) {
  const TeamSpec spec{.threads = default_threads(), .by_default = true};
  EXPECT_TRUE(true_in_forked_child([&] {
    setenv("FALTUNG_NUM_THREADS", "1", 1);
    return runs_each_once(spec, 1000) && spec.threads_now() == 1;
  }));
}

TEST_F(ForkedPool, AForkWaitsForTheLocksOfOtherThreads) {
  std::atomic<bool> locked = false;
  bool edited = false;
  std::thread other([&] {
    const auto lock = lock_object(&edited);
    locked = true;
    std::this_thread::sleep_for(50ms);
    edited = true;
  });
  EXPECT_TRUE(eventually([&] { return locked.load(); }));
  EXPECT_TRUE(true_in_forked_child([&] {
    const auto lock = lock_object(&edited);
    return edited;
  }));
  other.join();
}

TEST_F(ForkedPool, AChildMakesALazyValueThatAnotherThreadWasMaking) {
  Lazy<int> lazy;
  std::atomic<bool> begun = false;
  std::atomic<bool> forked = false;
  std::thread other([&] {
    lazy.get([&] {
      begun = true;
      return eventually([&] { return forked.load(); }) ? 1 : 0;
    });
  });
  EXPECT_TRUE(eventually([&] { return begun.load(); }));
  EXPECT_TRUE(true_in_forked_child([&] { return lazy.get([] { return 2; }) == 2; }));
  forked = true;
  other.join();
  const std::unique_ptr<int> value(&lazy.get([] { return 3; }));
  EXPECT_EQ(*value, 1);
}

}  // namespace
}  // namespace faltung::detail
