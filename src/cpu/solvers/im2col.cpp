// im2col and a matrix product, one cache-sized box of positions at a time. The tile kernel's rows
// are output channels and its vectors run along the positions, which suits channels-first tensors:
// a 1x1 layer needs no transposition at all.
#include "core/message.hpp"
#include "cpu/blocks/teams.hpp"
#include "cpu/solvers/forward.hpp"
#include "cpu/solvers/im2col_scheme.hpp"
#include "cpu/solvers/integer.hpp"
#include "cpu/solvers/solvers.hpp"

namespace faltung::detail {
namespace {

// Weights are packed as [group][step][output channel][tap][word of input channels].
class Im2col final : public Routine, Im2colScheme {
 public:
  Im2col(const Im2colScheme& scheme, int threads)
      : Im2colScheme(scheme),
        partition_(partition(threads)),
        panels_(panels(partition_.shape())),
        inlet_(gathers ? gathering(partition_.shape()) : Inlet::in_place(conv, {1, 1, 1})),
        sums_pitches_(pitches(partition_.shape(), keeps_sums() ? rows(partition_.shape()) : 0)),
        kernels_(backend, panels_,
                 {.a_step = word,
                  .b_step = gathers ? sums_pitches_.channel : conv.x.channel,
                  .weights_in_rows = true,
                  .fetches_b = !gathers,
                  .finish = outlet.finish()}),
        columns_(scratch_.reserve(factor_type(backend.arithmetic()), inlet_.pitches().elements)),
        sums_(scratch_.reserve(backend.sums(), sums_pitches_.elements)),
        rows_(scratch_.reserve<TileRow>(kBlockRows)),
        bias_(packed_.reserve(backend.sums(), conv.out_channels())),
        weights_(backend, conv, {conv.groups * group_floats(), kBlockRows * kStepTerms}, packed_,
                 scratch_) {}

  Footprint footprint() const override {
    const Index unjoined = kPartRows * kStepTerms * word * backend.sum_bytes();
    return {std::max(scratch_.bytes(), unjoined), 0, packed_.bytes()};
  }

  std::string packing_format() const override {
    return concat("im2col ", backend.describe(), " ", steps.describe());
  }

  void pack(const Filter& filter, std::byte* packed, Team& team) const override {
    const WeightReader reader(backend, conv, filter);
    weights_.pack_scales(filter, packed);
    // The steps of a part are shared too, since a layer may have few parts.
    const Index shares = std::min(steps.count(), kMostPackingShares);
    const Index elements = kPartRows * words.terms() / shares;
    for_each_copy(
        team, conv.groups * parts * shares, elements, [&](Index item, std::byte* scratch) {
          const Index part = item / shares;
          const Range own_steps = even_piece(steps.count(), shares, item % shares);
          const Index group = part / parts;
          const Range rows = channels_of({part % parts, part % parts + 1});
          const Range channels{group * conv.group_out + rows.begin,
                               group * conv.group_out + rows.end};
          Index number = 0;
          steps.for_each([&](const Step& step) {
            if (!own_steps.contains(number++)) return;
            if (step.first) reader.read_biases(channels, bias_.in(packed) + channels.begin);
            const Pointer to = weights_.in(packed) + weights_offset(group, step, rows.begin);
            words.read(reader, step, {to, channels, step.terms(), 1, step.terms()}, scratch);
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
  static constexpr Index kMostPackingShares = 16;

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
    steps.for_each([&](const Step& step) { multiply(work, step, expand(work, step), patch); });
    if (!outlet.in_place()) {
      outlet.drain({sums_.in(work.scratch), sums_pitches_}, patch, work.operands);
    }
  }

  ConstPointer expand(const Work& work, const Step& step) const {
    const Range inputs = words.singles(step).inputs(conv, work.group);
    Pointer to = columns_.in(work.scratch);
    if (!gathers)
      return inlet_.open(backend.simd(), conv, work.operands.input,
                         {work.box, inputs, step.taps, true}, to);
    clear_spare_factors(to, inlet_.pitches().elements, inputs.size());
    for_each_index(step.taps, [&](const Index3& tap) {
      const auto [d, h, w] = tap;
      inlet_.open(backend.simd(), conv, work.operands.input,
                  {work.box, inputs, {Range{d, d + 1}, Range{h, h + 1}, Range{w, w + 1}}, true},
                  to);
      to += step.channels.size() * word * sums_pitches_.channel;
    });
    return columns_.in(work.scratch);
  }

  void multiply(const Work& work, const Step& step, ConstPointer columns,
                const Patch& patch) const {
    const Placed sums{sums_.in(work.scratch), sums_pitches_};
    const Placed y = outlet.target(patch, work.operands, sums);
    const ConstPlaced side = outlet.side(patch, work.operands);
    const Index height = patch.channels.size();
    const TileSegment segment{.depth = step.terms()};
    TileRow* rows = rows_.in(work.scratch);
    for (Index r = 0; r < std::min(kBlockRows, height); ++r) {
      rows[r] = {r * step.terms() * word, r * sums.pitches.channel, r * y.pitches.channel,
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
        call.b = columns + at * word;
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

// The kernel reads whole vectors, and reaches a few rows by 32-bit displacements.
bool is_column_matrix(const Im2colScheme& scheme) {
  const Conv& conv = scheme.conv;
  constexpr Index kMostStep = Index{1} << 24;
  const Axis& line = conv.axes[2];
  return scheme.outlet.in_place() && conv.taps() == 1 &&
         std::ranges::none_of(conv.axes, is_padded) && line.stride == 1 &&
         line.output() % scheme.backend.lanes() == 0 && conv.x.type == scheme.backend.sums() &&
         !conv.compute && is_contiguous(conv.x, Along::width) && conv.x.channel > 0 &&
         conv.x.channel < kMostStep;
}

Offer offer_im2col(const Conv& conv, const Context& context) {
  const Backend plain(conv, context);
  const Backend dense = densest(conv, plain, conv.group_in);
  // The kernel splits only the bytes of its rows, which here are the weights.
  const Im2colScheme scheme{conv, dense.arithmetic() == Arithmetic::split_quads ? plain : dense};
  const double bytes = 1.0 * conv.groups * scheme.group_floats() *
                       (has_scaled_weights(conv) ? 1 : plain.sum_bytes());
  Candidate candidate = candidate_of<Im2col>(
      "gathered", scheme, with_weights(context, scheme.partition(1).cycles(), bytes));
  if (dense.arithmetic() == Arithmetic::byte_quads) {
    candidate.build = [plain, narrow = std::move(candidate.build)](const Conv& sized, int threads) {
      return by_weight_range(sized, narrow(sized, threads),
                             std::make_unique<Im2col>(Im2colScheme{sized, plain}, threads));
    };
  }
  Offer offer{{std::move(candidate)}};
  if (is_column_matrix(scheme)) {
    const Im2colScheme in_place{conv, plain, false};
    offer.candidates.push_back(candidate_of<Im2col>(
        "in_place", in_place, with_weights(context, in_place.partition(1).cycles(), bytes)));
  }
  return offer;
}

}  // namespace

const Solver kIm2col{"im2col", Algorithm::im2col, [](const Conv& conv, const Context& context) {
                       return offer_forward(conv, context, offer_im2col);
                     }};

}  // namespace faltung::detail
