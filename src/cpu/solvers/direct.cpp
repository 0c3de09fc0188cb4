// Direct convolution on the tile kernel: rows are output positions, columns are output channels.
#include "cpu/solvers/direct.hpp"

#include "core/element.hpp"
#include "core/message.hpp"
#include "cpu/blocks/cost.hpp"
#include "cpu/blocks/outlet.hpp"
#include "cpu/blocks/panels.hpp"
#include "cpu/blocks/regions.hpp"
#include "cpu/blocks/scratch.hpp"
#include "cpu/blocks/weights.hpp"
#include "cpu/solvers/forward.hpp"
#include "cpu/solvers/integer.hpp"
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
  Index word = word_factors(backend.arithmetic());
  Index group_words = ceil_div(conv.group_in, word);
  // A result in f32 would show the error of a chain that is longer for its words of two.
  Steps steps{conv, kMaxChain / (conv.y.type == DType::f32 ? word : 1), kMinStepChannels, word};
  Panels panels{backend, conv.group_out};
  Outlet outlet{backend, conv, Along::channels};
  double valid = skips_padding ? valid_share(conv.axes[0]) * valid_share(conv.axes[1]) *
                                     valid_share(conv.axes[2])
                               : 1;
  Index3 borders = {most_regions(conv.axes[0], kMaxChain), most_regions(conv.axes[1], kMaxChain),
                    most_regions(conv.axes[2], kMaxChain)};
  Index border_columns = conv.axes[2].output() - interior(conv.axes[2]).size();

  // In words of the packed weights.
  Index term_size(Index width) const { return width * weight_words(backend.arithmetic()); }
  Index group_size() const { return group_words * conv.taps() * term_size(panels.total_width()); }
  double weight_bytes() const {
    return 1.0 * conv.groups * group_size() * (has_scaled_weights(conv) ? 1 : backend.sum_bytes());
  }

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
    return Inlet::gathered(cells, Pitches::of_pixels(shape.samples, sizes_of(cells), pitch * word));
  }

  double regions(const BoxShape& shape) const {
    double count = 1;
    for (int a = 0; a < kAxes && skips_padding; ++a)
      count *= std::min(borders[a], shape.outputs[a]);
    return count;
  }

  TaskCost estimate(const BoxShape& shape) const {
    const Inlet inlet = gathering(shape);
    const double positions = shape.positions();
    const double terms = valid * group_words * conv.taps();
    const double groups = ceil_div(shape.parts, panels.count());
    const double width = static_cast<double>(panels.total_width()) / panels.count();

    // A column at the border is a region of its own, with short tiles if the box has few rows.
    const double border = skips_padding ? 1.0 * border_columns / conv.axes[2].output() : 0;
    const double term = (1 - border) * panels.term_cycles(positions) +
                        border * shape.outputs[2] * panels.term_cycles(shape.rows());
    const double expansion =
        has_scaled_weights(conv) ? 2 * cost::kStore * width / backend.lanes() : 0;
    const double panel =
        terms * (term + expansion) + steps.count() * panels.store_cycles(positions);
    const double weights = terms * width * cost::kFromL3;
    const double input =
        inlet.cycles(conv, Along::channels, shape.samples,
                     std::min(steps.channels() * word, conv.group_in), backend);
    const double drain = outlet.cycles(shape, std::min<Index>(width, conv.group_out));
    // Input that is read in place arrives partly behind the arithmetic.
    const double cycles = shape.parts * (cost::overlapped(panel, weights) + drain) +
                          groups * steps.count() * input * (gathers ? 1 : 0.5) + 4 * positions;

    const double sums = keeps_sums() ? positions * live_panels(shape) * panels.widest() : 0;
    const double lists =
        positions * sizeof(TileRow) +
        regions(shape) * (sizeof(Region) + steps.tap_count() * sizeof(TileSegment));
    return {cycles, (1.0 * inlet.pitches().elements / word + sums) * backend.sum_bytes() + lists};
  }

  Partition partition(int threads) const {
    // Each thread should have to read as little as possible of whichever operand is larger.
    const double inputs = static_cast<double>(conv.batch) * conv.positions() * group_words;
    const Space space{.whole = {conv.batch, conv.outputs(), conv.groups * panels.count()},
                      .parts_outermost = group_size() > inputs};
    return {space, [this](const BoxShape& shape) { return estimate(shape); },
            backend.target().l2_bytes / 2, threads};
  }
};

// Weights are packed as [group][step][panel][tap][word of channels][width].
class Direct final : public BoxRoutine, Scheme {
 public:
  Direct(const Scheme& scheme, int threads) : Direct(scheme, scheme.partition(threads)) {}

