// Winograd's minimal filtering, fused: transform, product, inverse transform and epilogue all
// happen on one box of tiles while it is in the cache.
#include "cpu/solvers/winograd.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "cpu/blocks/cost.hpp"
#include "cpu/blocks/weights.hpp"
#include "cpu/solvers/direct.hpp"
#include "cpu/solvers/forward.hpp"
#include "cpu/solvers/solvers.hpp"
#include "cpu/winograd/input.hpp"
#include "cpu/winograd/output.hpp"
#include "cpu/winograd/product.hpp"

namespace faltung::detail {
namespace {

class Winograd final : public Routine {
 public:
  Winograd(const WinogradScheme& scheme, int threads)
      : scheme_(scheme),
        partition_(scheme_.partition(threads)),
        repair_(direct_by_boxes(scheme.conv, scheme.backend, repair_shape(), scheme.phases())),
        repair_scratch_(scratch_.reserve<std::byte>(repair_->footprint().scratch)),
        repair_weights_(packed_.reserve<std::byte>(repair_->footprint().packed)),
        input_(scheme_, partition_.shape(), scratch_, &Matrices::input),
        products_(scheme_, partition_.shape(), scratch_, packed_),
        output_(scheme_, scratch_) {
    const BoxShape& shape = partition_.shape();
    result_pitches_ = Pitches::of_pixels(shape.samples, shape.outputs, scheme.widest_sheet());
    result_ = scratch_.reserve(DType::f32, scheme.outlet.in_place() ? 0 : result_pitches_.elements);
    bias_ = packed_.reserve(DType::f32, scheme.conv.out_channels() + kLineFloats);
  }

  Footprint footprint() const override {
    return {std::max(scratch_.bytes(), products_.packing_scratch_bytes()), 0, packed_.bytes()};
  }

  std::string packing_format() const override {
    std::string format = "winograd";
    for (const Split& split : scheme_.splits)
      format += concat(" ", split.describe(), split.strands);
    return concat(format, " ", repair_->packing_format());
  }

  void pack(const Filter& filter, std::byte* packed, Team& team) const override {
    products_.pack(filter, packed, team);
    repair_->pack(filter, repair_weights_.in(packed), team);
    const Index channels = scheme_.conv.out_channels();
    WeightReader(scheme_.backend, scheme_.conv, filter)
        .read_biases({0, channels}, bias_.in(packed));
    clear(bias_.in(packed) + channels, kLineFloats);
  }

  void run(const Operands& operands, Team& team) const override {
    team.for_each(partition_.tasks(), [&](Index task, std::byte* scratch) {
      const Box box = partition_.box(task);
      if (box.positions() == 0) return;
      const auto& [d, h, w] = box.axes;
      const Index count = scheme_.tiles({box.samples.size(), {d.count, h.count, w.count}});
      for_each_group(box.parts, scheme_.sheets, [&](Index group, Range sheets) {
        const Range inputs = shifted({0, scheme_.conv.group_in}, group * scheme_.conv.group_in);
        const PointProducts::Tiles tiles{input_.run(operands.input, box, inputs, scratch),
                                         input_.point_pitch(), count};
        for (Index sheet = sheets.begin; sheet < sheets.end; ++sheet) {
          ConstPointer products = products_.run(tiles, group, sheet, operands.packed, scratch);
          finish_sheet(products, box, group, sheet, operands, scratch);
        }
      });
    });
  }

  std::string describe() const override {
    return concat(partition_.describe(), " sheets of ", scheme_.width_of(0), " channels, ",
                  scheme_.tiles(partition_.shape()), " tiles each; ", scheme_.panels.describe());
  }

 private:
  BoxShape repair_shape() const {
    BoxShape shape = scheme_.tile_shape();
    shape.parts = scheme_.sheet_panels;
    return shape;
  }

  // Calls visit(sample, first output, outputs) for each tile, counting within the box.
  template <class Visit>
  void for_each_tile(const Box& box, Visit visit) const {
    const Index3 size = scheme_.tile_shape().outputs;
    const Index3 end = {box.axes[0].count, box.axes[1].count, box.axes[2].count};
    for (Index n = 0; n < box.samples.size(); ++n) {
      for (Index d = 0; d < end[0]; d += size[0]) {
        for (Index h = 0; h < end[1]; h += size[1]) {
          for (Index w = 0; w < end[2]; w += size[2]) {
            visit(n, Index3{d, h, w},
                  Index3{std::min(size[0], end[0] - d), std::min(size[1], end[1] - h),
                         std::min(size[2], end[2] - w)});
          }
        }
      }
    }
  }

