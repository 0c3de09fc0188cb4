// The weight gradient on the tile kernel: rows are pairs of tap and input channel, columns are
// output channels, and the terms are the positions of a box.
#include "cpu/gradients/dense.hpp"

#include <span>

#include "core/message.hpp"
#include "cpu/gradients/dense_scheme.hpp"
#include "cpu/solvers/solvers.hpp"

namespace faltung::detail {
namespace {

using Block = Box;
using BlockShape = BoxShape;

// A block's sums are [panel][channel][tap][width].
class Dense final : DenseScheme, public Summation {
 public:
  Dense(const DenseScheme& scheme, Index slices, const Partition& blocks)
      : DenseScheme(scheme),
        Summation(
            backend, tour,
            {slices, blocks.tasks(), live_panels(blocks.shape()) * panel_floats(blocks.shape())}),
        blocks_(blocks),
        inlet_(x_inlet(blocks.shape())),
        main_(kernel(0)),
        tail_(kernel(panels.count() - 1)) {
    const BlockShape& block = blocks.shape();
    const BoxShape& box = tour.shape();
    x_ = reserve_sums(inlet_.pitches().elements);
    y_ = reserve_sums(box.positions() * y_pitch(block));
    rows_ = reserve<TileRow>(block.positions());
    segments_ = reserve<TileSegment>(tap_calls(block) * box.rows());
    calls_ = reserve<TileCall>(tap_calls(block));
  }

  std::string describe() const override {
    const BlockShape& block = blocks_.shape();
    return concat(blocks_.tasks(), " blocks of ", block.samples, " channels by ", block.outputs[0],
                  "x", block.outputs[1], "x", block.outputs[2], " taps by ", block.parts, " ",
                  panels.describe(), "; ", describe_order());
  }

 private:
  Kernel<TileSpec> kernel(Index panel) const {
    TileSpec spec = panels.spec(panel);
    spec.finish.type = backend.sums();
    spec.a_step = inlet_.output_pitch(2);
    spec.b_step = y_pitch(blocks_.shape());
    return backend.kernel(spec);
  }

  const Kernel<TileSpec>& kernel_of(Index panel) const {
    return panel + 1 < panels.count() ? main_ : tail_;
  }

  static bool has_bias(const Block& block, const Filter& filter) {
    return filter.bias.data != nullptr && block.samples.begin == 0 &&
           std::ranges::all_of(block.axes, [](const Stretch& taps) { return taps.first == 0; });
  }

  Pointer sums_of(const Block& block, Index part, Pointer sums) const {
    return sums +
           (tour.count() == 1 ? 0 : part - block.parts.begin) * panel_floats(blocks_.shape());
  }

  // The rows of `box` that `tap` has to visit, joined where one continues another.
  Index list_segments(const Box& box, const Index3& tap, TileSegment* segments) const {
    std::array<Range, kAxes> useful;
    for (int a = 0; a < kAxes; ++a) {
      useful[a] = skips_padding ? useful_outputs(conv.axes[a], box.axes[a], {tap[a], tap[a] + 1})
                                : Range{0, box.axes[a].count};
    }
    const Pitches x = inlet_.output_pitches();
    Index count = 0;
    Index position = useful[2].begin;
    for_each_row(box, [&](Index n, Index d, Index h) {
      const TileSegment row{x.offset(n, d, h, useful[2].begin), position, useful[2].size()};
      position += box.axes[2].count;
      if (!useful[0].contains(d) || !useful[1].contains(h) || row.depth == 0) return;
      if (count > 0) {
        TileSegment& last = segments[count - 1];
        if (last.a + last.depth * x.cell[2] == row.a && last.b + last.depth == row.b) {
          last.depth += row.depth;
          return;
        }
      }
      segments[count++] = row;
    });
    return count;
  }

