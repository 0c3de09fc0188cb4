// The suite on the emulator, what only an emulator can observe, and that it catches faulty kernels.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "faltung/faltung.hpp"
#include "gpu/emulator/emulator.hpp"
#include "gpu/emulator/matrix_unit.hpp"
#include "gpu/gpu_test.hpp"
#include "gpu/kernels/arithmetic.hpp"
#include "gpu/runtime/mirror.hpp"
#include "planner/planner.hpp"
#include "support/kinds.hpp"
#include "support/random.hpp"
#include "support/strides.hpp"

namespace faltung::test {

std::vector<Gpu> gpus() {
  std::vector<Gpu> all;
  all.reserve(kArchitectures.size());
  for (const Architecture& chip : kArchitectures)
    all.push_back({std::string(chip.name), chip.device, true});
  return all;
}

std::shared_ptr<void> engage(const Gpu& gpu) {
  return std::make_shared<Emulator>(
      *std::ranges::find(kArchitectures, gpu.name, &Architecture::name));
}

namespace {

using namespace detail::gpu;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

const Options kOnCuda{.device = Device::cuda};

template <class Word>
void check_division() {
  using Signed = std::make_signed_t<Word>;
  constexpr Signed kMost = std::numeric_limits<Signed>::max();
  Random random(1);
  std::vector<Signed> divisors{kMost, kMost - 1, 641, 6700417};
  for (Signed power = 2; power < kMost / 2; power *= 2) {
    const auto between = static_cast<Signed>(random.uniform(1, 1.99) * static_cast<double>(power));
    divisors.insert(divisors.end(),
                    {power - 1, power, power + 1, between, 2 * power, 2 * power + 1});
  }
  for (const Signed value : divisors) {
    const Divisor<Word> divisor(value);
    const Signed last_multiple = kMost / value * value;
    for (const Signed n : {Signed{0}, value - 1, value, last_multiple - 1, last_multiple, kMost}) {
      ASSERT_EQ(quotient(n, divisor), n / value) << n << " / " << value;
    }
  }
}

TEST(Division, IsExactUpToItsLimits) {
  check_division<std::uint32_t>();
  check_division<std::uint64_t>();
}

TEST(Running, WithLentMemoryOnlyQueuesWorkOnTheCallersStream) {
  Emulator emulator(kArchitectures[0]);
  int token = 0;
  Stream stream = &token;
  for (const Pass pass : kPasses) {
    const Problem problem = with_kind(Problem::parse("mb2_ic9oc5_ih6kh3sh2ph1"), {pass});
    std::vector<float> x(element_count(problem.x_shape()));
    std::vector<float> w(element_count(problem.w_shape()));
    std::vector<float> y(element_count(problem.y_shape()));
    Mirror mirror(Device::cuda);
    const std::array views{mirror.output(x), mirror.output(w), mirror.output(y)};
    for (const detail::Bid& bid : detail::survey(problem, kOnCuda)) {
      for (const detail::Candidate& candidate : bid.offer.candidates) {
        for (const bool constant : {true, false}) {
          const Plan plan =
              detail::make_plan(problem, {.device = Device::cuda, .constant_weights = constant},
                                *bid.solver, candidate);
          const Weights weights = Weights::borrow(views[1], mirror.extras({}));
          if (pass != Pass::grad_weight) plan.prepare(weights, {}, stream);
          std::byte* const memory = emulator.allocate(plan.workspace_bytes());
          const RunExtras extras{.workspace = {memory, plan.workspace_bytes()}, .stream = stream};
          emulator.take_log();
          if (pass == Pass::forward) plan.run(views[0], weights, views[2], extras);
          if (pass == Pass::grad_input) plan.run(views[2], weights, views[0], extras);
          if (pass == Pass::grad_weight) plan.run(views[0], views[2], views[1], {}, extras);
          const Emulator::Log log = emulator.take_log();
          EXPECT_EQ(log.allocations + log.waits, 0) << detail::label(plan);
          EXPECT_EQ(log.streams, std::set{stream}) << detail::label(plan);
          emulator.release(memory);
        }
      }
    }
  }
  EXPECT_EQ(emulator.live_allocations(), 0);
}

TEST(Running, TakesOnlyMemoryOfTheCurrentGpu) {
  Emulator emulator(kArchitectures[0]);
  const Plan plan(Problem::conv({1, 1, 2}, {1, 1, 1}), kOnCuda);
  const std::vector<float> x{1, 2};
  const std::vector<float> w{3};
  std::vector<float> y{7, 7};
  Mirror first(Device::cuda);
  const ConstView stray = first.input(x);
  const Weights stray_weights(first.input(w), first.extras({}));

  emulator.select(1);
  Mirror second(Device::cuda);
  const ConstView input = second.input(x);
  const Weights weights(second.input(w), second.extras({}));
  const View output = second.output(y);
  const auto names = [](const std::string& name) {
    return ThrowsMessage<InvalidArgument>(
        StartsWith(name + " points at memory of GPU 0; it must point at memory of GPU 1"));
  };
  EXPECT_THAT([&] { plan.run(stray, weights, output); }, names("input"));
  EXPECT_THAT([&] { plan.run(input, stray_weights, output); }, names("weights"));
  EXPECT_THAT([&] { convert(stray, output, kOnCuda); }, names("from"));
  second.fetch();
  EXPECT_EQ(y, (std::vector<float>{7, 7}));

  plan.run(input, weights, output);
  second.fetch();
  EXPECT_EQ(y, (std::vector<float>{3, 6}));
}

// A chip without matrix cores would launch their kernels, which are empty there.
TEST(Running, RefusesAPlanForAnotherModelOfGpu) {
  const auto plan_for_gfx90a = [](Pass pass) {
    const Emulator emulator(kArchitectures[1]);
    const Problem problem = Problem::parse("mb1_ic1oc1_iw1kw1");
    return Plan(with_kind(problem, {.pass = pass, .compute = DType::f16}),
                {.algorithm = Algorithm::direct, .device = Device::hip});
  };
  const Plan forward = plan_for_gfx90a(Pass::forward);
  const Plan gradient = plan_for_gfx90a(Pass::grad_weight);

  Emulator gfx1030(kArchitectures[2]);
  std::array<std::vector<float>, 3> values{{{1}, {2}, {3}}};
  Mirror mirror(Device::hip);
  const View x = mirror.output(values[0]);
  const View w = mirror.output(values[1]);
  const View y = mirror.output(values[2]);
  const auto refused = ThrowsMessage<InvalidArgument>(HasSubstr("made for another model"));
  EXPECT_THAT([&] { forward.run(x, Weights::borrow(w, mirror.extras({})), y); }, refused);
  EXPECT_THAT([&] { gradient.run(x, y, w, {}); }, refused);
  EXPECT_EQ(gfx1030.take_log().launches, 0);
}

TEST(Planning, WorkspaceStaysBoundedAndLimitsAreNamed) {
  Architecture h100 = kArchitectures[0];
  h100.chip = {132, 227 << 10, MatrixUnit::mma_sync};
  const Emulator emulator(h100);
  for (const Pass pass : kPasses) {
    // The column matrix would hold 5.5e9 elements.
    const Problem problem =
        with_kind(Problem::parse("mb1_ic512oc512_id4kd3pd1_ih240kh3ph1_iw416kw3pw1"), {pass});
    for (const detail::Bid& bid : detail::survey(problem, kOnCuda)) {
      for (const detail::Candidate& candidate : bid.offer.candidates) {
        EXPECT_LE(detail::make_plan(problem, kOnCuda, *bid.solver, candidate).workspace_bytes(),
                  64 << 20);
      }
    }
  }
  EXPECT_THAT([] { Plan(Problem::parse("mb1_ic1oc1_iw1073741824kw1"), kOnCuda); },
              ThrowsMessage<Unsupported>(HasSubstr("fewer than 2^30")));
  EXPECT_THAT(
      [] {
        Plan(Problem::parse("ic1oc1_iw4kw1"),
             {.algorithm = Algorithm::reference, .device = Device::cuda});
      },
      ThrowsMessage<Unsupported>(HasSubstr("only on the cpu")));
}

// Pages that cost nothing until they are touched.
struct SparseFloats {
  std::span<float> all;

