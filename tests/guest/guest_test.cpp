// Every solver, and every call without a plan, is a good guest in its host's memory and threads.

#include <latch>

#include "cpu/code.hpp"
#include "faltung/faltung.hpp"
#include "guest/host.hpp"
#include "runtime/backward_executor.hpp"
#include "runtime/buffer.hpp"
#include "runtime/machine.hpp"
#include "support/allocations.hpp"
#include "support/call.hpp"
#include "support/judge.hpp"
#include "support/solver_test.hpp"
#include "support/sparse_memory.hpp"
#include "support/strides.hpp"

namespace faltung::test {
namespace {

using detail::Candidate;
using enum DType;

constexpr std::array kFloatKinds{Kind{Pass::forward}, Kind{Pass::grad_input},
                                 Kind{Pass::grad_weight}};
constexpr std::array kOtherKinds{Kind{Pass::forward, bf16, bf16, bf16},
                                 Kind{Pass::forward, f32, s8, f32}, Kind{Pass::forward, u8, s8, u8},
                                 Kind{Pass::grad_input, f16, f16, f16},
                                 Kind{Pass::grad_weight, bf16, f32, bf16}};

class Guest : public SolverTest {
 protected:
  using Check = detail::FunctionRef<void(const Problem&, const Candidate&, Call&)>;

  void for_each_call(std::span<const Kind> some_kinds, const Options& options, Check check) {
    for (const Kind& kind : some_kinds) {
      for (const Problem& problem : threaded_layers(kind)) {
        std::optional<Call> call;
        for_each_candidate(problem, options, "zero-mean data", [&](const Candidate& candidate) {
          if (!call) call.emplace(problem, Data::zero_mean);
          check(problem, candidate, *call);
        });
      }
    }
  }
};

TEST_P(Guest, AllocatesNothingInALentWorkspace) {
  for (const bool constant : {true, false}) {
    const Options options = options_for({.constant_weights = constant});
    const auto check = [&](const Problem& problem, const Candidate& candidate, Call& call) {
      const Plan plan = plan_for(problem, options, candidate);
      const std::optional<Weights> weights = call.weights();
      if (weights) plan.prepare(*weights);
      const detail::Buffer workspace(plan.workspace_bytes());
      // A new thread has no memory left over from earlier runs.
      on_new_threads(1, [&](int) {
        const long before = Allocations::so_far().calls;
        call.run(plan, weights, {workspace.data(), workspace.size()});
        EXPECT_EQ(Allocations::so_far().calls, before) << problem.to_string();
      });
    };
    for_each_call(kFloatKinds, options, check);
    if (constant) for_each_call(kOtherKinds, options, check);
  }
}

TEST_P(Guest, NeitherHeedsNorChangesTheFloatModeOfLentThreads) {
  const Options alone = options_for({.threads = 1});
  Options lent = options_for({.threads = 0});
  const auto check = [&](const Problem& problem, const Candidate& candidate, Call& call) {
    const Elements expected = call.result_of_plan(plan_for(problem, alone, candidate));
    lent.executor = std::make_shared<HostExecutor>();
    in_odd_float_mode([&] { call.run(plan_for(problem, lent, candidate), call.weights()); });
    EXPECT_TRUE(same_bits(problem, call.take_result(), expected));

    lent.executor = std::make_shared<detail::BackwardExecutor>(5);
    EXPECT_TRUE(
        same_bits(problem, call.result_of_plan(plan_for(problem, lent, candidate)), expected))
        << "with the tasks run one by one";
  };
  for_each_call(kFloatKinds, alone, check);
  for_each_call(kOtherKinds, alone, check);
}

// The threads race to pack the weights, to claim the pool and to fill the cache of kernels.
TEST_P(Guest, ServesManyThreadsWithOnePlanAndOneWeights) {
  constexpr int kCallers = 4;
  const Options options = options_for({.threads = 3});
  const auto check = [&](const Problem& problem, const Candidate& candidate, Call& call) {
    const Plan plan = plan_for(problem, options, candidate);
    const Elements expected = call.result_of_plan(plan);
    const std::optional<Weights> weights = call.weights();
    detail::drop_cached_kernels();
    std::latch ready(kCallers);
    on_new_threads(kCallers, [&](int caller) {
      Tensor output = call.new_output();
      ready.arrive_and_wait();
      call.run_into(output, caller < 2 ? plan : plan_for(problem, options, candidate), weights);
      EXPECT_TRUE(same_bits(problem, output.elements(), expected)) << problem.to_string();
    });
  };
  for_each_call(kFloatKinds, options, check);
}

// ISAs between the portable and the best one differ from that only inside their kernels.
std::vector<SolverOnIsa> solvers_with_and_without_generated_code() {
  std::vector<SolverOnIsa> subjects = solvers_on_isas();
  std::erase_if(subjects, [](const SolverOnIsa& subject) {
    return subject.isa != Isa::portable && subject.isa != detail::machine().target.isa;
  });
  return subjects;
}

INSTANTIATE_TEST_SUITE_P(, Guest, testing::ValuesIn(solvers_with_and_without_generated_code()),
                         testing::PrintToStringParamName());

// im2col, col2im, pack_weights and convert, one after the other. They round, and meet subnormals.
class Moves {
 public:
  explicit Moves(Index size) : shape_{1, 16, size, size}, x_(16 * size * size) {
    Random random(1);
    for (float& value : x_)
      value = static_cast<float>(random.uniform(-1, 1) * random.pick({1.0, 1e-39}));
  }

