// Direct convolution on the tile kernel: rows are output positions, columns are output channels.
#include "cpu/solvers/direct.hpp"

#include "core/message.hpp"
#include "cpu/blocks/weights.hpp"
#include "cpu/blocks/cost.hpp"
#include "cpu/blocks/outlet.hpp"
#include "cpu/blocks/panels.hpp"
#include "cpu/blocks/regions.hpp"
#include "cpu/blocks/scratch.hpp"
#include "cpu/solvers/forward.hpp"
#include "cpu/solvers/solvers.hpp"

namespace faltung::detail {
namespace {

// Two cache lines of each pixel, which makes runs long enough to hide their set-up.
constexpr Index kMinStepChannels = 2 * kLineFloats;

// A box's parts are the panels of all groups.
struct Scheme {
  Conv conv;
  Backend backend;
  bool gathers;
  bool skips_padding;
  Index3 phases = {1, 1, 1};
  Steps steps{conv, kMaxChain, kMinStepChannels};
  Panels panels{backend, conv.group_out};
  Outlet outlet{conv, Along::channels};
  double valid = skips_padding ? valid_share(conv.axes[0]) * valid_share(conv.axes[1]) *
                                     valid_share(conv.axes[2])
                               : 1;
  Index3 borders = {most_regions(conv.axes[0], kMaxChain), most_regions(conv.axes[1], kMaxChain),
                    most_regions(conv.axes[2], kMaxChain)};
  Index border_columns = conv.axes[2].output() - interior(conv.axes[2]).size();

  Index group_floats() const { return conv.group_in * conv.taps() * panels.total_width(); }
  bool keeps_sums() const { return steps.count() > 1 || !outlet.in_place(); }
  // With one step, each panel is drained before the next begins.
  Index live_panels(const BoxShape& shape) const {
    return steps.count() > 1 ? std::min(shape.parts, panels.count()) : 1;
  }

  Inlet gathering(const BoxShape& shape) const {
    std::array<Cells, kAxes> cells;
    for (int a = 0; a < kAxes; ++a) {
      cells[a] = Cells::compact(conv.axes[a], {0, shape.outputs[a], phases[a]}, steps.taps()[a]);
    }
    // Short pixels lie packed, so that a row of taps is one run.
    const Index channels = steps.channels();
    const Index pitch = channels > 4 * kLineFloats ? odd_pitch(channels) : channels;
    return Inlet::gathered(cells, Pitches::of_pixels(shape.samples, sizes_of(cells), pitch));
  }

  double regions(const BoxShape& shape) const {
    double count = 1;
    for (int a = 0; a < kAxes && skips_padding; ++a) count *= std::min(borders[a], shape.outputs[a]);
    return count;
  }

  TaskCost estimate(const BoxShape& shape) const {
    const Inlet inlet = gathering(shape);
    const double positions = shape.positions();
    const double terms = valid * conv.group_in * conv.taps();
    const double groups = ceil_div(shape.parts, panels.count());
    const double width = static_cast<double>(panels.total_width()) / panels.count();

    // A column at the border is a region of its own, with short tiles if the box has few rows.
    const double border = skips_padding ? 1.0 * border_columns / conv.axes[2].output() : 0;
    const double term = (1 - border) * panels.term_cycles(positions) +
                        border * shape.outputs[2] * panels.term_cycles(shape.rows());
    const double panel = terms * term + steps.count() * panels.store_cycles(positions);
    const double weights = terms * width * cost::kFromL3;
    const double input = inlet.cycles(conv, Along::channels, shape.samples, steps.channels(),
                                      backend.lanes());
    const double drain = outlet.cycles(shape, std::min<Index>(width, conv.group_out), backend.lanes());
    // Input that is read in place arrives partly behind the arithmetic.
    const double cycles = shape.parts * (cost::overlapped(panel, weights) + drain) +
                          groups * steps.count() * input * (gathers ? 1 : 0.5) + 4 * positions;

    const double sums = keeps_sums() ? positions * live_panels(shape) * panels.widest() : 0;
    const double lists = positions * sizeof(TileRow) +
                         regions(shape) * (sizeof(Region) + steps.tap_count() * sizeof(TileSegment));
    return {cycles, (inlet.pitches().floats + sums) * sizeof(float) + lists};
  }

