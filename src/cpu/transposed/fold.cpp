// The input gradient for what the stride's phases cannot do well: padding that has to be folded
// back onto the input, and long strides, which take a matrix product and col2im.
#include "core/message.hpp"
#include "cpu/blocks/inlet.hpp"
#include "cpu/blocks/outlet.hpp"
#include "cpu/blocks/weights.hpp"
#include "cpu/solvers/solvers.hpp"
#include "cpu/transposed/fold_scheme.hpp"
#include "cpu/transposed/phases.hpp"

namespace faltung::detail {
namespace {

// A problem that only reads y, or only finishes x.
Conv reader_of(const Conv& conv) {
  Conv reader{.x = conv.y, .compute = conv.compute};
  for (int a = 0; a < kAxes; ++a) reader.axes[a].size = conv.axes[a].output();
  return reader;
}

Conv writer_of(Conv conv) {
  conv.y = conv.x;
  return conv;
}

// Before the smaller problem packs them, weights are made plain as [channel of x][tap][channel of
// y].
class Fold final : public Routine, FoldScheme {
 public:
  Fold(const FoldScheme& scheme, const Candidate& candidate, int threads)
      : FoldScheme(scheme),
        inner_(candidate.build(inner(), threads)),
        reader_(reader_of(conv)),
        outlet_(backend.with(sums == DType::f64 ? Arithmetic::f64 : Arithmetic::f32),
                writer_of(conv), along, Outlet::Kernels::nothing),
        channels_(task_channels(conv.in_channels(), along)),
        box_pitches_(buffer(along, 1, sizes(&ChunkedAxis::cells), channels_)),
        reach_pitches_(buffer(along, 1, sizes(&ChunkedAxis::room), columns ? channels_ : 0)) {
    const Footprint needs = inner_->footprint();
    reach_ = scratch_.reserve(sums, reach_pitches_.elements);
    window_ = shared_.reserve(backend.sums(), window_pitches().elements);
    result_ = shared_.reserve(backend.sums(), result_pitches().elements);
    boxes_ = shared_.reserve(sums, samples * ceil_div(conv.in_channels(), channels_) * box_pitch());
    inner_shared_ = shared_.reserve<std::byte>(needs.shared);
    bias_ = packed_.reserve(sums, conv.in_channels());
    plain_ = packed_.reserve(backend.sums(), conv.in_channels() * channel_weights());
    inner_packed_ = packed_.reserve<std::byte>(needs.packed);
  }

  Footprint footprint() const override {
    return {std::max(scratch_.bytes(), inner_->footprint().scratch), shared_.bytes(),
            packed_.bytes()};
  }

  std::string packing_format() const override {
    return concat(columns ? "col2im " : "fold ", size_of(sums), " ", describe_types(conv), " (",
                  inner_->packing_format(), ")");
  }

  void pack(const Filter& filter, std::byte* packed, Team& team) const override {
    const WeightReader reader(backend, conv, filter);
    const Index k = conv.group_out;
    const Index3 tap{conv.axes[1].kernel * conv.axes[2].kernel * k, conv.axes[2].kernel * k, k};
    const Index parts = ceil_div(conv.group_in, kLineFloats);
    team.for_each(conv.groups * parts, [&](Index task, std::byte* /*scratch*/) {
      const Index group = task / parts;
      const Range some = even_piece(conv.group_in, parts, task % parts);
      const Range channels{group * conv.group_in + some.begin, group * conv.group_in + some.end};
      const Pointer to = plain_.in(packed) + channels.begin * channel_weights();
      reader.copy(filter.offset(group, 0, some.begin, {}), to,
                  {{k, filter.out, 1},
                   {conv.axes[2].kernel, filter.tap[2], tap[2]},
                   {conv.axes[1].kernel, filter.tap[1], tap[1]},
                   {conv.axes[0].kernel, filter.tap[0], tap[0]},
                   {some.size(), filter.in, channel_weights()}});
      reader.settle({to, channels, channel_weights(), 1, channel_weights()});
      reader.read_biases(channels, bias_.in(packed) + channels.begin);
    });
    const Filter plain{.data = plain_.in(packed).data,
                       .type = plain_.type,
                       .group = conv.group_in * channel_weights(),
                       .out = columns ? k : 1,
                       .in = columns ? 1 : channel_weights(),
                       .tap = tap};
    inner_->pack(plain, inner_packed_.in(packed), team);
  }

