// im2col and a matrix product, one cache-sized box of positions at a time. The tile kernel's rows
// are output channels and its vectors run along the positions, which suits channels-first tensors:
// a 1x1 layer needs no transposition at all.
#include "core/message.hpp"
#include "cpu/blocks/cost.hpp"
#include "cpu/blocks/inlet.hpp"
#include "cpu/blocks/outlet.hpp"
#include "cpu/blocks/panels.hpp"
#include "cpu/blocks/scratch.hpp"
#include "cpu/blocks/weights.hpp"
#include "cpu/solvers/forward.hpp"
#include "cpu/solvers/solvers.hpp"

namespace faltung::detail {
namespace {

// A panel of columns stays in L1 while the weights stream past it.
constexpr Index kStepTerms = 256;
// Output channels in each of a box's parts: whole tiles, of any height that the kernel has.
constexpr Index kPartRows = 24;

// Kernels store straight into the output only if its positions form one line. Boxes are then
// measured in panels of that line.
struct Scheme {
  Conv conv;
  Backend backend;
  Steps steps{conv, kStepTerms, kLineFloats};
  Outlet outlet{
      backend, conv, Along::width,
      conv.positions() == conv.axes[2].output() ? Outlet::Kernels::store : Outlet::Kernels::finish};
  Panels line{backend, conv.axes[2].output()};
  Index parts = ceil_div(conv.group_out, kPartRows);  // in a group

  Index group_floats() const { return conv.group_out * conv.group_in * conv.taps(); }
  bool keeps_sums() const { return steps.count() > 1 || !outlet.in_place(); }
  Index rows(const BoxShape& shape) const {
    return std::min(shape.parts * kPartRows, conv.group_out);
  }

  // One channel of one sample, with its positions packed into a row of the column matrix.
  Index3 plane(const BoxShape& shape) const {
    if (!outlet.in_place()) return shape.outputs;
    const Index spare = line.widest() - line.width(0);
    return {1, 1, std::min(shape.outputs[2] * line.width(0) + spare, line.total_width())};
  }
  Panels panels(const BoxShape& shape) const {
    const auto [d, h, w] = plane(shape);
    return outlet.in_place() ? line : Panels(backend, round_up(d * h * w, backend.lanes()));
  }
  Pitches pitches(const BoxShape& shape, Index channels) const {
    const auto [d, h, w] = plane(shape);
    const Index pitch = odd_pitch(d * h * w);
    return {0, pitch, {h * w, w, 1}, channels * pitch};
  }
  Inlet gathering(const BoxShape& shape) const {
    std::array<Cells, kAxes> cells;
    for (int a = 0; a < kAxes; ++a) cells[a] = Cells::span(conv.axes[a], {0, plane(shape)[a]}, 1);
    return Inlet::gathered(cells, pitches(shape, steps.channels() * steps.tap_count()));
  }

  TaskCost estimate(const BoxShape& shape) const {
    const Inlet inlet = gathering(shape);
    const Panels box = panels(shape);
    const double count = outlet.in_place() ? shape.outputs[2] : box.count();
    const double terms = 1.0 * conv.group_in * conv.taps();
    const double height = rows(shape);
    const double product =
        count * (terms * box.term_cycles(height) + steps.count() * box.store_cycles(height));
    const double expansion = terms / steps.channels() *
                             inlet.cycles(conv, Along::width, 1, steps.channels(), backend);
    const double drain = outlet.cycles({1, plane(shape)}, rows(shape));
    const double stores =
        outlet.in_place() ? height * (inlet.pitches().channel + cost::kRunFloats) : 0;
    const double sample =
        cost::overlapped(product, (terms * height + stores) * cost::kFromL3) + expansion + drain;
    const double floats =
        inlet.pitches().elements + pitches(shape, keeps_sums() ? rows(shape) : 0).elements;
    return {shape.samples * ceil_div(shape.parts, parts) * sample, floats * backend.sum_bytes()};
  }