  SparseFloats(Emulator& emulator, std::size_t count)
      : all(static_cast<float*>(mmap(nullptr, 4 * count, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
            count) {
    emulator.adopt(std::as_writable_bytes(all));
  }
  ~SparseFloats() { munmap(all.data(), all.size_bytes()); }
};

TEST(Running, IsRightAtBothEndsOfMoreThan2To32Pixels) {
  Architecture large = kArchitectures[0];
  large.chip = {132, 227 << 10, MatrixUnit::mma_sync};
  Emulator emulator(large);
  emulator.run_only_ends(1);
  constexpr Index kPixels = Index{5} << 30;
  const Problem problem = Problem::conv({5, 2, 1024, 1024, 1024}, {1, 2, 1, 1, 1});
  const SparseFloats x(emulator, 2 * kPixels);
  const SparseFloats y(emulator, kPixels);
  if (x.all.data() == MAP_FAILED || y.all.data() == MAP_FAILED) GTEST_SKIP() << "cannot map 60 GiB";
  x.all.front() = 3;
  x.all.back() = 5;
  const std::vector<float> w{2, 7};
  Mirror mirror(Device::cuda);
  const Weights weights = Weights::borrow(mirror.input(w), mirror.extras({}));
  for (const Algorithm algorithm : {Algorithm::direct, Algorithm::planar}) {
    y.all.front() = y.all.back() = 0;
    Plan(problem, {.algorithm = algorithm, .device = Device::cuda}).run(x.all, weights, y.all);
    EXPECT_EQ(y.all.front(), 6);
    EXPECT_EQ(y.all.back(), 35);
  }

  y.all.back() = 0;
  im2col({x.all.data() + kPixels, {5, 1, 1024, 1024, 1024}}, y.all, {{1, 1, 1}}, kOnCuda);
  EXPECT_EQ(y.all.back(), 5);
}

// Runs 128 threads of `Body`, which report through their spec.
template <class Body>
int wrong_threads(const Architecture& architecture = kArchitectures[0]) {
  int wrong = 0;
  int* const spec = &wrong;
  run_block(architecture, *static_cast<const Entry*>(entry<Body>()),
            {Kernel::convert, static_cast<const void*>(&spec), 0, 1, 128, 128 * 16}, 0);
  return wrong;
}

template <auto kBody>
struct Probe {
  using Spec = int*;
  static constexpr int kMostThreads = 128;
  static void run(int* wrong, Index /*block*/, std::byte* shared) {
    *wrong += kBody(reinterpret_cast<Words4*>(shared), thread_index()) ? 0 : 1;
  }
};

template <bool kWithBarrier>
bool reads_another_wave(Words4* shared, int thread) {
  shared[thread][0] = 1;
  if (kWithBarrier) barrier();
  return shared[thread ^ 64][0] == 1;
}

template <int kPending>
bool reads_own_copy(Words4* shared, int thread) {
  static const Words4 source{{1, 2, 3, 4}};
  finish_copy(copy_async(reinterpret_cast<std::byte*>(shared + thread),
                         reinterpret_cast<const std::byte*>(&source), 8));
  commit_copies();
  wait_copies<kPending>();
  const bool landed = shared[thread][1] == 2 && shared[thread][2] == 0;
  wait_copies<0>();
  return landed;
}

bool some_skip_the_barrier(Words4* /*shared*/, int thread) {
  if (thread != 70) barrier();
  return true;
}

bool half_a_wave_shuffles(Words4* /*shared*/, int thread) {
  return thread >= 32 || shuffle_xor(thread, 1) == (thread ^ 1);
}

TEST(TheEmulator, TruncatesAsATensorCoreDoes) {
  const auto sum = [](float start, float term) {
    MatrixProduct<float, 16, 8> product{};
    std::ranges::fill(product.a[0], term);
    for (auto& row : product.b) row[0] = 1;
    product.d[0][0] = start;
    product.multiply();
    return product.d[0][0];
  };
  EXPECT_EQ(sum(1, 0x1p-24F), 1 + 0x1p-20F);  // one bit beyond an f32's is kept
  EXPECT_EQ(sum(1, 0x1.fp-25F), 1);
  EXPECT_EQ(sum(-1, -0x1.fp-24F), -1 - 0x1p-20F);
  EXPECT_EQ(sum(0, 0x1.fp-25F), 0x1.fp-21F);
}

TEST(TheEmulator, ExposesFaultyKernels) {
  EXPECT_EQ(wrong_threads<Probe<reads_another_wave<true>>>(), 0);
  EXPECT_EQ(wrong_threads<Probe<reads_another_wave<false>>>(), 64);
  EXPECT_EQ(wrong_threads<Probe<reads_own_copy<0>>>(), 0);
  EXPECT_EQ(wrong_threads<Probe<reads_own_copy<1>>>(), 128);
  EXPECT_THAT([] { wrong_threads<Probe<some_skip_the_barrier>>(); },
              ThrowsMessage<Error>(HasSubstr("barrier")));
  EXPECT_EQ(wrong_threads<Probe<half_a_wave_shuffles>>(), 0);
  EXPECT_THAT([] { wrong_threads<Probe<half_a_wave_shuffles>>(kArchitectures[1]); },
              ThrowsMessage<Error>(HasSubstr("only some lanes")));
}

}  // namespace
}  // namespace faltung::test
