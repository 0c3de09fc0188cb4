// Takes the measurements of the comparison, from two processes in turn.
#pragma once

#include <string>
#include <vector>

#include "harness/timing.hpp"
#include "layouts.hpp"

namespace faltung::bench {

struct LayerResult {
  std::string label;
  cli::Rounds time;
  double error = 0;
  bool passed = false;
};

struct SideResult {
  std::string version;
  cli::Rounds planning;  // the median over the layers
  std::vector<LayerResult> layers;
};

struct Duel {
  SideResult ours;
  SideResult peer;
  Index rounds = 0;
  double steal = 0;
};

// Adds rounds beyond `effort` until `budget` seconds have passed. A machine's speed drifts, and
// with many short turns both sides get to see it at its best.
Duel run_duel(const Case& which, const cli::Effort& effort, double budget);

// The cap under which oneDNN runs, if any.
std::string peer_isa(const cli::Settings& settings);

// How many times faster two of our threads are than one on a large layer, over the first second of
// a new process.
double measure_scaling(cli::Settings settings);

}  // namespace faltung::bench