  Partition partition(int threads) const {
    const Index3 outputs = outlet.in_place() ? Index3{1, 1, line.count()} : conv.outputs();
    const double inputs = static_cast<double>(conv.batch) * conv.positions() * conv.group_in;
    const Space space{.whole = {conv.batch, outputs, conv.groups * parts},
                      .parts_outermost = group_floats() > inputs};
    return {space, [this](const BoxShape& shape) { return estimate(shape); },
            backend.target().l2_bytes / 2, threads};
  }
};

// Weights are packed as [group][step][output channel][tap][input channel].
class Im2col final : public Routine, Scheme {
 public:
  Im2col(const Scheme& scheme, int threads)
      : Scheme(scheme),
        partition_(partition(threads)),
        panels_(panels(partition_.shape())),
        inlet_(gathering(partition_.shape())),
        sums_pitches_(pitches(partition_.shape(), keeps_sums() ? rows(partition_.shape()) : 0)),
        kernels_(
            backend, panels_,
            {.b_step = inlet_.pitches().channel, .bias_per_row = true, .finish = outlet.finish()}),
        columns_(scratch_.reserve(backend.sums(), inlet_.pitches().elements)),
        sums_(scratch_.reserve(backend.sums(), sums_pitches_.elements)),
        rows_(scratch_.reserve<TileRow>(kBlockRows)),
        bias_(packed_.reserve(backend.sums(), conv.out_channels())),
        weights_(backend, conv, {conv.groups * group_floats(), kBlockRows * kStepTerms}, packed_,
                 scratch_) {}

  Footprint footprint() const override { return {scratch_.bytes(), 0, packed_.bytes()}; }

  std::string packing_format() const override {
    return concat("im2col ", backend.describe(), " ", steps.describe());
  }

  void pack(const Filter& filter, std::byte* packed, Team& team) const override {
    const WeightReader reader(backend, conv, filter);
    weights_.pack_scales(filter, packed);
    team.for_each(conv.groups * parts, [&](Index part, std::byte* /*scratch*/) {
      const Index group = part / parts;
      const Range rows = channels_of({part % parts, part % parts + 1});
      const Range channels{group * conv.group_out + rows.begin, group * conv.group_out + rows.end};
      reader.read_biases(channels, bias_.in(packed) + channels.begin);
      steps.for_each([&](const Step& step) {
        const Pointer to = weights_.in(packed) + weights_offset(group, step, rows.begin);
        reader.read_step(step, {to, channels, step.terms(), 1, step.terms()}, step.channels.size());
      });
    });
  }

  void run(const Operands& operands, Team& team) const override {
    team.for_each(partition_.tasks(), [&](Index task, std::byte* scratch) {
      Box box = partition_.box(task);
      Range box_panels{0, panels_.count()};
      if (outlet.in_place()) {
        box_panels = {box.axes[2].first, box.axes[2].first + box.axes[2].count};
        const Index first = line.columns(box_panels.begin).begin;
        box.axes[2] = {first, line.columns(box_panels.end - 1).end - first};
      }
      const Range samples = box.samples;
      for_each_group(box.parts, parts, [&](Index group, Range group_parts) {
        for (Index n = samples.begin; n < samples.end; ++n) {
          box.samples = {n, n + 1};
          run_sample({operands, scratch, box, box_panels, group, channels_of(group_parts)});
        }
      });
    });
  }

  std::string describe() const override {
    return concat(partition_.describe(), " parts of ", kPartRows, " channels; ", panels_.describe(),
                  "; ", steps.describe());
  }

 private:
  // Rows that go through all panels together. Each is a stream of stores.
  static constexpr Index kBlockRows = 2 * kPartRows;

  struct Work {
    const Operands& operands;
    std::byte* scratch;
    const Box& box;
    Range panels;
    Index group;
    Range channels;  // within the group
  };

  Range channels_of(Range group_parts) const {
    return {group_parts.begin * kPartRows, std::min(group_parts.end * kPartRows, conv.group_out)};
  }

  Index weights_offset(Index group, const Step& step, Index channel) const {
    return group * group_floats() + step.terms_before * conv.group_out + channel * step.terms();
  }

