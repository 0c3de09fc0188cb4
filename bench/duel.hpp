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
  double planning_seconds = 0;  // the median over the layers
  std::vector<LayerResult> layers;
};

struct Duel {
  SideResult ours;
  SideResult peer;
  double steal = 0;
};

Duel run_duel(const Case& which, const cli::Effort& effort);

// The cap under which oneDNN runs, if any.
std::string peer_isa(const cli::Settings& settings);

// How many times faster two of our threads are than one on a large layer, over the first second of
// a new process.
double measure_scaling(cli::Settings settings);

}  // namespace faltung::bench
