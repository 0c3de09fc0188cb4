// Tall kernels in depthwise and planar problems, with about half the multiplications.
#include "core/message.hpp"
#include "cpu/blocks/outlet.hpp"
#include "cpu/blocks/weights.hpp"
#include "cpu/solvers/forward.hpp"
#include "cpu/solvers/solvers.hpp"
#include "cpu/winograd/rows_scheme.hpp"

namespace faltung::detail {
namespace {

// With fewer taps the transforms cost more than they save.
constexpr Index kLeastRows = 4;
constexpr Index kLeastTaps = 25;
// Wider groups are better served by the full transform.
constexpr Index kMostChannels = 4;

// Lets a routine run within one task of another.
class LoneTeam final : public Team {
 public:
  explicit LoneTeam(std::byte* scratch) : scratch_(scratch) {}

  void for_each(Index count, Task task) override {
    for (Index i = 0; i < count; ++i) task(i, scratch_);
  }

 private:
  std::byte* scratch_;
};

std::optional<Candidate> cheapest(const Conv& conv, Along along, const Context& context) {
  Offer offer = (along == Along::channels ? kDepthwise : kPlanar).offer(conv, context);
  if (offer.candidates.empty()) return std::nullopt;
  return std::ranges::min(offer.candidates, {}, &Candidate::cycles);
}

// A block's packing is its biases, the plain weights for a box that is not finite, and the weights
// of each point.
class WinogradRows final : public Routine, RowsScheme {
 public:
  WinogradRows(const RowsScheme& scheme, const Candidate& point, const Candidate& plain)
      : RowsScheme(scheme),
        b_(buffers(partition.shape())),
        inlet_(Inlet::gathered(b_.cells, b_.window)),
        outlet_(backend, conv, along, Outlet::Kernels::nothing),
        point_(point.build(point_problem(b_), 1)),
        plain_(plain.build(window_problem(b_), 1)),
        input_(backend.kernel(TransformSpec{split.matrices().input})),
        output_(backend.kernel(TransformSpec{split.matrices().output, true, backend.lanes()})) {
    inner_ = scratch_.reserve<std::byte>(
        std::max(point_->footprint().scratch, plain_->footprint().scratch));
    packing_ = scratch_;
    taps_ = packing_.reserve(DType::f32, 2 * split.points() * tap_floats());
    window_ = scratch_.reserve(DType::f32, b_.window.elements);
    points_ = scratch_.reserve(DType::f32, split.points() * b_.points.elements);
    products_ = scratch_.reserve(DType::f32, split.points() * b_.products.elements);
    result_ = scratch_.reserve(DType::f32, b_.result.elements);
    bias_row_ = scratch_.reserve(DType::f32, b_.result.cell[1]);
    bias_ = block_.reserve(DType::f32, block * conv.group_out);
    plain_weights_ = block_.reserve<std::byte>(plain_->footprint().packed);
    for (Index p = 0; p < split.points(); ++p)
      point_weights_[p] = block_.reserve<std::byte>(point_->footprint().packed);
  }

  Footprint footprint() const override {
    return {std::max(scratch_.bytes(), packing_.bytes()), 0,
            ceil_div(conv.groups, block) * block_.bytes()};
  }

  std::string packing_format() const override {
    return concat("rows ", split.describe(), " ", block, " (", point_->packing_format(), ") (",
                  plain_->packing_format(), ")");
  }

  void pack(const Filter& filter, std::byte* packed, Team& team) const override {
    team.for_each(ceil_div(conv.groups, block), [&](Index part, std::byte* scratch) {
      pack_block(filter, groups_of(part), packed + part * block_.bytes(), scratch);
    });
  }

  void run(const Operands& operands, Team& team) const override {
    team.for_each(conv.batch * partition.tasks(), [&](Index task, std::byte* scratch) {
      Box box = partition.box(task % partition.tasks());
      box.samples = shifted({0, 1}, task / partition.tasks());
      if (box.positions() == 0) return;
      for (Index part = box.parts.begin; part < box.parts.end; ++part)
        run_block(operands, box, part, scratch);
    });
  }

  std::string describe() const override {
    return concat(partition.describe(), " blocks of ", block, " groups; each point in ",
                  point_->describe());
  }

 private:
  Range groups_of(Index part) const {
    return {part * block, std::min((part + 1) * block, conv.groups)};
  }
  static Range channels_of(Range groups, Index each) {
    return {groups.begin * each, groups.end * each};
  }

  // The weights of a block for one tap of each piece.
  Index tap_floats() const {
    return round_up(block * conv.group_out * conv.group_in * conv.axes[0].kernel * split.pieces *
                        conv.axes[2].kernel,
                    kLineFloats);
  }

  // As [group][output][input][slice tap][row tap][column tap], with room for `rows` row taps.
  Filter dense_filter(Pointer data, Index rows) const {
    const Index row = conv.axes[2].kernel;
    const Index in = conv.axes[0].kernel * rows * row;
    return {data.data,          DType::f32, conv.group_out * conv.group_in * in,
            conv.group_in * in, in,         {rows * row, row, 1}};
  }