  Direct(const Scheme& scheme, const Partition& tasks)
      : Scheme(scheme),
        partition_(tasks),
        inlet_(gathers ? gathering(partition_.shape()) : Inlet::in_place(conv, phases)),
        a_step_(!gathers && conv.x.block ? *conv.x.block : inlet_.pitches().channel * word),
        kernels_(backend, panels, {.a_step = a_step_, .finish = outlet.finish()}),
        weights_(backend, conv, {conv.groups * group_size(), largest_step()}, packed_, scratch_) {
    const BoxShape& shape = partition_.shape();
    Index region_count = 1;
    for (int a = 0; a < kAxes && skips_padding; ++a) {
      region_count *= most_regions(conv.axes[a], shape.outputs[a]);
    }
    sums_pitches_ = Pitches::of_pixels(shape.samples, shape.outputs, panels.widest());
    window_ = scratch_.reserve(factor_type(backend.arithmetic()), inlet_.pitches().elements);
    sums_ = scratch_.reserve(backend.sums(),
                             keeps_sums() ? live_panels(shape) * sums_pitches_.elements : 0);
    regions_ = scratch_.reserve<Region>(region_count);
    rows_ = scratch_.reserve<TileRow>(shape.positions());
    segments_ = scratch_.reserve<TileSegment>(region_count * steps.tap_count());
    bias_ = packed_.reserve(backend.sums(), conv.groups * panels.total_width());
  }

  Footprint footprint() const override {
    const Index unjoined = word > 1 ? largest_step() * word * backend.sum_bytes() : 0;
    return {std::max(scratch_.bytes(), unjoined), 0, packed_.bytes()};
  }

  std::string packing_format() const override {
    return concat("direct ", backend.describe(), " ", steps.describe(), " ", panels.width(0), "+",
                  panels.total_width());
  }

  void pack(const Filter& filter, std::byte* packed, Team& team) const override {
    weights_.pack_scales(filter, packed);
    team.for_each(conv.groups * panels.count(), [&](Index part, std::byte* scratch) {
      pack_panel({backend, conv, filter}, part, packed, {scratch, backend.sums()});
    });
  }

  void run(const Operands& operands, Team& team) const override {
    team.for_each(partition_.tasks(), [&](Index task, std::byte* scratch) {
      const Box box = partition_.box(task);
      run_box(box, {{}, outlet.in_place() ? pitches_of(conv.y, box.axes) : sums_pitches_}, operands,
              scratch);
    });
  }

  void run_box(const Box& box, const Placed& y, const Operands& operands,
               std::byte* scratch) const override {
    const Regions::Layouts layouts{inlet_, a_step_, sums_pitches_, y.pitches,
                                   outlet.side_pitches(box.axes)};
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
    Pointer lent_target;
  };

  Index largest_step() const { return steps.channels() * steps.tap_count() * panels.widest(); }

  Index weights_offset(Index group, const Step& step, Index panel) const {
    return group * group_size() + term_size(step.terms_before * panels.total_width() +
                                            panels.columns(panel).begin * step.terms());
  }

  // `unjoined` takes a step's weights on their way into words.
  void pack_panel(const WeightReader& reader, Index part, std::byte* packed,
                  Pointer unjoined) const {
    const Index group = part / panels.count();
    const Index panel = part % panels.count();
    const Range columns = panels.columns(panel);
    const Range channels{group * conv.group_out + columns.begin,
                         group * conv.group_out + columns.end};
    const Index width = panels.width(panel);
    const Pointer bias = bias_.in(packed) + group * panels.total_width() + columns.begin;
    clear(bias, width);
    reader.read_biases(channels, bias);
    steps.for_each([&](const Step& step) {
      const Pointer to = weights_.in(packed) + weights_offset(group, step, panel);
      const WeightMatrix matrix{word > 1 ? unjoined : to, channels, step.terms() * word, width, 1};
      Step single = step;
      single.channels = step.inputs(conv, 0, word);
      if (columns.size() < width || word > 1) clear(matrix.data, matrix.terms * width);
      reader.read_step(single, matrix, step.channels.size() * word);
      if (word > 1) join_words(backend.arithmetic(), unjoined, step.terms(), width, to);
    });
  }

  // The weights that follow those of this panel: in this step, in the next, or in the next task.
  ConstPointer next_weights(const Work& work, const Step& step, Index panel) const {
    const ConstPointer weights = weights_.in(work.operands.packed);
    if (panel + 1 < work.panels.end) return weights + weights_offset(work.group, step, panel + 1);
    if (step.last) return weights + weights_offset(work.group, steps.first(), panel + 1);
    return weights + weights_offset(work.group, steps.after(step), work.panels.begin);
  }