  void run_sample(const Work& work) const {
    const Index first = work.group * conv.group_out;
    const Patch patch{
        work.box.samples, work.box.axes, {first + work.channels.begin, first + work.channels.end}};
    steps.for_each([&](const Step& step) {
      expand(work, step);
      multiply(work, step, patch);
    });
    if (!outlet.in_place()) {
      outlet.drain({sums_.in(work.scratch), sums_pitches_}, patch, work.operands);
    }
  }

  void expand(const Work& work, const Step& step) const {
    const Range inputs = step.inputs(conv, work.group);
    Pointer to = columns_.in(work.scratch);
    for_each_index(step.taps, [&](const Index3& tap) {
      const auto [d, h, w] = tap;
      inlet_.open(backend.simd(), conv, work.operands.input,
                  {work.box, inputs, {Range{d, d + 1}, Range{h, h + 1}, Range{w, w + 1}}, true},
                  to);
      to += inputs.size() * inlet_.pitches().channel;
    });
  }

  void multiply(const Work& work, const Step& step, const Patch& patch) const {
    const Placed sums{sums_.in(work.scratch), sums_pitches_};
    const Placed y = outlet.target(patch, work.operands, sums);
    const ConstPlaced side = outlet.side(patch, work.operands);
    const Index height = patch.channels.size();
    const TileSegment segment{.depth = step.terms()};
    TileRow* rows = rows_.in(work.scratch);
    for (Index r = 0; r < std::min(kBlockRows, height); ++r) {
      rows[r] = {r * step.terms(), r * sums.pitches.channel, r * y.pitches.channel,
                 r * side.pitches.channel};
    }

    TileCall call{.rows = rows,
                  .segments = &segment,
                  .segment_count = 1,
                  .start = step.first ? TileStart::bias : TileStart::sums,
                  .sums = sums.data,
                  .curve = outlet.curve()};
    const ConstPointer weights = weights_.in(work.operands.packed);
    for (Index r = 0; r < height; r += kBlockRows) {
      call.row_count = std::min(kBlockRows, height - r);
      const Index offset = weights_offset(work.group, step, work.channels.begin + r);
      call.a = weights_.open({offset, call.row_count, step.terms(), true, patch.channels.begin + r},
                             work.operands.packed, work.scratch);
      call.bias = bias_.in(work.operands.packed) + patch.channels.begin + r;
      const ConstPointer next =
          r + kBlockRows < height || step.last
              ? weights + offset + call.row_count * step.terms()
              : weights + weights_offset(work.group, steps.after(step), work.channels.begin);
      spread_prefetch(call, kernels_[0].spec(), call.row_count, step.terms() * work.panels.size(),
                      next.data, kBlockRows * step.terms() * next.size);
      for (Index panel = work.panels.begin; panel < work.panels.end; ++panel) {
        const Index at = (panel - work.panels.begin) * panels_.width(0);
        call.b = columns_.in(work.scratch) + at;
        call.sums = sums.at(0, 0, 0, at, r);
        call.c = step.last ? y.at(0, 0, 0, at, r) : Pointer{};
        call.side = side.at(0, 0, 0, at, r);
        kernels_[panel](call);
      }
    }
  }

  Partition partition_;
  Panels panels_;
  Inlet inlet_;
  Pitches sums_pitches_;
  PanelKernels kernels_;

  Arena scratch_;
  Array columns_;
  Array sums_;
  Slot<TileRow> rows_;

  Arena packed_;
  Array bias_;
  WeightShelf weights_;
};

Offer offer_im2col(const Conv& conv, const Context& context) {
  const Scheme scheme{conv, Backend(conv, context)};
  const double bytes = 1.0 * conv.groups * scheme.group_floats() *
                       (has_scaled_weights(conv) ? 1 : scheme.backend.sum_bytes());
  return {{candidate_of<Im2col>("", scheme,
                                with_weights(context, scheme.partition(1).cycles(), bytes))}};
}

}  // namespace

const Solver kIm2col{"im2col", Algorithm::im2col, [](const Conv& conv, const Context& context) {
                       return offer_forward(conv, context, offer_im2col);
                     }};

}  // namespace faltung::detail