  Partition partition(int threads) const {
    // Each thread should have to read as little as possible of whichever operand is larger.
    const double inputs = static_cast<double>(conv.batch) * conv.positions() * conv.group_in;
    const Space space{.whole = {conv.batch, conv.outputs(), conv.groups * panels.count()},
                      .parts_outermost = group_floats() > inputs};
    return {space, [this](const BoxShape& shape) { return estimate(shape); },
            backend.target().l2_bytes / 2, threads};
  }
};

// Weights are packed as [group][step][panel][tap][channel][width].
class Direct final : public BoxRoutine, Scheme {
 public:
  Direct(const Scheme& scheme, int threads) : Direct(scheme, scheme.partition(threads)) {}

  Direct(const Scheme& scheme, const Partition& tasks)
      : Scheme(scheme),
        partition_(tasks),
        inlet_(gathers ? gathering(partition_.shape()) : Inlet::in_place(conv, phases)),
        kernels_(backend, panels, {.a_step = inlet_.pitches().channel, .finish = outlet.finish()}) {
    const BoxShape& shape = partition_.shape();
    Index region_count = 1;
    for (int a = 0; a < kAxes && skips_padding; ++a) {
      region_count *= most_regions(conv.axes[a], shape.outputs[a]);
    }
    sums_pitches_ = Pitches::of_pixels(shape.samples, shape.outputs, panels.widest());
    window_ = scratch_.reserve<float>(inlet_.pitches().floats);
    sums_ = scratch_.reserve<float>(keeps_sums() ? live_panels(shape) * sums_pitches_.floats : 0);
    regions_ = scratch_.reserve<Region>(region_count);
    rows_ = scratch_.reserve<TileRow>(shape.positions());
    segments_ = scratch_.reserve<TileSegment>(region_count * steps.tap_count());
    bias_ = packed_.reserve<float>(conv.groups * panels.total_width());
    weights_ = packed_.reserve<float>(conv.groups * group_floats());
  }

  Footprint footprint() const override { return {scratch_.bytes(), 0, packed_.bytes()}; }

  std::string packing_format() const override {
    return concat("direct ", steps.describe(), " ", panels.width(0), "+", panels.total_width());
  }

  void pack(const Filter& filter, std::byte* packed, Team& team) const override {
    team.for_each(conv.groups * panels.count(), [&](Index part, std::byte* /*scratch*/) {
      pack_panel(filter, part / panels.count(), part % panels.count(), packed);
    });
  }

  void run(const Operands& operands, Team& team) const override {
    team.for_each(partition_.tasks(), [&](Index task, std::byte* scratch) {
      const Box box = partition_.box(task);
      run_box(box, {nullptr, outlet.in_place() ? pitches_of(conv.y, box.axes) : sums_pitches_},
              operands, scratch);
    });
  }

  void run_box(const Box& box, const Placed<float>& y, const Operands& operands,
               std::byte* scratch) const override {
    const Regions::Layouts layouts{inlet_, sums_pitches_, y.pitches,
                                   pitches_of(conv.residual.value_or(Addressing{}), box.axes)};
    Regions regions(conv, box, layouts, skips_padding,
                    {regions_.in(scratch), rows_.in(scratch), segments_.in(scratch)});
    for_each_group(box.parts, panels.count(), [&](Index group, Range group_panels) {
      steps.for_each([&](const Step& step) {
        run_step({operands, scratch, box, group, group_panels, y.data}, step, regions);
      });
    });
  }

  std::string describe() const override {
    return concat(partition_.describe(), " ", panels.describe(), "; ", steps.describe());
  }

 private:
  struct Work {
    const Operands& operands;
    std::byte* scratch;
    const Box& box;
    Index group;
    Range panels;
    float* lent_target;
  };

  Index weights_offset(Index group, const Step& step, Index panel) const {
    return group * group_floats() + step.terms_before * panels.total_width() +
           panels.columns(panel).begin * step.terms();
  }

  void pack_panel(const Filter& filter, Index group, Index panel, std::byte* packed) const {
    const Range columns = panels.columns(panel);
    const Index width = panels.width(panel);
    float* bias = bias_.in(packed) + group * panels.total_width() + columns.begin;
    for (Index i = 0; i < width; ++i) {
      bias[i] = i < columns.size() ? bias_of(filter, group * conv.group_out + columns.begin + i) : 0;
    }
    steps.for_each([&](const Step& step) {
      float* to = weights_.in(packed) + weights_offset(group, step, panel);
      if (columns.size() < width) std::fill_n(to, step.terms() * width, 0.0F);
      copy_step(backend.simd(), filter, {group, columns, step}, to, width, 1);
    });
  }