  void run_step(const Work& work, const Step& step, Regions& regions) const {
    const auto& [operands, scratch, box, group, group_panels, lent_target] = work;
    TileCall call{.start = step.first ? TileStart::bias : TileStart::sums, .curve = outlet.curve()};
    const Range inputs = step.inputs(conv, group, word);
    // The unused half of a pair must not be NaN.
    if (word == 2 && inputs.size() % 2 != 0) clear(window_.in(scratch), inlet_.pitches().elements);
    call.a = inlet_.open(backend.simd(), conv, operands.input,
                         {box, inputs, step.taps, !skips_padding}, window_.in(scratch));

    const Index mean_terms = regions.set_step(step) / box.positions();
    for (Index panel = group_panels.begin; panel < group_panels.end; ++panel) {
      const Index width = panels.width(panel);
      const Range columns = panels.columns(panel);
      const Index first_output = group * conv.group_out + columns.begin;
      const Patch patch{box.samples, box.axes, {first_output, first_output + columns.size()}};
      const Index live = steps.count() > 1 ? panel - group_panels.begin : 0;
      call.b = weights_.open(
          {weights_offset(group, step, panel), step.terms(), width, false, first_output},
          operands.packed, scratch);
      call.bias = bias_.in(operands.packed) + group * panels.total_width() + columns.begin;
      call.sums = sums_.in(scratch) + live * sums_pitches_.elements;
      if (step.last) {
        call.c = lent_target.data != nullptr
                     ? lent_target + (panel - group_panels.begin) * panels.width(0)
                     : outlet.target(patch, operands, {call.sums, sums_pitches_}).data;
        call.side = outlet.side(patch, operands).data;
      }
      const ConstPointer next = next_weights(work, step, panel);
      spread_prefetch(call, kernels_[panel].spec(), box.positions(), mean_terms, next.data,
                      step.terms() * term_size(width) * next.size);

      for (const Region& region : regions.all()) {
        call.rows = region.rows.data();
        call.row_count = std::ssize(region.rows);
        call.segments = region.segments.data();
        call.segment_count = std::ssize(region.segments);
        kernels_[panel](call);
      }
      if (step.last && !outlet.in_place() && lent_target.data == nullptr) {
        outlet.drain({call.sums, sums_pitches_}, patch, operands);
      }
    }
  }

  Arena scratch_;
  Arena packed_;
  Partition partition_;
  Inlet inlet_;
  Index a_step_;
  PanelKernels kernels_;
  WeightShelf weights_;
  Array bias_;

  Pitches sums_pitches_;
  Array window_;
  Array sums_;
  Slot<Region> regions_;
  Slot<TileRow> rows_;
  Slot<TileSegment> segments_;
};

// The arithmetic with the most factors in a word.
Backend densest(const Conv& conv, const Backend& backend) {
  if (!backend.generates_code() || conv.group_in == 1) return backend;
  if (is_integer(conv.x.type)) {
    return backend.with(backend.dialect().vnni ? Arithmetic::byte_quads : Arithmetic::split_quads);
  }
  const auto is_bf16 = [&](DType type) { return conv.compute.value_or(type) == DType::bf16; };
  const bool pairs = backend.dialect().bf16 && backend.sums() == DType::f32 &&
                     is_bf16(conv.x.type) && is_bf16(conv.w_type) && !has_scaled_weights(conv);
  return pairs ? backend.with(Arithmetic::bf16_pairs) : backend;
}

bool can_read_in_place(const Conv& conv, Arithmetic arithmetic) {
  const Index word = word_factors(arithmetic);
  if (conv.x.type != factor_type(arithmetic) || conv.group_in % word != 0) return false;
  if (conv.compute.value_or(conv.x.type) != conv.x.type) return false;
  // Generated code reaches the next few words by 32-bit displacements.
  constexpr Index kMostStep = Index{1} << 26;
  if (conv.x.block) return word == 4 && conv.x.channel == 1 && std::abs(*conv.x.block) < kMostStep;
  return is_contiguous(conv.x, Along::channels);
}

Offer offer_direct(const Conv& conv, const Context& context) {
  const Backend backend = densest(conv, Backend(conv, context));
  Offer offer;
  const auto add = [&](const char* variant, bool gathers, bool skips_padding) {
    const Scheme scheme{conv, backend, gathers, skips_padding};
    const double cycles =
        with_weights(context, scheme.partition(1).cycles(), scheme.weight_bytes());
    Candidate& candidate =
        offer.candidates.emplace_back(candidate_of<Direct>(variant, scheme, cycles));
    if (backend.arithmetic() != Arithmetic::byte_quads) return;
    candidate.build = [=, narrow = std::move(candidate.build)](const Conv& sized, int threads) {
      const Scheme wide{sized, backend.with(Arithmetic::split_quads), gathers, skips_padding};
      return by_weight_range(sized, narrow(sized, threads),
                             std::make_unique<Direct>(wide, threads));
    };
  };
  const bool padded = std::ranges::any_of(conv.axes, is_padded);
  // In quads, s8 is moved up by 128, and its zeros with it.
  const bool shifted = conv.x.type == DType::s8 && word_factors(backend.arithmetic()) > 1;
  const bool can_skip = !padded || (padding_is_zero(conv) && !shifted);
  if (can_skip && can_read_in_place(conv, backend.arithmetic())) add("in_place", false, true);
  if (can_skip) add("gathered", true, true);
  if (padded) add("padded", true, false);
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