  void finish_sheet(ConstPointer products, const Box& box, Index group, Index sheet,
                    const Operands& operands, std::byte* scratch) const {
    const Outlet& outlet = scheme_.outlet;
    const Range columns = scheme_.columns_of(sheet);
    const Index first = group * scheme_.conv.group_out + columns.begin;
    const Patch patch{box.samples, box.axes, {first, first + columns.size()}};
    const Placed y = outlet.target(patch, operands, {result_.in(scratch), result_pitches_});
    const ConstPlaced residual = outlet.side(patch, operands);
    // A tile that has to be computed again must still find its residual.
    const bool overwrites_residual = outlet.in_place() && operands.residual == operands.output;

    OutputTransform::Tile tile{.products = products,
                               .point_pitch = products_.point_pitch(),
                               .channels = columns.size(),
                               .bias = bias_.in(operands.packed) + first,
                               .y = y,
                               .residual = residual};
    const auto attempt = [&](const OutputTransform::Tile& some) {
      return (!overwrites_residual || output_.rehearse(some, scratch)) &&
             output_.run(some, scratch);
    };
    Index done = 0;
    for_each_tile(box, [&](Index n, const Index3& at, const Index3& outputs) {
      tile.outputs = outputs;
      tile.y.data = y.at(n, at[0], at[1], at[2]);
      tile.residual.data = residual.at(n, at[0], at[1], at[2]);
      if (at[2] == 0 && output_.joins_tiles()) {
        const Index count = box.axes[2].count / outputs[2];
        done = attempt(OutputTransform::join(tile, count, products_.tile_pitch()))
                   ? count * outputs[2]
                   : 0;
      }
      if (at[2] >= done && !attempt(tile)) {
        Box alone{{box.samples.begin + n, box.samples.begin + n + 1}};
        for (int a = 0; a < kAxes; ++a) {
          alone.axes[a] = {box.axes[a].at(at[a]), outputs[a], box.axes[a].step};
        }
        repair(alone, group, sheet, tile.y, operands, scratch);
      }
      tile.products += products_.tile_pitch();
    });
    if (!outlet.in_place()) {
      outlet.drain(y, patch, operands);
    }
  }

  // The transforms spread a NaN or an infinity over its whole tile. Direct sums keep it in its
  // window.
  void repair(Box box, Index group, Index sheet, const Placed& y, Operands operands,
              std::byte* scratch) const {
    const Range panels = scheme_.panels_of(sheet);
    const Index first = group * scheme_.panels.count();
    box.parts = {first + panels.begin, first + panels.end};
    operands.packed = repair_weights_.in(operands.packed);
    repair_->run_box(box, y, operands, repair_scratch_.in(scratch));
  }

  WinogradScheme scheme_;
  Partition partition_;
  Arena scratch_;
  Arena packed_;

  std::unique_ptr<BoxRoutine> repair_;
  Slot<std::byte> repair_scratch_;
  Slot<std::byte> repair_weights_;
  InputTransform input_;
  PointProducts products_;
  OutputTransform output_;
  Pitches result_pitches_;
  Array result_;
  Array bias_;
};

// Enough for explanations and benchmarks to show the near misses.
constexpr std::size_t kMostCandidates = 4;

Offer offer_winograd(const Conv& conv, const Context& context) {
  const Backend backend(conv, context);
  if (backend.sums() != DType::f32)
    return Offer::refuse("it is accurate enough only for sums in f32");
  if (has_scaled_weights(conv)) return Offer::refuse("it would widen the 8-bit weights");
  const std::array options = {splits_of(conv.axes[0]), splits_of(conv.axes[1]),
                              splits_of(conv.axes[2])};
  const std::size_t combinations = options[0].size() * options[1].size() * options[2].size();
  if (combinations == 1) return Offer::refuse("no axis has windows that overlap enough");

  struct Costed {
    std::array<Split, kAxes> splits;
    double cycles;
  };
  std::vector<Costed> best;
  WinogradScheme scheme(conv, backend);
  // From the largest tiles down, since those set the tightest bound. The last has no transform.
  for (std::size_t i = combinations - 1; i > 0; --i) {
    scheme.splits = {options[0][i / options[2].size() / options[1].size()],
                     options[1][i / options[2].size() % options[1].size()],
                     options[2][i % options[2].size()]};
    const double weights =
        1.0 * sizeof(float) * conv.groups * scheme.terms() * scheme.panels.total_width();
    const auto total = [&](double cycles) { return with_weights(context, cycles, weights, 3); };
    if (!scheme.fits() || (!best.empty() && total(scheme.least_cycles()) >= best[0].cycles))
      continue;
    if (scheme.expected_error() > WinogradScheme::kMostError) continue;
    const Costed costed{scheme.splits, total(scheme.cycles())};
    best.insert(std::ranges::upper_bound(best, costed.cycles, {}, &Costed::cycles), costed);
    if (best.size() > kMostCandidates) best.pop_back();
  }
  if (best.empty()) return Offer::refuse("its tiles would be too large or too inexact");

  Offer offer;
  for (const Costed& costed : best) {
    scheme.splits = costed.splits;
    offer.candidates.push_back(winograd_candidate(scheme, costed.cycles));
  }
  return offer;
}

}  // namespace

Candidate winograd_candidate(const WinogradScheme& scheme, double cycles) {
  return candidate_of<Winograd>(scheme.describe(), scheme, cycles);
}

const Solver kWinograd{"winograd", Algorithm::winograd,
                       [](const Conv& conv, const Context& context) {
                         return offer_forward(conv, context, offer_winograd);
                       }};

}  // namespace faltung::detail