  // The weights that follow those of this panel: in this step, in the next, or in the next task.
  const float* next_weights(const Work& work, const Step& step, Index panel) const {
    const float* weights = weights_.in(work.operands.packed);
    if (panel + 1 < work.panels.end) return weights + weights_offset(work.group, step, panel + 1);
    if (step.last) return weights + weights_offset(work.group, steps.first(), panel + 1);
    return weights + weights_offset(work.group, steps.after(step), work.panels.begin);
  }

  void run_step(const Work& work, const Step& step, Regions& regions) const {
    const auto& [operands, scratch, box, group, group_panels, lent_target] = work;
    TileCall call{.start = step.first ? TileStart::bias : TileStart::sums, .curve = outlet.curve()};
    call.a = inlet_.open(backend.simd(), conv, operands.input,
                         {box, step.inputs(conv, group), step.taps, !skips_padding}, window_.in(scratch));

    const Index mean_terms = regions.set_step(step) / box.positions();
    for (Index panel = group_panels.begin; panel < group_panels.end; ++panel) {
      const Index width = panels.width(panel);
      const Range columns = panels.columns(panel);
      const Index first_output = group * conv.group_out + columns.begin;
      const Patch patch{box.samples, box.axes, {first_output, first_output + columns.size()}};
      const Index live = steps.count() > 1 ? panel - group_panels.begin : 0;
      call.b = weights_.in(operands.packed) + weights_offset(group, step, panel);
      call.bias = bias_.in(operands.packed) + group * panels.total_width() + columns.begin;
      call.sums = sums_.in(scratch) + live * sums_pitches_.floats;
      if (step.last) {
        call.c = lent_target != nullptr ? lent_target + (panel - group_panels.begin) * panels.width(0) : outlet.target(patch, operands, {call.sums, sums_pitches_}).data;
        call.residual = outlet.residual(patch, operands).data;
      }
      spread_prefetch(call, kernels_[panel].spec(), box.positions(), mean_terms,
                      next_weights(work, step, panel), step.terms() * width * sizeof(float));

      for (const Region& region : regions.all()) {
        call.rows = region.rows.data();
        call.row_count = std::ssize(region.rows);
        call.segments = region.segments.data();
        call.segment_count = std::ssize(region.segments);
        kernels_[panel](call);
      }
      if (step.last && !outlet.in_place() && lent_target == nullptr) {
        outlet.drain(backend.simd(), call.sums, sums_pitches_, patch, operands);
      }
    }
  }

  Partition partition_;
  Inlet inlet_;
  PanelKernels kernels_;
  Pitches sums_pitches_;

  Arena scratch_;
  Slot<float> window_;
  Slot<float> sums_;
  Slot<Region> regions_;
  Slot<TileRow> rows_;
  Slot<TileSegment> segments_;

  Arena packed_;
  Slot<float> bias_;
  Slot<float> weights_;
};

Offer offer_direct(const Conv& conv, const Context& context) {
  Offer offer;
  const auto add = [&](const char* variant, bool gathers, bool skips_padding) {
    const Scheme scheme{conv, Backend(context.target), gathers, skips_padding};
    const double floats = 1.0 * conv.groups * scheme.group_floats();
    offer.candidates.push_back(
        candidate_of<Direct>(variant, scheme, with_weights(context, scheme.partition(1).cycles(), floats)));
  };
  const bool can_skip = padding_is_zero(conv);
  if (can_skip && is_contiguous(conv.x, Along::channels)) add("in_place", false, true);
  if (can_skip) add("gathered", true, true);
  if (std::ranges::any_of(conv.axes, is_padded)) add("padded", true, false);
  return offer;
}

}  // namespace

std::unique_ptr<BoxRoutine> direct_by_boxes(const Conv& conv, const Backend& backend,
                                            const BoxShape& shape, const Index3& phases) {
  return std::make_unique<Direct>(Scheme{conv, backend, true, false, phases}, Partition(shape));
}

const Solver kDirect{"direct", Algorithm::direct, [](const Conv& conv, const Context& context) {
                       return offer_forward(conv, context, offer_direct);
                     }};

}  // namespace faltung::detail
