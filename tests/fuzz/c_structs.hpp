// The C API's structs, filled from a fuzzer's choices.
#pragma once

#include <algorithm>

#include "faltung/faltung.h"
#include "fuzz/choices.hpp"

namespace faltung::fuzz {

// A struct as a later header might declare it. Its `size` may be wrong, but never claims memory
// that it lacks, unless it is absurd.
template <class Struct>
struct Sized {
  Sized(Choices& choose, const Struct& members) : known(members) {
    known.size = sizeof known;
    if (!choose.rarely()) return;
    known.size = choose.one_in(4) ? ~std::size_t{0} >> choose.below(50)
                                  : sizeof known + sizeof later - choose.below(24);
    later = choose.below(2);
  }

  Struct known;
  Index later = 0;
};

inline void append(faltung_dims& dims, Index value) {
  dims.values[dims.count++] = value;
}

// `count` values, or rarely a count that makes no sense.
inline faltung_dims any_dims(Choices& choose, int count, Index low, Index high) {
  faltung_dims dims{};
  while (dims.count < count) append(dims, choose.size(low, high));
  if (choose.rarely()) dims.count = choose.enumerator(FALTUNG_MAX_DIMS + 2);
  return dims;
}

inline faltung_dims per_axis(Choices& choose, int axes, Index low, Index high) {
  return any_dims(choose, std::array{0, 0, 1, axes}[choose.below(4)], low, high);
}

inline Index times(Index a, Index b) {
  return static_cast<Index>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

// None, or those of a slice or a reversal of a dense tensor, some of them replaced by any number.
inline faltung_dims any_strides(Choices& choose, const faltung_dims& shape) {
  if (!choose.one_in(4)) return {};
  faltung_dims strides = shape;
  Index step = 1;
  for (int i = std::clamp<int>(shape.count, 0, FALTUNG_MAX_DIMS); i-- > 0;) {
    step = times(step, std::array{1, 1, 2, -1}[choose.below(4)]);
    strides.values[i] = choose.one_in(16) ? choose.size(-3, 40) : step;
    step = times(step, shape.values[i]);
  }
  return strides;
}

// The shapes and settings of a layer, which mostly agree.
struct Layer {
  Layer(Choices& choose, bool transposed) : axes(1 + choose.below(FALTUNG_MAX_AXES)) {
    geometry.layout = choose.enumerator(3);
    geometry.groups = choose.one_in(3) ? choose.size(2, 20) : 0;
    const Index groups = std::max<Index>(geometry.groups, 1);
    const Index block = geometry.layout == FALTUNG_BLOCKED4 ? 4 : 1;
    const Index most = groups > 1 ? 2 : 40 / block;
    const Index in = times(choose.size(1, most), block), out = times(choose.size(1, most), block);
    const Index channels = times(in, groups);
    append(weights, transposed ? channels : times(out, groups));
    append(weights, transposed ? out : in);
    append(input, choose.one_in(32) ? 0 : choose.size(1, 2));
    if (geometry.layout != FALTUNG_CHANNELS_LAST) append(input, channels / block);
    for (int axis = 0; axis < axes; ++axis) {
      append(input, choose.size(4, axes == 1 ? 200 : 28 / axes));
      append(weights, choose.one_in(2) ? choose.size(1, 5) : 3);
    }
    if (geometry.layout == FALTUNG_CHANNELS_LAST) append(input, channels);
    if (geometry.layout == FALTUNG_BLOCKED4) append(input, 4);
    choose_settings(choose, transposed);
  }

  void choose_settings(Choices& choose, bool transposed) {
    geometry.stride = per_axis(choose, axes, 1, 3);
    geometry.dilation = per_axis(choose, axes, 1, 2);
    geometry.padding_rule = choose.seldom_enumerator(5);
    if (geometry.padding_rule == FALTUNG_RULE_CELLS || choose.rarely()) {
      geometry.pad_begin = per_axis(choose, axes, -1, 6);
      geometry.pad_end = per_axis(choose, axes, -1, 6);
    }
    geometry.padding_mode = choose.seldom_enumerator(6);
    geometry.pad_value = choose.real(geometry.padding_mode == FALTUNG_PAD_CONSTANT ? 2 : 0);
    geometry.flip = choose.seldom_enumerator(2);
    if (!transposed && !choose.rarely()) return;
    if (choose.one_in(4)) geometry.output_padding = per_axis(choose, axes, 0, 1);
    if (choose.one_in(8)) geometry.output_shape = any_dims(choose, axes, 1, 20);
  }

  int axes;
  faltung_dims input{};
  faltung_dims weights{};
  faltung_geometry geometry{};
};

inline void choose_types(Choices& choose, faltung_problem& p) {
  const auto any_float = [&] { return choose.enumerator(4); };
  const auto any_byte = [&] { return FALTUNG_U8 + choose.below(2); };
  switch (choose.below(8)) {
    case 1: p.x.type = p.w.type = p.y.type = any_float(); break;
    case 2:
      for (int* type : {&p.x.type, &p.w.type, &p.y.type}) *type = any_float();
      break;
    case 3: p.w.type = FALTUNG_S8; break;
    case 4: p.compute = choose.enumerator(4); break;
    case 5:
      p.x.type = any_byte();
      p.w.type = any_byte();
      p.y.type = FALTUNG_U8 + choose.below(3);
      p.quantization = {static_cast<float>(choose.real(1)), choose.enumerator(100),
                        static_cast<float>(choose.real(1)), choose.seldom_enumerator(100)};
      break;
    default: break;
  }
}

// Sets what the shapes leave open, and now and then overwrites what they decided.
inline void vary(Choices& choose, faltung_problem& p, const std::array<faltung_dims, 3>& shapes) {
  const auto& [x, w, y] = shapes;
  if (choose.one_in(2)) p.pass = choose.enumerator(3);
  choose_types(choose, p);
  p.x.strides = any_strides(choose, x);
  p.w.strides = any_strides(choose, w);
  p.y.strides = any_strides(choose, y);
  if (p.pass != FALTUNG_GRAD_WEIGHT || choose.rarely()) {
    p.has_residual = choose.seldom_enumerator(2);
    if (p.has_residual != 0) p.residual_strides = any_strides(choose, p.pass == 0 ? y : x);
    p.activation.kind = choose.seldom_enumerator(10);
    p.activation.high = choose.real(p.activation.kind == FALTUNG_CLAMP ? 4 : 0);
    p.activation.slope = choose.real(p.activation.kind == FALTUNG_LEAKY_RELU ? 0.5 : 0);
  }
  if (choose.rarely()) p.axis_count = choose.enumerator(5);
  if (choose.rarely()) p.layout = choose.enumerator(3);
  if (!choose.one_in(8)) return;
  faltung_axis& a = p.axes[choose.below(FALTUNG_MAX_AXES)];
  const std::array numbers{&p.batch,  &p.in_channels, &p.out_channels, &p.groups,    &a.size,
                           &a.kernel, &a.stride,      &a.dilation,     &a.pad_begin, &a.pad_end};
  Index& number = *numbers[choose.below(numbers.size())];
  number = choose.extreme();
}

inline faltung_options any_options(Choices& choose) {
  faltung_options options{.algorithm = choose.seldom_enumerator(7),
                          .math = choose.seldom_enumerator(2),
                          .isa = choose.enumerator(4),
                          .threads = choose.seldom_enumerator(3),
                          .changing_weights = choose.seldom_enumerator(2)};
  // No test may depend on a GPU that happens to be there.
  if (choose.rarely()) options.device = FALTUNG_HIP + 1 + choose.below(256);
  // Workers that take turns on this thread, so that an input always runs the same way.
  options.executor.workers = 1 + choose.below(4);
  if (choose.rarely()) options.executor.workers = choose.enumerator(1);
  options.executor.parallel_for = [](void*, Index count, faltung_task task, void* context) {
    for (Index i = count; i-- > 0;) task(context, i, static_cast<int>(i));
  };
  return options;
}

}  // namespace faltung::fuzz