  void copy_rows(const Filter& filter, Range groups, const Stretch& rows, const Filter& to) const {
    if (rows.count == 0) return;
    WeightReader(backend, conv, filter)
        .copy(filter.offset(groups.begin, 0, 0, {0, rows.first, 0}), {to.data, to.type},
              {{groups.size(), filter.group, to.group},
               {conv.group_out, filter.out, to.out},
               {conv.group_in, filter.in, to.in},
               {conv.axes[0].kernel, filter.tap[0], to.tap[0]},
               {rows.count, rows.step * filter.tap[1], to.tap[1]},
               {conv.axes[2].kernel, filter.tap[2], to.tap[2]}});
  }

  void pack_block(const Filter& filter, Range groups, std::byte* packed, std::byte* scratch) const {
    LoneTeam team(inner_.in(scratch));
    const Index kernel = conv.axes[1].kernel;
    const Pointer taps = taps_.in(scratch);
    const Pointer points = taps + split.points() * tap_floats();
    clear(bias_.in(packed), block * conv.group_out);
    WeightReader(backend, conv, filter)
        .read_biases(channels_of(groups, conv.group_out), bias_.in(packed));

    clear(taps, 2 * split.points() * tap_floats());
    Filter plain = dense_filter(points, kernel);
    plain.bias = {bias_.in(packed).data, DType::f32, 1};
    copy_rows(filter, groups, {0, kernel}, plain);
    plain_->pack(plain, plain_weights_.in(packed), team);

    for (Index t = 0; t < split.taps; ++t) {
      copy_rows(filter, groups, {t, ceil_div(kernel - t, split.taps), split.taps},
                dense_filter(taps + t * tap_floats(), split.pieces));
    }
    TransformCall call{.from = {taps, tap_floats()},
                       .to = {points, tap_floats()},
                       .vectors = tap_floats() / backend.lanes()};
    backend.simd().transform(call, {split.matrices().filter});
    for (Index p = 0; p < split.points(); ++p) {
      point_->pack(dense_filter(points + p * tap_floats(), split.pieces),
                   point_weights_[p].in(packed), team);
    }
  }

  void run_block(const Operands& operands, const Box& box, Index part, std::byte* scratch) const {
    const std::byte* packed = operands.packed + part * block_.bytes();
    LoneTeam team(inner_.in(scratch));
    gather(operands.input, box, groups_of(part), scratch);
    transform_input(scratch);
    for (Index p = 0; p < split.points(); ++p) {
      point_->run({.input = (points_.in(scratch) + p * b_.points.elements).data,
                   .output = (products_.in(scratch) + p * b_.products.elements).data,
                   .packed = point_weights_[p].in(packed)},
                  team);
    }
    // The transforms spread a NaN or an infinity over its tile. Direct sums keep it in its window.
    if (!transform_output(bias_.in(packed), scratch)) {
      plain_->run({.input = window_.in(scratch).data,
                   .output = result_.in(scratch).data,
                   .packed = plain_weights_.in(packed)},
                  team);
    }
    outlet_.drain({result_.in(scratch), b_.result},
                  {box.samples, box.axes, channels_of(groups_of(part), conv.group_out)}, operands);
  }

  void gather(const void* x, Box box, Range groups, std::byte* scratch) const {
    std::array<Range, kAxes> taps;
    for (int a = 0; a < kAxes; ++a) {
      const Axis& axis = b_.reader.axes[a];
      taps[a] = {0, a == 1 ? split.padded_taps() : axis.kernel};
      box.axes[a].count = axis.kernel == 1 ? b_.cells[a].length : b_.outputs[a];
    }
    box.axes[1].step = conv.axes[1].dilation;
    if (groups.size() < block) clear(window_.in(scratch), b_.window.elements);
    inlet_.open(backend.simd(), b_.reader, x, {box, channels_of(groups, conv.group_in), taps, true},
                window_.in(scratch));
  }

  // Calls visit(slice, channel) for each image of rows.
  template <class Visit>
  void for_each_image(Index slices, Index channels, Visit visit) const {
    for (Index c = 0; c < (along == Along::width ? channels : 1); ++c) {
      for (Index d = 0; d < slices; ++d) visit(d, c);
    }
  }

  void transform_input(std::byte* scratch) const {
    const Placed window{window_.in(scratch), b_.window};
    const Placed points{points_.in(scratch), b_.points};
    for_each_image(b_.cells[0].length, conv.group_in, [&](Index d, Index c) {
      TransformCall call{
          .from = {window.at(0, d, b_.starts.begin * split.outputs, 0, c), b_.window.cell[1],
                   split.outputs * b_.window.cell[1]},
          .to = {points.at(0, d, 0, 0, c), b_.points.elements, b_.points.cell[1]},
          .vectors = ceil_div(b_.cells[2].length * b_.window.cell[2], backend.lanes()),
          .repeats = b_.starts.size()};
      input_(call);
    });
  }