  void run(ColumnOrder order, const Options& options) {
    const Columns columns{
        {3, 3}, {.padding = 1, .padding_mode = PaddingMode::constant, .pad_value = 0.7}, {order}};
    const ConstView x(x_.data(), shape_);
    im2col(x, matrix_, columns, options);
    col2im(matrix_, View(folded_.data(), shape_), columns, Store::overwrite, options);
    pack_weights(x, View(packed_.data(), bf16, {std::ssize(x_)}), {order}, options);
    convert(x, View(converted_.data(), bf16, shape_), options);
  }

  bool operator==(const Moves&) const = default;

 private:
  Dims shape_;
  std::vector<float> x_;
  std::vector<float> matrix_ = std::vector<float>(9 * x_.size());
  std::vector<float> folded_ = x_;
  std::vector<std::uint16_t> packed_ = std::vector<std::uint16_t>(x_.size());
  std::vector<std::uint16_t> converted_ = packed_;
};

constexpr std::array kOrders{ColumnOrder::channel_major, ColumnOrder::batch_inner,
                             ColumnOrder::tap_major, ColumnOrder::blocked4};

TEST(GuestMoves, NeitherHeedNorChangeTheFloatModeOfAnyThread) {
  for (const ColumnOrder order : kOrders) {
    Moves expected(96);
    expected.run(order, {.threads = 1});
    on_new_threads(3, [&](int caller) {
      const auto executor = caller == 0 ? std::make_shared<HostExecutor>() : nullptr;
      Moves moves(96);
      in_odd_float_mode([&] { moves.run(order, {.threads = 3, .executor = executor}); });
      EXPECT_TRUE(moves == expected);
      EXPECT_TRUE(!executor || executor->most_tasks == HostExecutor::kWorkers);
    });
  }
}

TEST(GuestMoves, AllocateLittleAndOnlyOnce) {
  Moves moves(512);  // the image takes 16 MiB
  on_new_threads(1, [&](int) {
    for (const ColumnOrder order : kOrders) {
      const Allocations before = Allocations::so_far();
      moves.run(order, {.threads = 2});
      const Allocations first = Allocations::so_far();
      EXPECT_LE(first.bytes - before.bytes, 8 << 20);
      moves.run(order, {.threads = 2});
      EXPECT_EQ(Allocations::so_far().calls, first.calls);
    }
  });
}

TEST(GuestPlans, ShareOutALargeSampleAndKeepNoCopyOfIt) {
  for (const Pass pass : kPasses) {
    for (Problem problem : threaded_layers({pass})) {
      problem.batch = 1;
      problem.axes[0].size *= 100'000'000 / multiply_adds(problem);
      SCOPED_TRACE(problem.to_string());
      const auto executor = std::make_shared<HostExecutor>();
      const Plan plan(problem, {.executor = executor});
      EXPECT_LE(plan.packed_bytes(), 1 << 20);
      const SparseFloats x(element_count(problem.x_shape()));
      const SparseFloats w(element_count(problem.w_shape()));
      const SparseFloats y(element_count(problem.y_shape()));
      const Weights weights = Weights::borrow(w.all());
      if (pass != Pass::grad_weight) plan.prepare(weights);
      executor->most_tasks = 0;
      switch (pass) {
        case Pass::forward: plan.run(x.all(), weights, y.all()); break;
        case Pass::grad_input: plan.run(y.all(), weights, x.all()); break;
        case Pass::grad_weight: plan.run(x.all(), y.all(), w.all(), {}); break;
      }
      EXPECT_GE(executor->most_tasks, 2);
    }
  }
}

TEST(GuestPlans, LeaveAtMost512KernelsBehind) {
  using namespace detail;
  const Isa isa = machine().target.isa;
  if (isa == Isa::portable) GTEST_SKIP() << "no code is generated here";
  std::vector<std::weak_ptr<const CodePages>> pages;
  for (Index step = 1; step <= 1200; ++step) {
    CodeBatch batch;
    const auto code = CodeBatch::code_for({{isa, Arithmetic::f32}, TileSpec{.a_step = step}});
    batch.seal();
    pages.emplace_back(code->pages);
  }
  EXPECT_FALSE(pages.back().expired());
  EXPECT_LE(std::ranges::count(pages, false, &std::weak_ptr<const CodePages>::expired), 512);
}

}  // namespace
}  // namespace faltung::test
