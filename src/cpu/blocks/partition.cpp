#include "cpu/blocks/partition.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "core/message.hpp"
#include "cpu/blocks/cost.hpp"

namespace faltung::detail {
namespace {

// Dimensions are the samples, the axes and the parts, in that order.
template <class Shape>
auto& along(Shape& shape, int dimension) {
  if (dimension == 0) return shape.samples;
  return dimension <= kAxes ? shape.outputs[dimension - 1] : shape.parts;
}

Index phases_along(const Space& space, int dimension) {
  return dimension >= 1 && dimension <= kAxes ? space.phases[dimension - 1] : 1;
}

// Of what as many boxes of the largest shape would hold.
template <class Counts>
double filled_share(const Counts& granules, const Counts& pieces) {
  double share = 1;
  for (std::size_t d = 0; d < pieces.size(); ++d)
    share *= 1.0 * granules[d] / round_up(granules[d], pieces[d]);
  return share;
}

// Threads never run quite in step. The one that is done first waits for this share of a task.
constexpr double kIdleShare = 0.15;
// Beyond this many tasks for each thread, finer ones cannot balance the load any better.
constexpr double kAmpleTasks = 32;

}  // namespace

// Starts from one box and halves it again and again, each time along the dimension where that adds
// the least work.
Partition::Partition(const Space& space, Estimate estimate, Index cache_bytes, int threads)
    : space_(space) {
  struct Trial {
    Pieces pieces;
    BoxShape shape;
    double tasks;
    TaskCost cost;
    double work() const { return tasks * (cost.cycles + cost::kTask); }
  };
  Trial now{.pieces = {}, .shape = space.whole, .tasks = 1, .cost = {}};
  Pieces granules{};
  for (int d = 0; d < kDimensions; ++d) {
    Index& size = along(now.shape, d);
    size = ceil_div(std::max<Index>(size, 1), phases_along(space, d));
    granules[d] = ceil_div(size, along(space.granule, d));
    now.pieces[d] = 1;
    now.tasks *= phases_along(space, d);
  }
  now.cost = estimate(now.shape);

  while (true) {
    const bool too_large = now.cost.bytes > cache_bytes;
    std::optional<Trial> next;
    double least_loss = std::numeric_limits<double>::infinity();
    const bool wants_tasks = threads > 1 && now.tasks < kAmpleTasks * threads;
    for (int d = 0; d < kDimensions && (too_large || wants_tasks); ++d) {
      if (now.pieces[d] == granules[d]) continue;
      Trial trial = now;
      trial.pieces[d] = std::min(2 * now.pieces[d], granules[d]);
      trial.tasks = now.tasks / now.pieces[d] * trial.pieces[d];
      along(trial.shape, d) = ceil_div(granules[d], trial.pieces[d]) * along(space.granule, d);
      trial.cost = estimate(trial.shape);
      const double gain = too_large ? 1 - trial.cost.bytes / now.cost.bytes : 1;
      const double loss = (trial.work() - now.work()) / gain;
      if (gain > 0 && loss < least_loss) {
        least_loss = loss;
        next = trial;
      }
    }

    const double rounds = std::ceil(now.tasks / threads) + (threads > 1 ? kIdleShare : 0);
    const double time = rounds * (now.cost.cycles + cost::kTask);
    if ((!too_large || !next) && time < time_) {
      time_ = time;
      pieces_ = now.pieces;
      shape_ = now.shape;
      cycles_ = now.work() * filled_share(granules, now.pieces);
    }
    if (!next || (!too_large && next->work() / threads > time_)) return;
    now = *next;
  }
}

Index Partition::tasks() const {
  Index count = 1;
  for (int d = 0; d < kDimensions; ++d) count *= pieces_[d] * phases_along(space_, d);
  return count;
}

Box Partition::box(Index task) const {
  std::array<Stretch, kDimensions> cut;
  for (int i = kDimensions - 1; i >= 0; --i) {
    const int d = space_.parts_outermost ? (i + kDimensions - 1) % kDimensions : i;
    const Index phases = phases_along(space_, d);
    const Index pieces = pieces_[d];
    if (pieces * phases == 1) {
      cut[d] = {0, along(space_.whole, d), 1};
      continue;
    }
    const Index piece = task % pieces;
    const Index phase = task / pieces % phases;
    task /= pieces * phases;

    const Index size = ceil_div(along(space_.whole, d) - phase, phases);
    const Index granule = along(space_.granule, d);
    const Index granules = ceil_div(size, granule);
    // Long and short pieces alternate, so that each thread's run of tasks gets its share of both.
    const auto edge = [&](Index p) {
      return std::min(size, (p * (granules / pieces) + p * (granules % pieces) / pieces) * granule);
    };
    cut[d] = {phase + edge(piece) * phases, edge(piece + 1) - edge(piece), phases};
  }
  const auto range = [](const Stretch& s) { return Range{s.first, s.first + s.count}; };
  return {range(cut[0]), {cut[1], cut[2], cut[3]}, range(cut[4])};
}

std::string Partition::describe() const {
  return concat(tasks(), " tasks of ", shape_.samples, "x", shape_.outputs[0], "x",
                shape_.outputs[1], "x", shape_.outputs[2], " positions by ", shape_.parts);
}

Index dilation_phases(const Axis& axis) {
  if (axis.kernel == 1) return 1;
  return std::min(axis.dilation / std::gcd(axis.stride, axis.dilation), axis.output());
}

}  // namespace faltung::detail
