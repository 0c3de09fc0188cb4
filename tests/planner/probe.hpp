// A solver that computes nothing and records what it is given.
#pragma once

#include <array>
#include <functional>

#include "planner/planner.hpp"

namespace faltung::detail {

struct Probe {
  std::string format = "probe";
  Footprint footprint = {.scratch = 100, .shared = 100, .packed = 100};
  std::function<void(const Operands&)> on_run = [](const Operands&) {};

  Index built_batch = -1;
  int built_threads = 0;
  int packs = 0;
  int runs = 0;

  Candidate candidate(std::string variant = "", double cycles = 1);

  Plan plan(const Problem& problem, const Options& options = {}) {
    return make_plan(problem, options, Solver{"probe", Algorithm::direct, nullptr}, candidate());
  }
};

// Fills each block that it asks for, so that any two that overlap spoil the packing's mark.
class ProbeRoutine final : public Routine {
 public:
  static constexpr std::byte kPacked{0x5a};

  explicit ProbeRoutine(Probe& probe) : probe_(&probe), format_(probe.format) {}

  Footprint footprint() const override { return probe_->footprint; }
  std::string packing_format() const override { return format_; }
  std::string describe() const override { return "no blocks"; }

  void pack(const Filter& /*filter*/, std::byte* packed, Team& /*team*/) const override {
    ++probe_->packs;
    std::fill_n(packed, footprint().packed, kPacked);
  }

  void run(const Operands& operands, Team& team) const override {
    ++probe_->runs;
    std::fill_n(operands.shared, footprint().shared, std::byte{1});
    team.for_each(8, [this](Index /*task*/, std::byte* scratch) {
      std::fill_n(scratch, footprint().scratch, std::byte{2});
    });
    probe_->on_run(operands);
  }

 private:
  Probe* probe_;
  std::string format_;
};

inline Candidate Probe::candidate(std::string variant, double cycles) {
  return {std::move(variant), cycles, [this](const Conv& conv, int threads) {
            built_batch = conv.batch;
            built_threads = threads;
            return std::make_unique<ProbeRoutine>(*this);
          }};
}

}  // namespace faltung::detail