  // Returns false if some result was not finite.
  bool transform_output(ConstPointer biases, std::byte* scratch) const {
    const Placed products{products_.in(scratch), b_.products};
    const Placed result{result_.in(scratch), b_.result};
    const Index pixel = b_.result.cell[2];
    TransformCall call{.vectors = b_.outputs[2] * pixel / backend.lanes(),
                       .repeats = b_.outputs[1] / split.outputs,
                       .outputs = split.outputs,
                       .bias = bias_row_.in(scratch)};
    for_each_image(b_.outputs[0], conv.group_out, [&](Index d, Index c) {
      if (d == 0)
        copy_strided({backend.simd()}, biases + c, bias_row_.in(scratch),
                     {{pixel, 1, 1}, {b_.outputs[2], 0, pixel}});
      call.from = {products.at(0, d, 0, 0, c), b_.products.elements, b_.products.cell[1]};
      call.to = {result.at(0, d, 0, 0, c), b_.result.cell[1], split.outputs * b_.result.cell[1]};
      output_(call);
    });
    return call.faults == decltype(call.faults){};
  }

  Buffers b_;
  Inlet inlet_;
  Outlet outlet_;
  std::unique_ptr<Routine> point_;
  std::unique_ptr<Routine> plain_;
  Kernel<TransformSpec> input_;
  Kernel<TransformSpec> output_;

  Arena scratch_;
  Slot<std::byte> inner_;
  Array window_;
  Array points_;
  Array products_;
  Array result_;
  Array bias_row_;

  Arena packing_;  // the same memory, while weights are packed
  Array taps_;

  Arena block_;
  Array bias_;
  Slot<std::byte> plain_weights_;
  std::array<Slot<std::byte>, kMaxPoints> point_weights_;
};

std::optional<Candidate> candidate_along(const Conv& conv, Along along, const Context& context) {
  const RowsScheme scheme(conv, Backend(conv, context), along);
  const RowsScheme::Buffers b = scheme.buffers(scheme.partition.shape());
  const double block_bytes =
      1.0 * scheme.block * conv.group_out * conv.group_in * conv.taps() * sizeof(float);
  if (std::max(scheme.bytes(b), 4 * block_bytes) > RowsScheme::kMostBytes) return std::nullopt;
  // All boxes share the weights, so they are counted here and not for each.
  Context each = context;
  each.constant_weights = true;
  const auto point = cheapest(scheme.point_problem(b), along, each);
  if (!point) return std::nullopt;
  const double blocks =
      1.0 * conv.batch * scheme.partition.tasks() * scheme.partition.shape().parts;
  const double cycles = blocks * (scheme.split.points() * point->cycles + scheme.moving_cycles(b));
  const double bytes = 3 * block_bytes * ceil_div(conv.groups, scheme.block);
  return Candidate{
      concat(along == Along::width ? "planar " : "depthwise ", scheme.split.describe()),
      with_weights(context, cycles, bytes, 3),
      [scheme, along, point, target = context.target](const Conv& sized, int /*threads*/) {
        RowsScheme built = scheme;
        built.conv = sized;
        const auto no_plan = [](const Conv&) { return Offer{}; };
        const Conv window = built.window_problem(built.buffers(built.partition.shape()));
        return std::make_unique<WinogradRows>(
            built, *point, cheapest(window, along, {.target = target, .plan = no_plan}).value());
      }};
}

Offer offer_rows(const Conv& conv, const Context& context) {
  if (Backend(conv, context).sums() != DType::f32 || has_scaled_weights(conv)) {
    return Offer::refuse("it takes only float weights, and sums in f32");
  }
  const Axis& rows = conv.axes[1];
  if (rows.stride > 1 || rows.kernel < kLeastRows || conv.taps() < kLeastTaps ||
      rows.output() <= rows.dilation) {
    return Offer::refuse("the windows overlap too little from row to row");
  }
  if (conv.group_out > kMostChannels) return Offer::refuse("its groups are too wide");
  Offer offer;
  const bool by_channels = conv.group_in <= kMostChannels && conv.out_channels() >= kLineFloats / 2;
  for (const Along along : {Along::channels, Along::width}) {
    if (along == Along::channels ? !by_channels : by_channels && conv.x.channel == 1) continue;
    if (auto candidate = candidate_along(conv, along, context))
      offer.candidates.push_back(*std::move(candidate));
  }
  return offer.candidates.empty() ? Offer::refuse("its windows are too large") : offer;
}

}  // namespace

const Solver kWinogradRows{"winograd_rows", Algorithm::winograd,
                           [](const Conv& conv, const Context& context) {
                             return offer_forward(conv, context, offer_rows);
                           }};

}  // namespace faltung::detail
