// Calls the C API with structured arguments: through planning always, and on to a run if the
// problem is small.
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "fuzz/c_memory.hpp"

namespace faltung::fuzz {
namespace {

using enum Memory::Use;
using Shapes = std::array<faltung_dims, 3>;  // of x, w and y
using Plan = std::unique_ptr<faltung_plan, void (*)(faltung_plan*)>;
using Weights = std::unique_ptr<faltung_weights, void (*)(faltung_weights*)>;

constexpr Index kMostMultiplications = 1 << 19;

bool find_shapes(const faltung_problem& problem, Shapes& shapes) {
  auto& [x, w, y] = shapes;
  return succeeded(faltung_problem_shapes(&problem, &x, &w, &y));
}

std::string text_of(const faltung_problem& problem) {
  std::array<char, 1024> text{};
  expect(succeeded(faltung_problem_to_string(&problem, text.data(), text.size(), nullptr)),
         "a valid problem has a text", faltung_last_error());
  return text.data();
}

// After a crash, this says what the input meant.
void trace(const std::string& what, const faltung_options& options) {
  static const bool wanted = std::getenv("FALTUNG_FUZZ_TRACE") != nullptr;
  if (!wanted) return;
  std::fprintf(stderr, "%s; algorithm %d, math %d, isa %d, %d workers\n", what.c_str(),
               options.algorithm, options.math, options.isa, options.executor.workers);
}

Weights make_weights(Choices& choose, Memory& memory, const faltung_problem& p,
                     const Shapes& shapes) {
  const Index channels = p.pass == FALTUNG_FORWARD ? p.out_channels : p.in_channels;
  const auto per_channel = [&](bool wanted, int type, Index count) {
    if (!wanted && !choose.rarely()) return faltung_view{};
    const faltung_dims shape{1, {count}};
    return memory.tensor(read, type, shape, any_strides(choose, shape));
  };
  const bool integers = p.w.type >= FALTUNG_U8;
  faltung_weight_extras extras{.order = choose.seldom_enumerator(2)};
  const int bias_type = p.x.type >= FALTUNG_U8 ? FALTUNG_S32 : choose.below(4);
  extras.bias = per_channel(choose.one_in(2), bias_type, channels);
  extras.scale = per_channel(integers && choose.one_in(2), FALTUNG_F32, channels);
  extras.zero_point = per_channel(integers && choose.one_in(2), p.w.type, 1);
  const Sized sized(choose, extras);

  faltung_dims shape = shapes[1];
  if (extras.order == FALTUNG_OUT_TAPS_IN) {
    std::rotate(shape.values + 1, shape.values + 2, shape.values + shape.count);
  }
  const faltung_view taps =
      memory.perhaps_flat(memory.tensor(read, p.w.type, shape, any_strides(choose, shape)));
  const auto make = choose.one_in(2) ? faltung_weights_borrow : faltung_weights_create;
  faltung_weights* weights = nullptr;
  const bool made = succeeded(make(&taps, &sized.known, &weights));
  expect(made == (weights != nullptr), "only success gives weights");
  return {weights, faltung_weights_destroy};
}

void run(Choices& choose, const faltung_plan* plan, const faltung_problem& p,
         const Shapes& shapes) {
  const auto& [x_shape, w_shape, y_shape] = shapes;
  const auto work = detail::Magnitude(count_of(y_shape) / p.out_channels) * count_of(w_shape);
  if (work.value() > kMostMultiplications) return;
  faltung_plan_info info{sizeof info};
  expect(succeeded(faltung_plan_get_info(plan, &info)), "a plan gives its sizes");

  Memory memory(choose);
  const auto tensor = [&](Memory::Use use, const faltung_storage& s, const faltung_dims& shape) {
    return memory.perhaps_flat(memory.tensor(use, s.type, shape, s.strides));
  };
  const bool writes_w = p.pass == FALTUNG_GRAD_WEIGHT, writes_x = p.pass == FALTUNG_GRAD_INPUT;
  const Weights weights =
      writes_w ? Weights(nullptr, nullptr) : make_weights(choose, memory, p, shapes);
  if (weights && choose.one_in(2)) {
    const std::span<std::byte> packed = memory.lend(info.packed_bytes);
    memory.attempt([&] {
      return faltung_plan_prepare(plan, weights.get(), packed.data(), packed.size(), nullptr);
    });
  }

  const faltung_view x = tensor(writes_x ? written : read, p.x, x_shape);
  const faltung_view y = tensor(writes_x || writes_w ? read : written, p.y, y_shape);
  const std::span<std::byte> workspace = memory.lend(info.workspace_bytes);
  Sized extras(choose, faltung_run_extras{.workspace = workspace.data(),
                                          .workspace_bytes = workspace.size()});
  if (writes_w) {
    const faltung_view w = tensor(written, p.w, w_shape);
    const faltung_view bias = memory.tensor(written, choose.below(4), {1, {p.out_channels}}, {});
    memory.attempt([&] {
      return faltung_plan_run_grad_weight(plan, &x, &y, &w, choose.one_in(2) ? &bias : nullptr,
                                          &extras.known);
    });
    return;
  }
  const faltung_view &input = writes_x ? y : x, &output = writes_x ? x : y;
  if (p.has_residual != 0 || choose.rarely()) {
    const faltung_storage storage{output.type, p.residual_strides};
    extras.known.residual =
        choose.one_in(4) ? output : tensor(read, storage, writes_x ? x_shape : y_shape);
  }
  memory.attempt(
      [&] { return faltung_plan_run(plan, &input, weights.get(), &output, &extras.known); });
}

bool convolve(Choices& choose) {
  const bool transposed = choose.one_in(4);
  const Layer layer(choose, transposed);
  const Sized geometry(choose, layer.geometry);
  Sized problem(choose, faltung_problem{});
  faltung_problem& p = problem.known;
  const auto describe = transposed ? faltung_problem_conv_transpose : faltung_problem_conv;
  if (!succeeded(describe(&layer.input, &layer.weights, &geometry.known, &p))) {
    expect(p.groups == 0, "a refused call leaves the problem untouched");
    return false;
  }
  Shapes shapes{};
  expect(find_shapes(p, shapes), "a problem made from shapes is valid", faltung_last_error());
  vary(choose, p, shapes);
  if (!find_shapes(p, shapes)) return false;

  const std::string text = text_of(p);
  faltung_problem again{sizeof again};
  expect(succeeded(faltung_problem_parse(text.c_str(), &again)) && text_of(again) == text,
         "the text form reads back", text);

  const Sized options(choose, any_options(choose));
  trace(text, options.known);
  faltung_plan* handle = nullptr;
  const faltung_status status = faltung_plan_create(&p, &options.known, &handle);
  const Plan plan(handle, faltung_plan_destroy);
  expect(succeeded(status) == (handle != nullptr), "only success gives a plan");
  if (!plan) {
    const faltung_options usual{sizeof usual};
    expect(succeeded(faltung_plan_create(&p, &usual, &handle)), "every valid problem has a plan",
           faltung_last_error());
    faltung_plan_destroy(handle);
    return false;
  }
  if (choose.one_in(16)) {
    expect(succeeded(faltung_plan_explain(handle, nullptr, 0, nullptr)), "a plan explains itself");
  }
  run(choose, handle, p, shapes);
  return true;
}

// im2col, col2im, pack_weights and convert.
bool move(Choices& choose) {
  const Layer layer(choose, false);
  const Sized geometry(choose, layer.geometry);
  Sized format(choose, faltung_matrix_format{.order = choose.enumerator(4)});
  if (format.known.order == FALTUNG_ORDER_TAP_MAJOR || choose.rarely()) {
    format.known.align = choose.size(0, 16);
    format.known.align_out = choose.size(0, 16);
  }
  Sized columns(choose, faltung_columns{.geometry = &geometry.known, .format = &format.known});
  faltung_columns& c = columns.known;
  for (int i = 0; i < layer.axes; ++i) append(c.kernel, layer.weights.values[2 + i]);
  const int type = choose.one_in(2) ? choose.enumerator(7) : FALTUNG_F32;
  if (type >= FALTUNG_U8 || choose.rarely()) c.zero_point = choose.enumerator(100);
  c.has_positions = choose.seldom_enumerator(2);
  if (c.has_positions != 0) c.first_position = choose.size(0, 9);
  if (c.has_positions != 0) c.position_count = choose.size(0, 20);
  const Sized sized_options(choose, any_options(choose));
  const faltung_options* const options = &sized_options.known;

  enum class Call { im2col, col2im, pack_weights, convert };
  const auto call = static_cast<Call>(choose.below(4));
  const faltung_dims& shape = call == Call::pack_weights ? layer.weights : layer.input;
  faltung_dims other = shape;
  if (call == Call::pack_weights) succeeded(faltung_packed_shape(&shape, c.format, &other));
  if (call < Call::pack_weights) succeeded(faltung_columns_shape(&c, &shape, &other));

  Memory memory(choose);
  const bool back = call == Call::col2im;
  const faltung_view a =
      memory.tensor(back ? written : read, type, shape, any_strides(choose, shape));
  const int other_type = choose.one_in(4) ? choose.enumerator(4) : type;
  const faltung_dims strides = call == Call::convert ? any_strides(choose, other) : faltung_dims{};
  const faltung_view b = memory.tensor(back ? read : written, other_type, other, strides);
  const faltung_view matrix = memory.perhaps_flat(b);
  trace(detail::concat("call ", static_cast<int>(call), " of those without a plan"), *options);
  return memory.attempt([&] {
    switch (call) {
      case Call::im2col: return faltung_im2col(&a, &matrix, &c, options, nullptr);
      case Call::col2im:
        return faltung_col2im(&matrix, &a, &c, choose.enumerator(2), options, nullptr);
      case Call::pack_weights: return faltung_pack_weights(&a, &matrix, c.format, options, nullptr);
      default: return faltung_convert(&a, &b, options, nullptr);
    }
  });
}

}  // namespace

bool c_api(std::string_view bytes) {
  Choices choose(bytes);
  try {
    return choose.one_in(3) ? move(choose) : convolve(choose);
  } catch (const TooLarge&) {
    return false;
  }
}

}  // namespace faltung::fuzz
