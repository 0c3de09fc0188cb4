// What only the input gradient meets: padding that folds back, on inputs cut into several chunks.

#include "support/kinds.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

constexpr std::array kFoldingModes{PaddingMode::reflect, PaddingMode::replicate,
                                   PaddingMode::circular, PaddingMode::symmetric};

Problem gradient_of(const std::string& layer, PaddingMode mode) {
  Problem problem = Problem::parse(layer + " pass=grad_input");
  problem.padding_mode = mode;
  return problem;
}

class Chunks : public SolverTest {
 protected:
  // One layout for each mode, in turn.
  void check_every_mode(const std::string& layer) {
    for (std::size_t i = 0; i < kFoldingModes.size(); ++i) {
      Problem problem = gradient_of(layer, kFoldingModes[i]);
      problem.layout = i % 2 == 0 ? Layout::channels_first : Layout::channels_last;
      check(problem);
    }
  }
};

TEST_P(Chunks, WideDilation) {
  check_every_mode("mb2_ic5oc3_ih21kh3dh15ph17_iw26kw2sw3dw30pw20");
  check_every_mode("mb1_ic2oc2_ih300kh3dh119ph120_iw240kw3dw99pw101");
}

// With two threads, each takes whole chunks.
TEST_P(Chunks, ManySamples) {
  Problem problem = gradient_of("mb8_ic3oc1_ih180kh3sh2ph1", PaddingMode::reflect);
  problem.residual = Dims{};
  check(problem, Handover{.in_place = true, .threads = 2});
}

FALTUNG_TEST_EVERY_SOLVER(Chunks);

TEST(ChunksOfAuto, WorkspaceDoesNotGrowWithTheDilation) {
  constexpr Index kMostBytes = Index{16} << 20;
  for (const char* layer :
       {"mb1_ic2048oc256_ih65kh3dh35ph36", "mb4_ic256oc256_ih1000kh3dh299ph300",
        "g512mb1_ic512oc512_ih200kh5dh39ph80", "mb1_ic64oc64_id100kd3sd2dd23pd24",
        "mb1_ic512oc512_iw100000kw2dw16383pw16384"}) {
    for (const PaddingMode mode : kFoldingModes) {
      for (const Problem& problem : in_every_layout(gradient_of(layer, mode))) {
        EXPECT_LE(Plan(problem, {.threads = 2}).workspace_bytes(), kMostBytes)
            << problem.to_string();
      }
    }
  }
}

TEST(ChunksOfAuto, WeightsAreKeptOnce) {
  const Problem problem = gradient_of("mb1_ic256oc256_ih28kh3ph1", PaddingMode::reflect);
  const double plain = element_count(problem.w_shape()) * sizeof(float);
  EXPECT_LE(Plan(problem, {.algorithm = Algorithm::direct}).packed_bytes(), 1.01 * plain);
}

}  // namespace
}  // namespace faltung::test
