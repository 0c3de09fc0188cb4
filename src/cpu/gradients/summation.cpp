#include "cpu/gradients/summation.hpp"

#include "core/element.hpp"
#include "core/message.hpp"
#include "core/names.hpp"
#include "cpu/blocks/cost.hpp"

namespace faltung::detail {
namespace {

constexpr double kAmpleTasks = 128;       // for any number of threads
constexpr double kSliceShare = 0.025;     // of the work, which may go into adding slices
constexpr double kLeastTaskCycles = 2e4;  // some thirty times what it takes to start one
// A quarter of the promised workspace, since uneven blocks leave gaps.
constexpr double kMostPartialFloats = (16 << 20) / sizeof(float);
constexpr Index kFloatsPerAddition = 2048;  // in a task of add_slices; they stay in L1

}  // namespace

std::optional<Offer> refuse_all_but_grad_weight(const Conv& conv) {
  if (conv.pass != Pass::grad_weight) return Offer::refuse("it computes only the weight gradient");
  for (const DType type :
       {conv.x.type, conv.w_type, conv.y.type, conv.compute.value_or(DType::f32)}) {
    if (type != DType::f32) return Offer::refuse(concat("it takes only f32, not ", name_of(type)));
  }
  return std::nullopt;
}

Index count_slices(const Tour& tour, Index blocks, double floats, double cycles) {
  const auto pays = [&](Index slices) {
    const double tasks = static_cast<double>(slices) * blocks;
    return slices <= std::min(kMaxSlices, tour.count()) && tasks <= kAmpleTasks &&
           tasks * kLeastTaskCycles <= cycles && slices * floats <= kMostPartialFloats &&
           slice_cycles(slices, floats) <= kSliceShare * cycles;
  };
  Index slices = 1;
  while (pays(2 * slices)) slices *= 2;
  return slices;
}

double slice_cycles(Index slices, double floats) {
  return slices > 1 ? slices * floats * 2 * cost::kFromL3 : 0;
}

Range useful_outputs(const Axis& axis, const Stretch& outputs, Range taps) {
  const Stretch last_tap{input_of(axis, outputs.first, taps.end - 1), outputs.count, axis.stride};
  return inside(last_tap, axis.size + (taps.size() - 1) * axis.dilation);
}

void store_bias(const Filter& filter, Index channel, float value) {
  store_element(filter.bias.data, filter.bias.type, channel * filter.bias.stride, value);
}

Summation::Summation(const Simd& simd, const Tour& tour, const Layout& layout)
    : simd_(simd), tour_(tour), layout_(layout) {
  layout_.floats = round_up(layout.floats, kLineFloats);
  const bool long_slices = ceil_div(tour.count(), layout.slices) > boxes_in_f32();
  sums_ = reserve<float>(layout.slices == 1 ? layout_.floats : 0);
  totals_ = reserve<double>(long_slices ? layout_.floats : 0);
}

Footprint Summation::footprint() const {
  const Index partials = layout_.slices > 1 ? layout_.slices * layout_.blocks * layout_.floats : 0;
  return {.scratch = scratch_.bytes(), .shared = partials * Index{sizeof(float)}};
}

void Summation::run(const Operands& operands, Team& team) const {
  const bool sliced = layout_.slices > 1;
  float* partials = Slot<float>{}.in(operands.shared);
  team.for_each(layout_.slices * layout_.blocks, [&](Index task, std::byte* scratch) {
    float* sums = sliced ? partials + task * layout_.floats : sums_.in(scratch);
    sum_slice({operands, scratch, task % layout_.blocks, {}, sums, true, false},
              even_piece(tour_.count(), layout_.slices, task / layout_.blocks));
  });
  if (!sliced) return;
  add_slices(partials, team);
  team.for_each(layout_.blocks, [&](Index block, std::byte* /*scratch*/) {
    write(block, partials + block * layout_.floats, operands.filter);
  });
}

void Summation::sum_slice(Work work, Range boxes) const {
  const bool writes = layout_.slices == 1;
  const auto add_boxes = [&](Range some, bool completes) {
    for (Index number = some.begin; number < some.end; ++number) {
      work.box = tour_.box(number);
      work.first = number == some.begin;
      work.last = completes && number + 1 == some.end;
      add_box(work);
    }
  };

  if (boxes.empty()) {
    std::fill_n(work.sums, layout_.floats, 0.0F);
  } else if (boxes.size() <= boxes_in_f32()) {
    return add_boxes(boxes, writes);
  } else {
    double* totals = totals_.in(work.scratch);
    std::fill_n(totals, layout_.floats, 0.0);
    for (Index first = boxes.begin; first < boxes.end; first += boxes_in_f32()) {
      add_boxes({first, std::min(first + boxes_in_f32(), boxes.end)}, false);
      for (Index i = 0; i < layout_.floats; ++i) totals[i] += work.sums[i];
    }
    for (Index i = 0; i < layout_.floats; ++i) work.sums[i] = static_cast<float>(totals[i]);
  }
  if (writes) write(work.block, work.sums, work.operands.filter);
}

// Into the first.
void Summation::add_slices(float* partials, Team& team) const {
  const Index slice = layout_.blocks * layout_.floats;
  team.for_each(ceil_div(slice, kFloatsPerAddition), [&](Index task, std::byte* /*scratch*/) {
    const Index first = task * kFloatsPerAddition;
    simd_.add({.from = partials + slice + first,
               .to = partials + first,
               .inner = {std::min(kFloatsPerAddition, slice - first), 1, 1},
               .across = {layout_.slices - 1, slice, 0},
               .outer = {}});
  });
}

std::string Summation::describe_order() const {
  return concat(tour_.describe(), " in ", layout_.slices, " slices");
}

}  // namespace faltung::detail