  void run(const Operands& operands, Team& team) const override {
    for (Index n = 0; n < conv.batch; n += samples) {
      for_each_index({axes[0].boxes(), axes[1].boxes(), axes[2].boxes()}, [&](const Index3& box) {
        complete({operands, team, {n, std::min(n + samples, conv.batch)}, box});
      });
    }
  }

  std::string describe() const override {
    const auto [d, h, w] = sizes(&ChunkedAxis::cells);
    return concat("chunks of ", samples, "x", d, "x", h, "x", w, " cells, each in ",
                  inner_->describe());
  }

 private:
  struct Work {
    const Operands& operands;
    Team& team;
    Range samples;
    Index3 box;
  };

  // One sample and some channels of a box.
  struct Part {
    Index sample;  // within the work's
    Range channels;
    Pointer sums;
  };

  Index channel_weights() const { return conv.taps() * conv.group_out; }
  Index box_pitch() const { return round_up(box_pitches_.elements, kLineFloats); }
  Transfer adding() const { return {.simd = backend.simd(), .adds = true}; }

  template <class Visit>
  void for_each_part(const Work& work, Visit visit) const {
    const Index parts = ceil_div(conv.in_channels(), channels_);
    work.team.for_each(work.samples.size() * parts, [&](Index task, std::byte* scratch) {
      const Index first = task % parts * channels_;
      visit(Part{task / parts,
                 {first, std::min(first + channels_, conv.in_channels())},
                 boxes_.in(work.operands.shared) + task * box_pitch()},
            scratch);
    });
  }

  void complete(const Work& work) const {
    const Operands& operands = work.operands;
    Patch patch;
    for (int a = 0; a < kAxes; ++a) {
      const Range cells = axes[a].box(work.box[a]);
      patch.axes[a] = {cells.begin, cells.size()};
    }
    for_each_part(work, [&](const Part& part, std::byte* /*scratch*/) {
      read_patch({backend.simd()}, bias_.in(operands.packed).data, {.type = sums, .channel = 1},
                 {{0, 1}, patch.axes, part.channels}, part.sums, box_pitches_);
    });

    const auto next = [&](int a, Index chunk) { return axes[a].next_source(work.box[a], chunk); };
    for (Index d = next(0, 0); d < axes[0].count(); d = next(0, d + 1)) {
      for (Index h = next(1, 0); h < axes[1].count(); h = next(1, h + 1)) {
        for (Index w = next(2, 0); w < axes[2].count(); w = next(2, w + 1))
          add_chunk(work, {d, h, w});
      }
    }

    for_each_part(work, [&](const Part& part, std::byte* /*scratch*/) {
      const Index n = work.samples.begin + part.sample;
      outlet_.drain({part.sums, box_pitches_}, {{n, n + 1}, patch.axes, part.channels}, operands);
    });
  }

  void add_chunk(const Work& work, const Index3& chunk) const {
    const Operands& operands = work.operands;
    gather_window(work, chunk);
    const Placed result{result_.in(operands.shared), result_pitches()};
    inner_->run({.input = window_.in(operands.shared).data,
                 .output = result.data.data,
                 .packed = inner_packed_.in(operands.packed),
                 .shared = inner_shared_.in(operands.shared)},
                work.team);
    for_each_part(work, [&](const Part& part, std::byte* scratch) {
      const Index first = part.channels.begin * (columns ? conv.taps() : 1);
      const Placed own{result.at(part.sample, 0, 0, 0, first), result.pitches};
      fold(columns ? col2im(own, part.channels.size(), scratch) : own, chunk, work.box, part);
    });
  }

  void gather_window(const Work& work, const Index3& chunk) const {
    const Pitches pitches = window_pitches();
    std::array<Cells, kAxes> cells;
    Box box;
    for (int a = 0; a < kAxes; ++a) {
      cells[a].length = axes[a].window();
      box.axes[a] = {axes[a].first_output(chunk[a]), axes[a].window()};
    }
    const Inlet inlet = Inlet::gathered(cells, pitches);
    const std::array<Range, kAxes> taps = {Range{0, 1}, Range{0, 1}, Range{0, 1}};
    const Index channels = task_channels(conv.out_channels(), window_along());
    const Index parts = ceil_div(conv.out_channels(), channels);
    work.team.for_each(work.samples.size() * parts, [&](Index task, std::byte* /*scratch*/) {
      const Index n = task / parts;
      const Index c = task % parts * channels;
      Box own = box;
      own.samples = {work.samples.begin + n, work.samples.begin + n + 1};
      inlet.open(backend.simd(), reader_, work.operands.input,
                 {own, {c, std::min(c + channels, conv.out_channels())}, taps, true},
                 window_.in(work.operands.shared) + n * pitches.sample + c * pitches.channel);
    });
  }