  // The calls that add a box to one panel, but for where their operands lie.
  std::span<TileCall> list_calls(const Block& block, const Work& work) const {
    const Index channels = block.samples.size();
    const Index taps = block.positions() / channels;
    TileRow* rows = rows_.in(work.scratch);
    TileSegment* segments = segments_.in(work.scratch);
    TileCall* calls = calls_.in(work.scratch);
    const auto& [depth, height, width] = block.axes;
    Index tap = 0;
    for (Index d = 0; d < depth.count; ++d) {
      for (Index h = 0; h < height.count; ++h) {
        for (Index w = 0; w < width.count; ++w, ++tap, rows += channels) {
          const Index at =
              inlet_.tap_offset(0, d) + inlet_.tap_offset(1, h) + inlet_.tap_offset(2, w);
          for (Index c = 0; c < channels; ++c) {
            rows[c] = {.a = at + c * inlet_.pitches().channel,
                       .sums = (c * taps + tap) * panels.widest()};
          }
          if (tap > 0 && !skips_padding) continue;
          calls[tap] = {.rows = rows,
                        .row_count = skips_padding ? channels : block.positions(),
                        .segments = segments,
                        .segment_count = list_segments(
                            work.box, {depth.at(d), height.at(h), width.at(w)}, segments),
                        .start = work.first ? TileStart::zero : TileStart::sums};
          segments += calls[tap].segment_count;
        }
      }
    }
    return {calls, static_cast<std::size_t>(skips_padding ? taps : 1)};
  }

  // Gathers y, and returns the origin of x.
  ConstPointer open(const Block& block, Index group, Range columns, const Work& work) const {
    const Box& box = work.box;
    std::array<Range, kAxes> taps;
    Index3 outputs{};
    for (int a = 0; a < kAxes; ++a) {
      taps[a] = shifted({0, block.axes[a].count}, block.axes[a].first);
      outputs[a] = box.axes[a].count;
    }
    read_patch({backend.simd()}, work.operands.grad_y, conv.y,
               {box.samples, box.axes, shifted(columns, group * conv.group_out)},
               y_.in(work.scratch),
               Pitches::of_pixels(box.samples.size(), outputs, main_.spec().b_step));
    return inlet_.open(backend.simd(), conv, work.operands.input,
                       {box, shifted(block.samples, group * conv.group_in), taps, !skips_padding},
                       x_.in(work.scratch));
  }

  void add_bias(const Work& work, ConstPointer y, Index width, Pointer sums) const {
    if (work.first) clear(sums, width);
    for (Index at = 0; at < width; at += backend.lanes()) {
      backend.on_sums().add_up(
          {.y = y + at, .count = work.box.positions(), .runs = 1, .sums = sums + at},
          main_.spec().b_step);
    }
  }

  void add_box(const Work& work) const override {
    const Block block = blocks_.box(work.block);
    const Filter& filter = work.operands.filter;
    const std::span<TileCall> calls = list_calls(block, work);
    for_each_group(block.parts, panels.count(), [&](Index group, Range some) {
      const Range columns{panels.columns(some.begin).begin, panels.columns(some.end - 1).end};
      ConstPointer x = open(block, group, columns, work);
      for (Index panel = some.begin; panel < some.end; ++panel) {
        const Index part = group * panels.count() + panel;
        const Pointer y = y_.in(work.scratch) + (panels.columns(panel).begin - columns.begin);
        Pointer sums = sums_of(block, part, work.sums);
        if (has_bias(block, filter)) {
          add_bias(work, y, panels.width(panel), sums + block.positions() * panels.widest());
        }
        const Index pitch = main_.spec().b_step;
        round_factors(conv, y, {panels.width(panel), 1, 1}, {work.box.positions(), pitch, pitch});
        for (TileCall& call : calls) {
          call.a = x;
          call.b = y;
          call.sums = sums;
          call.prefetch = sums.data;
        }
        if (work.last) {
          finish_panel(block, part, calls, filter);
        } else {
          for (TileCall& call : calls) kernel_of(panel)(call);
        }
      }
    });
  }

