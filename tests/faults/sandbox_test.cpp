// The system withholds threads, processors or executable memory.

#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <filesystem>
#include <thread>

#include "faults/new_process.hpp"
#include "planner/planner.hpp"
#include "runtime/buffer.hpp"
#include "runtime/machine.hpp"
#include "support/allocations.hpp"
#include "support/call.hpp"

namespace faltung::test {
namespace {

using testing::HasSubstr;

Problem layer(Pass pass = Pass::forward) {
  return with_kind(Problem::parse("mb4_ic32oc40_ih20kh3ph1"), {pass});
}

Index threads_of_this_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// No system has room for such stacks.
constexpr std::size_t kImpossibleStack = std::size_t{1} << 60;
constexpr std::size_t kUsualStack = std::size_t{8} << 20;

void set_stack_of_new_threads(std::size_t bytes) {
  pthread_attr_t attributes{};
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  ASSERT_EQ(pthread_setattr_default_np(&attributes), 0);
}

void expect_the_bits_of_one_thread(int threads) {
  for (const Pass pass : kPasses) {
    Call call(layer(pass), Data::zero_mean);
    EXPECT_EQ(call.result_of_plan(Plan(layer(pass), {.threads = threads})),
              call.result_of_plan(Plan(layer(pass), {.threads = 1})));
  }
}

TEST(NoThreads, AtAll) {
  in_new_process([] {
    set_stack_of_new_threads(kImpossibleStack);
    expect_the_bits_of_one_thread(4);
    EXPECT_EQ(threads_of_this_process(), 1);
  });
}

TEST(NoThreads, BeyondTheFirstUntilTheSystemRelents) {
  in_new_process([] {
    expect_the_bits_of_one_thread(2);
    const Index started = threads_of_this_process();
    set_stack_of_new_threads(kImpossibleStack);
    expect_the_bits_of_one_thread(4);
    EXPECT_EQ(threads_of_this_process(), started);

    set_stack_of_new_threads(kUsualStack);
    std::this_thread::sleep_for(std::chrono::seconds(1));  // the pool's delay before it asks again
    expect_the_bits_of_one_thread(4);
    EXPECT_EQ(threads_of_this_process(), started + 2);
  });
}

TEST(NoThreads, AreStartedByAProcessPinnedToOneProcessor) {
  in_new_process([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    expect_the_bits_of_one_thread(0);
    EXPECT_EQ(threads_of_this_process(), 1);
  });
}

TEST(NoThreads, AreLeftForTheFirstRunInALentWorkspaceToStart) {
  for (const Pass pass : {Pass::forward, Pass::grad_weight}) {
    in_new_process([&] {
      const Call call(layer(pass), Data::zero_mean);
      const Plan plan(layer(pass), {.threads = 3, .constant_weights = false});
      const std::optional<Weights> weights = call.weights();
      if (weights) plan.prepare(*weights);
      const detail::Buffer workspace(plan.workspace_bytes());
      const long before = Allocations::so_far().calls;
      call.run(plan, weights, {workspace.data(), workspace.size()});
      EXPECT_EQ(Allocations::so_far().calls, before);
    });
  }
}

// From now on, this process meets `verdict` when it passes all of `rights` to the system call.
void forbid(std::uint32_t call, std::uint32_t rights, std::uint32_t verdict) {
  std::array<sock_filter, 7> program{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, rights),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, rights, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, verdict),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter{program.size(), program.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, long{SECCOMP_MODE_FILTER}, &filter), 0);
}

// As systemd's MemoryDenyWriteExecute does.
void refuse_executable_memory() {
  forbid(SYS_mprotect, PROT_EXEC, SECCOMP_RET_ERRNO | EPERM);
}

class ExecutableMemory : public testing::Test {
  void SetUp() override {
    if (prctl(PR_GET_SECCOMP) < 0) GTEST_SKIP() << "this kernel has no seccomp";
#ifndef __x86_64__
    GTEST_SKIP() << "no code is generated for this processor";
#endif
  }
};

void expect_the_portable_kernels() {
  for (const Pass pass : kPasses) {
    const Plan plan(layer(pass));
    EXPECT_THAT(plan.explain(), HasSubstr("isa portable"));
    Call call(layer(pass), Data::zero_mean);
    EXPECT_EQ(call.result_of_plan(plan),
              call.result_of_plan(Plan(layer(pass), {.isa = Isa::portable})));
  }
}

TEST_F(ExecutableMemory, RefusedFromTheStartLeavesThePortableKernels) {
  in_new_process([] {
    refuse_executable_memory();
    expect_the_portable_kernels();
  });
}

TEST_F(ExecutableMemory, RefusedLaterLeavesThemToNewPlansAndOldPlansWorking) {
  in_new_process([] {
    Call call(layer(), Data::zero_mean);
    const Plan old(layer());
    const Elements expected = call.result_of_plan(old);
    refuse_executable_memory();
    detail::drop_cached_kernels();
    expect_the_portable_kernels();
    EXPECT_EQ(call.result_of_plan(old), expected);
  });
}

TEST_F(ExecutableMemory, RefusedIsReportedByTheProgram) {
#ifdef FALTUNG_PROGRAM
  in_new_process(
      [] {
        refuse_executable_memory();
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execl(FALTUNG_PROGRAM, "faltung", "info", nullptr);
        FAIL() << "cannot start " FALTUNG_PROGRAM;
      },
      "kernels +portable: the system refuses executable memory");
#else
  GTEST_SKIP() << "the program is not built";
#endif
}

TEST_F(ExecutableMemory, IsNeverWritable) {
  in_new_process([] {
    for (const std::uint32_t call : {SYS_mmap, SYS_mprotect, SYS_pkey_mprotect})
      forbid(call, PROT_WRITE | PROT_EXEC, SECCOMP_RET_KILL_PROCESS);
    EXPECT_EQ(detail::machine().target.isa, detail::machine().processor_isa);
    for (const Pass pass : kPasses) {
      for (const Problem& problem : threaded_layers({pass}))
        Call(problem, Data::constant).result_of_plan(Plan(problem));
    }
  });
}

}  // namespace
}  // namespace faltung::test