  // Returns the chunk, which lies within all that the window reaches.
  Placed col2im(const Placed& matrix, Index channels, std::byte* scratch) const {
    const Placed reached{reach_.in(scratch), reach_pitches_};
    std::array<Loop, kAxes> outputs;
    std::array<Loop, kAxes> taps;
    Index3 first{};
    Index tap_pitch = 1;
    for (int a = kAxes - 1; a >= 0; --a) {
      const Axis& axis = conv.axes[a];
      const Index cell = reach_pitches_.cell[a];
      outputs[a] = {axes[a].window(), matrix.pitches.cell[a], axis.stride * cell};
      taps[a] = {axis.kernel, std::exchange(tap_pitch, tap_pitch * axis.kernel),
                 axis.dilation * cell};
      first[a] = axes[a].halo() * axis.stride;
    }
    clear(reached.data, reach_pitches_.elements);
    copy_strided(adding(), matrix.data, reached.data,
                 {taps[2],
                  taps[1],
                  taps[0],
                  outputs[2],
                  outputs[1],
                  outputs[0],
                  {channels, conv.taps(), reach_pitches_.channel}});
    return {reached.at(0, first[0], first[1], first[2]), reach_pitches_};
  }

  void fold(const Placed& cells, const Index3& chunk, const Index3& box, const Part& part) const {
    const auto runs = [&](int a, auto visit) {
      axes[a].for_each_run(chunk[a], axes[a].box(box[a]), visit);
    };
    const auto loop = [&](int a, const Stretch& run) {
      return Loop{run.count, cells.pitches.cell[a], run.step * box_pitches_.cell[a]};
    };
    runs(0, [&](Index d, const Stretch& slices) {
      runs(1, [&](Index h, const Stretch& rows) {
        runs(2, [&](Index w, const Stretch& row) {
          copy_strided(adding(), cells.at(0, d, h, w),
                       part.sums + box_pitches_.offset(0, slices.first, rows.first, row.first),
                       {{part.channels.size(), cells.pitches.channel, box_pitches_.channel},
                        loop(2, row),
                        loop(1, rows),
                        loop(0, slices)});
        });
      });
    });
  }

  std::unique_ptr<Routine> inner_;
  Conv reader_;
  Outlet outlet_;
  Index channels_;  // of a part
  Pitches box_pitches_;
  Pitches reach_pitches_;

  Arena scratch_;
  Array reach_;

  Arena shared_;
  Array window_;
  Array result_;
  Array boxes_;
  Slot<std::byte> inner_shared_;

  Arena packed_;
  Array bias_;
  Array plain_;
  Slot<std::byte> inner_packed_;
};

Offer offer_chunked(const Conv& conv, const Context& context, bool columns) {
  if (conv.pass != Pass::grad_input) return Offer::refuse("it computes only the input gradient");
  if (!columns && (conv.padding_mode == PaddingMode::constant || padding_is_zero(conv))) {
    return Offer::refuse("there is no padding to fold");
  }
  const FoldScheme scheme(conv, Backend(conv, context), columns);
  if (columns && !scheme.fits() && has_few_phases(conv)) {
    return Offer::refuse("the columns of one kernel's reach would take too much workspace");
  }
  Offer offer = context.plan(scheme.inner());
  for (Candidate& candidate : offer.candidates) {
    const Candidate inner = candidate;
    candidate.cycles = scheme.cycles(inner.cycles);
    if (columns) candidate.family.reset();
    candidate.build = [inner, backend = scheme.backend, columns](const Conv& sized, int threads) {
      return std::make_unique<Fold>(FoldScheme(sized, backend, columns), inner, threads);
    };
  }
  return offer;
}

}  // namespace

const Solver kFold{"fold", Algorithm::automatic, [](const Conv& conv, const Context& context) {
                     return offer_chunked(conv, context, false);
                   }};
const Solver kCol2im{"col2im", Algorithm::im2col, [](const Conv& conv, const Context& context) {
                       return offer_chunked(conv, context, true);
                     }};

}  // namespace faltung::detail