  // Makes a panel's last calls, and writes it. The weights of each output channel are a run of
  // their own, most likely in memory, so the calls are cut into pieces that each fetch one.
  void finish_panel(const Block& block, Index part, std::span<const TileCall> calls,
                    const Filter& filter) const {
    const Kernel<TileSpec>& multiply = kernel_of(part % panels.count());
    const TileSpec& spec = multiply.spec();
    const Index tiles = ceil_div(calls[0].row_count, spec.rows);
    const Index pieces = std::min(tiles, ceil_div(spec.columns, std::ssize(calls)));
    ConstPointer weights = weights_of(block, part, filter);
    Index column = 0;
    for (const TileCall& whole : calls) {
      for (Index piece = 0; piece < pieces; ++piece, ++column) {
        const Range some = even_piece(tiles, pieces, piece);
        TileCall call = whole;
        call.rows += some.begin * spec.rows;
        call.row_count = std::min(some.end * spec.rows, whole.row_count) - some.begin * spec.rows;
        if (column < spec.columns) {
          // In half the time, since skipped padding shortens the call.
          spread_prefetch(call, spec, call.row_count, tour.shape().positions() / 2,
                          (weights + column * filter.out).data, block.positions() * weights.size);
        }
        multiply(call);
      }
    }
    write_panel(block, part, calls[0].sums, filter);
  }

  Pointer weights_of(const Block& block, Index part, const Filter& filter) const {
    const auto& [d, h, w] = block.axes;
    return Pointer(filter.data, filter.type) +
           filter.offset(part / panels.count(), panels.columns(part % panels.count()).begin,
                         block.samples.begin, {d.first, h.first, w.first});
  }

  void write(Index number, Pointer sums, const Operands& operands,
             std::byte* /*scratch*/) const override {
    const Block block = blocks_.box(number);
    for (Index part = block.parts.begin; part < block.parts.end; ++part) {
      write_panel(block, part, sums_of(block, part, sums), operands.filter);
    }
  }

  void write_panel(const Block& block, Index part, ConstPointer sums, const Filter& filter) const {
    const Index group = part / panels.count();
    const Range columns = panels.columns(part % panels.count());
    const auto& [d, h, w] = block.axes;
    const Index row = panels.widest();
    copy_strided({backend.simd()}, sums, weights_of(block, part, filter),
                 {{block.samples.size(), d.count * h.count * w.count * row, filter.in},
                  {d.count, h.count * w.count * row, filter.tap[0]},
                  {h.count, w.count * row, filter.tap[1]},
                  {w.count, row, filter.tap[2]},
                  {columns.size(), 1, filter.out}});
    if (!has_bias(block, filter)) return;
    for (Index k = 0; k < columns.size(); ++k) {
      store_bias(filter, group * conv.group_out + columns.begin + k,
                 sums + block.positions() * row + k);
    }
  }

  Partition blocks_;
  Inlet inlet_;
  Kernel<TileSpec> main_;
  Kernel<TileSpec> tail_;

  Array x_;
  Array y_;
  Slot<TileRow> rows_;
  Slot<TileSegment> segments_;
  Slot<TileCall> calls_;
};

Offer offer_dense(const Conv& conv, const Context& context) {
  if (auto refusal = refuse_all_but_grad_weight(conv)) return *refusal;
  const Backend backend(conv, context);
  Offer offer{{dense_grad_weight(conv, backend, false)}};
  if (padding_is_zero(conv) && std::ranges::any_of(conv.axes, is_padded)) {
    offer.candidates.push_back(dense_grad_weight(conv, backend, true));
  }
  return offer;
}

}  // namespace

Candidate dense_grad_weight(const Conv& conv, const Backend& backend, bool skips_padding) {
  const DenseScheme scheme{conv, backend, skips_padding};
  const Partition blocks = scheme.partition(1);
  const char* gathered = scheme.reads_padding ? "padded" : "gathered";
  return {
      scheme.gathers ? gathered : "in_place",
      blocks.cycles() + slice_cycles(scheme.slices(blocks), scheme.weights()),
      [=](const Conv& sized, int threads) {
        const DenseScheme built{sized, backend, skips_padding};
        const Index slices = built.slices(sized.batch == conv.batch ? blocks : built.partition(1));
        // The blocks need only make up for the tasks that the slices do not give.
        const Index sharers = std::min<Index>(threads, ceil_div(2 * Index{threads}, slices));
        return std::make_unique<Dense>(built, slices, built.partition(static_cast<int>(sharers)));
      }};
}

const Solver kDenseGradWeight{"dense_grad_weight", Algorithm::direct, offer_dense};

}  // namespace faltung::detail
