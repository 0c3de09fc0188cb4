// The C interface is a translation, so it is judged against the C++ one.
#include <gmock/gmock.h>

#include <thread>
#include <vector>

#include "faltung/faltung.h"
#include "faltung/faltung.hpp"

namespace faltung {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;
using PlanHandle = std::unique_ptr<faltung_plan, void (*)(faltung_plan*)>;
using WeightsHandle = std::unique_ptr<faltung_weights, void (*)(faltung_weights*)>;

template <class Enum>
constexpr bool in_order(std::initializer_list<std::pair<int, Enum>> pairs) {
  return std::ranges::all_of(pairs, [](auto pair) { return Enum{pair.first} == pair.second; });
}

// The enumerators that the text form, tested below, does not show.
static_assert(in_order<Algorithm>({{FALTUNG_AUTOMATIC, Algorithm::automatic},
                                   {FALTUNG_DIRECT, Algorithm::direct},
                                   {FALTUNG_IM2COL, Algorithm::im2col},
                                   {FALTUNG_WINOGRAD, Algorithm::winograd},
                                   {FALTUNG_PLANAR, Algorithm::planar},
                                   {FALTUNG_DEPTHWISE, Algorithm::depthwise},
                                   {FALTUNG_REFERENCE, Algorithm::reference}}));
static_assert(in_order<Padding::Rule>({{FALTUNG_RULE_VALID, Padding::Rule::valid},
                                       {FALTUNG_RULE_SAME, Padding::Rule::same},
                                       {FALTUNG_RULE_SAME_LOWER, Padding::Rule::same_lower},
                                       {FALTUNG_RULE_CAUSAL, Padding::Rule::causal}}));
static_assert(in_order<ColumnOrder>({{FALTUNG_ORDER_BATCH_INNER, ColumnOrder::batch_inner},
                                     {FALTUNG_ORDER_TAP_MAJOR, ColumnOrder::tap_major},
                                     {FALTUNG_ORDER_BLOCKED4, ColumnOrder::blocked4}}));
static_assert(in_order<Device>({{FALTUNG_CUDA, Device::cuda}, {FALTUNG_HIP, Device::hip}}));
static_assert(in_order<Isa>({{FALTUNG_ISA_AVX2 - 1, Isa::avx2},
                             {FALTUNG_ISA_AVX512 - 1, Isa::avx512}}));
static_assert(Math{FALTUNG_MATH_STRICT} == Math::strict);
static_assert(WeightOrder{FALTUNG_OUT_TAPS_IN} == WeightOrder::out_taps_in);
static_assert(FALTUNG_ALIGNMENT == kAlignment && FALTUNG_MAX_DIMS == Dims::kCapacity);

void ok(faltung_status status) {
  if (status != FALTUNG_OK) throw std::runtime_error(faltung_last_error());
}

MATCHER_P2(fails, status, words, "") {
  *result_listener << faltung_last_error();
  return arg == status && testing::Value(faltung_last_error(), HasSubstr(words));
}

auto invalid(const char* words) {
  return fails(FALTUNG_INVALID_ARGUMENT, words);
}

Floats ramp(std::size_t count) {
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7 % 11) - 5;
  return values;
}

template <class T>
faltung_view flat(std::vector<T>& values) {
  return {values.data(), static_cast<int>(DTypeOf<T>::value), {1, {std::ssize(values)}}};
}

Dims dims(const faltung_dims& given) {
  return Dims(std::span(given.values, static_cast<std::size_t>(given.count)));
}

faltung_problem parse(const std::string& text) {
  faltung_problem problem{sizeof problem};
  ok(faltung_problem_parse(text.c_str(), &problem));
  return problem;
}

std::string text_of(const faltung_problem& problem) {
  std::size_t length = 0;
  ok(faltung_problem_to_string(&problem, nullptr, 0, &length));
  std::string text(length, '?');
  ok(faltung_problem_to_string(&problem, text.data(), length + 1, nullptr));
  return text;
}

PlanHandle make_plan(const std::string& text, const faltung_options* options = nullptr) {
  const faltung_problem problem = parse(text);
  faltung_plan* plan = nullptr;
  ok(faltung_plan_create(&problem, options, &plan));
  return {plan, faltung_plan_destroy};
}

WeightsHandle make_weights(const faltung_view& taps, const faltung_weight_extras* extras = nullptr,
                           decltype(faltung_weights_create) make = faltung_weights_create) {
  faltung_weights* weights = nullptr;
  ok(make(&taps, extras, &weights));
  return {weights, faltung_weights_destroy};
}

TEST(Problems, EveryMemberSurvivesTheRoundTrip) {
  for (const char* text : {
           "g2mb3_ic4oc8_id5ih6iw7kd1kh2kw3sd1sh2sw3dd0dh1dw0pd0ph1pw2 pad_end=1,2,3 flip "
           "pass=grad_input layout=channels_last padding_mode=constant pad_value=2.5 "
           "dtype=f16,f32,bf16 compute=bf16 activation=clamp:-1:4 residual",
           "mb1_ic2oc3_iw5kw2 x_strides=40,20,2 y_strides=60,16,3 residual=30,8,2 "
           "activation=leaky_relu:0.25",
           "mb1_ic2oc3_iw5kw2 pass=grad_weight w_strides=1,3,6",
           "ic4oc4_iw5kw2 dtype=u8,s8,s8 x_scale=0.5 x_zero_point=3 y_scale=2 y_zero_point=-4",
       }) {
    const Problem expected = Problem::parse(text);
    const faltung_problem problem = parse(text);
    EXPECT_EQ(text_of(problem), expected.to_string());
    faltung_dims x{}, w{}, y{};
    ok(faltung_problem_shapes(&problem, &x, &w, &y));
    EXPECT_THAT((std::array{dims(x), dims(w), dims(y)}),
                ElementsAre(expected.x_shape(), expected.w_shape(), expected.y_shape()));
  }
}

TEST(Problems, EnumeratorsMeanTheirNames) {
  const auto with = [](const char* key, const char* value) {
    return parse(std::string("ic4oc4_iw5kw2 ") + key + value);
  };
  using Names = std::initializer_list<std::pair<const char*, int>>;
  for (const auto& [name, kind] : Names{{"relu", FALTUNG_RELU},
                                        {"relu6", FALTUNG_RELU6},
                                        {"clamp:0:1", FALTUNG_CLAMP},
                                        {"leaky_relu:2", FALTUNG_LEAKY_RELU},
                                        {"sigmoid", FALTUNG_SIGMOID},
                                        {"tanh", FALTUNG_TANH},
                                        {"silu", FALTUNG_SILU},
                                        {"gelu", FALTUNG_GELU},
                                        {"hardswish", FALTUNG_HARDSWISH}}) {
    EXPECT_EQ(with("activation=", name).activation.kind, kind) << name;
  }
  for (const auto& [name, mode] : Names{{"constant", FALTUNG_PAD_CONSTANT},
                                        {"reflect", FALTUNG_PAD_REFLECT},
                                        {"replicate", FALTUNG_PAD_REPLICATE},
                                        {"circular", FALTUNG_PAD_CIRCULAR},
                                        {"symmetric", FALTUNG_PAD_SYMMETRIC}}) {
    EXPECT_EQ(with("padding_mode=", name).padding_mode, mode) << name;
  }
  const auto types = [&](const char* text) {
    const faltung_problem problem = with("dtype=", text);
    return std::array{problem.x.type, problem.w.type, problem.y.type};
  };
  EXPECT_THAT(types("f64,f16,bf16"), ElementsAre(FALTUNG_F64, FALTUNG_F16, FALTUNG_BF16));
  EXPECT_THAT(types("u8,s8,s32"), ElementsAre(FALTUNG_U8, FALTUNG_S8, FALTUNG_S32));
  EXPECT_EQ(with("pass=", "grad_weight").pass, FALTUNG_GRAD_WEIGHT);
  EXPECT_EQ(with("layout=", "blocked4").layout, FALTUNG_BLOCKED4);
}

TEST(Problems, GeometryIsTranslated) {
  const faltung_dims x{4, {2, 9, 8, 6}}, w{4, {6, 3, 3, 2}};
  faltung_geometry geometry{.size = sizeof geometry,
                            .stride = {2, {2, 3}},
                            .pad_begin = {1, {1}},
                            .padding_mode = FALTUNG_PAD_CONSTANT,
                            .pad_value = 3,
                            .dilation = {1, {2}},
                            .groups = 2,
                            .layout = FALTUNG_CHANNELS_LAST,
                            .flip = 1};
  Geometry expected{{2, 3}, 1, PaddingMode::constant, 3, 2, 2, Layout::channels_last, true};
  faltung_problem problem{sizeof problem};
  ok(faltung_problem_conv(&x, &w, &geometry, &problem));
  EXPECT_EQ(text_of(problem), Problem::conv(dims(x), dims(w), expected).to_string());

  geometry.pad_end = {2, {0, 2}};
  geometry.output_padding = {1, {1}};
  expected.padding = Padding::uneven(1, {0, 2});
  expected.output_padding = 1;
  ok(faltung_problem_conv_transpose(&x, &w, &geometry, &problem));
  EXPECT_EQ(text_of(problem), Problem::conv_transpose(dims(x), dims(w), expected).to_string());

  geometry.padding_rule = FALTUNG_RULE_SAME;
  EXPECT_THAT(faltung_problem_conv_transpose(&x, &w, &geometry, &problem), invalid("pad_begin"));
  geometry.pad_begin = geometry.pad_end = {};
  geometry.output_shape = {2, {17, 22}};
  expected.padding = Padding::Rule::same;
  expected.output_shape = {17, 22};
  ok(faltung_problem_conv_transpose(&x, &w, &geometry, &problem));
  EXPECT_EQ(text_of(problem), Problem::conv_transpose(dims(x), dims(w), expected).to_string());
}

TEST(Plans, RunWithLentThreadsAndMemory) {
  const char* const text = "mb2_ic16oc16_ih40kh3ph1 activation=relu residual";
  Floats x = ramp(51200), w = ramp(2304), bias = ramp(16), y(x.size()), expected(x.size());
  const Plan twin(Problem::parse(text), {.algorithm = Algorithm::direct, .threads = 3});
  twin.run(x, Weights(w, {.bias = bias, .order = WeightOrder::out_taps_in}), expected,
           {.residual = x});

  int calls = 0;
  const auto one_by_one = [](void* pool, Index count, faltung_task task, void* context) {
    ++*static_cast<int*>(pool);
    for (Index i = 0; i < count; ++i) task(context, i, 2);
  };
  const faltung_options options{
      .size = sizeof options, .algorithm = FALTUNG_DIRECT, .executor = {one_by_one, 3, &calls}};
  const PlanHandle plan = make_plan(text, &options);
  faltung_plan_info info{sizeof info};
  ok(faltung_plan_get_info(plan.get(), &info));
  EXPECT_EQ(info.algorithm, FALTUNG_DIRECT);
  EXPECT_EQ(info.packed_bytes, twin.packed_bytes());
  EXPECT_EQ(info.workspace_bytes, twin.workspace_bytes());

  struct alignas(FALTUNG_ALIGNMENT) Line {
    std::array<char, FALTUNG_ALIGNMENT> bytes;
  };
  std::vector<Line> packed(info.packed_bytes / sizeof(Line));
  std::vector<Line> workspace(info.workspace_bytes / sizeof(Line));
  const faltung_weight_extras parts{sizeof parts, FALTUNG_OUT_TAPS_IN, FALTUNG_CPU, flat(bias)};
  const WeightsHandle weights = make_weights(flat(w), &parts);
  ok(faltung_plan_prepare(plan.get(), weights.get(), packed.data(), info.packed_bytes, nullptr));
  EXPECT_NE(packed[0].bytes, Line{}.bytes);

  const faltung_view input = flat(x), output = flat(y);
  faltung_run_extras extras{sizeof extras, input, workspace.data(), 1};
  EXPECT_THAT(faltung_plan_run(plan.get(), &input, weights.get(), &output, &extras),
              invalid("workspace has 1 bytes"));
  extras.workspace_bytes = info.workspace_bytes;
  ok(faltung_plan_run(plan.get(), &input, weights.get(), &output, &extras));
  EXPECT_EQ(y, expected);
  EXPECT_GT(calls, 0);
}

TEST(Plans, OnlyBorrowedWeightsFollowTheirMemory) {
  const faltung_options options{.size = sizeof options, .changing_weights = 1};
  const PlanHandle plan = make_plan("mb1_ic1oc1_iw2kw1", &options);
  Floats x{1, 2}, w{3}, y(2);
  const faltung_view input = flat(x), output = flat(y);
  const WeightsHandle copied = make_weights(flat(w));
  const WeightsHandle borrowed = make_weights(flat(w), nullptr, faltung_weights_borrow);
  for (const float tap : {4.0F, 5.0F}) {
    w[0] = tap;
    ok(faltung_plan_run(plan.get(), &input, copied.get(), &output, nullptr));
    EXPECT_THAT(y, ElementsAre(3, 6));
    ok(faltung_plan_run(plan.get(), &input, borrowed.get(), &output, nullptr));
    EXPECT_THAT(y, ElementsAre(tap, 2 * tap));
  }
}

TEST(Plans, IntegerWeightsCarryScaleAndZeroPoint) {
  const faltung_options options{.size = sizeof options, .algorithm = FALTUNG_REFERENCE};
  const PlanHandle plan = make_plan("mb1_ic1oc1_iw2kw1 dtype=u8,s8,u8", &options);
  std::vector<std::uint8_t> x{2, 4}, y(2);
  std::vector<std::int8_t> w{7}, zero_point{1};
  Floats scale{0.5};
  const faltung_weight_extras extras{
      .size = sizeof extras, .scale = flat(scale), .zero_point = flat(zero_point)};
  const faltung_view input = flat(x), output = flat(y);
  ok(faltung_plan_run(plan.get(), &input, make_weights(flat(w), &extras).get(), &output, nullptr));
  EXPECT_THAT(y, ElementsAre(6, 12));
}

TEST(Plans, WeightGradient) {
  const PlanHandle plan = make_plan("mb1_ic1oc1_iw3kw2 pass=grad_weight");
  Floats x{1, 2, 3}, grad_y{1, 10}, grad_w(2), grad_bias(1);
  const std::array views{flat(x), flat(grad_y), flat(grad_w), flat(grad_bias)};
  for (const faltung_view* bias : {static_cast<const faltung_view*>(nullptr), &views[3]}) {
    ok(faltung_plan_run_grad_weight(plan.get(), &views[0], &views[1], &views[2], bias, nullptr));
    EXPECT_THAT(grad_w, ElementsAre(21, 32));
    EXPECT_THAT(grad_bias, ElementsAre(bias != nullptr ? 11 : 0));
  }
}

TEST(Plans, DescribeThemselves) {
  const char* const text = "mb1_ic8oc8_ih9kh3";
  const faltung_options options{.size = sizeof options,
                                .math = FALTUNG_MATH_STRICT,
                                .isa = FALTUNG_ISA_PORTABLE,
                                .threads = 1};
  const PlanHandle plan = make_plan(text, &options);
  const Plan twin(Problem::parse(text), {.math = Math::strict, .isa = Isa::portable, .threads = 1});
  faltung_problem problem{sizeof problem};
  ok(faltung_plan_get_problem(plan.get(), &problem));
  EXPECT_EQ(text_of(problem), twin.problem().to_string());

  std::vector<char> words(twin.explain().size() + 1, '?');
  std::size_t length = 0;
  ok(faltung_plan_explain(plan.get(), words.data(), 6, &length));
  EXPECT_EQ(words.data(), twin.explain().substr(0, 5));
  EXPECT_EQ(words[6], '?');
  ok(faltung_plan_explain(plan.get(), words.data(), length + 1, nullptr));
  EXPECT_EQ(words.data(), twin.explain());
}

TEST(Columns, MatchTheirCppTwins) {
  const faltung_geometry geometry{.size = sizeof geometry, .pad_begin = {1, {1}}};
  const faltung_matrix_format format{sizeof format, FALTUNG_ORDER_TAP_MAJOR, 8, 4};
  const faltung_columns columns{sizeof columns, {2, {2, 3}}, &geometry, &format, 0, 1, 3, 7};
  const Columns twin{{2, 3}, {.padding = 1}, {ColumnOrder::tap_major, 8, 4}, Positions{3, 7}};
  Floats x = ramp(60), sums = x, matrix(168), expected(168);
  const faltung_view image{x.data(), FALTUNG_F32, {4, {1, 3, 4, 5}}}, target = flat(matrix);

  faltung_dims shape{};
  ok(faltung_columns_shape(&columns, &image.shape, &shape));
  EXPECT_EQ(dims(shape), (Dims{7, 24}));
  ok(faltung_im2col(&image, &target, &columns, nullptr, nullptr));
  im2col(ConstView(x.data(), dims(image.shape)), expected, twin);
  EXPECT_EQ(matrix, expected);

  ok(faltung_col2im(&target, &image, &columns, FALTUNG_ACCUMULATE, nullptr, nullptr));
  col2im(expected, View(sums.data(), dims(image.shape)), twin, Store::accumulate);
  EXPECT_EQ(x, sums);

  const faltung_view w{x.data(), FALTUNG_F32, {4, {3, 3, 2, 3}}};
  ok(faltung_packed_shape(&w.shape, &format, &shape));
  EXPECT_EQ(dims(shape), (Dims{4, 24}));
  ok(faltung_pack_weights(&w, &target, &format, nullptr, nullptr));
  pack_weights(ConstView(x.data(), dims(w.shape)), expected, twin.format);
  EXPECT_EQ(matrix, expected);
}

TEST(Convert, RoundsToHalves) {
  Floats values{1, -2};
  std::array<std::uint16_t, 2> halves{};
  const faltung_view from = flat(values), to{halves.data(), FALTUNG_F16, from.shape};
  ok(faltung_convert(&from, &to, nullptr, nullptr));
  EXPECT_THAT(halves, ElementsAre(0x3c00, 0xc000));
}

TEST(Errors, NameWhatOnlyCCanGetWrong) {
  const faltung_problem good = parse("ic2oc2_iw5kw2");
  const auto validate = [&](auto spoil) {
    faltung_problem problem = good;
    spoil(problem);
    return faltung_problem_validate(&problem);
  };
  EXPECT_THAT(validate([](auto& p) { p.size = 0; }), invalid("problem.size is 0"));
  EXPECT_THAT(validate([](auto& p) { p.size = ~0UL; }), invalid("problem.size"));
  EXPECT_THAT(validate([](auto& p) { p.axis_count = 4; }), invalid("axis_count is 4"));
  EXPECT_THAT(validate([](auto& p) { p.x.strides.count = 7; }), invalid("x.strides has a count"));
  EXPECT_THAT(validate([](auto& p) { p.y.strides.count = -1; }), invalid("y.strides has a count"));
  EXPECT_THAT(validate([](auto& p) { p.layout = 9; }), invalid("layout is 9"));
  EXPECT_THAT(faltung_problem_validate(nullptr), invalid("problem is a null pointer"));
  EXPECT_THAT(faltung_problem_parse("ic2oc2_iw5kw2", nullptr), invalid("problem is a null"));
  EXPECT_THAT(faltung_problem_to_string(&good, nullptr, 8, nullptr), invalid("text is a null"));
  EXPECT_THAT(faltung_plan_create(&good, nullptr, nullptr), invalid("plan is a null pointer"));
  EXPECT_THAT(faltung_plan_prepare(nullptr, nullptr, nullptr, 0, nullptr), invalid("null pointer"));
  EXPECT_THAT(faltung_im2col(nullptr, nullptr, nullptr, nullptr, nullptr),
              invalid("columns is a null"));

  faltung_plan* plan = nullptr;
  const faltung_options bad_isa{.size = sizeof bad_isa, .isa = -1};
  const faltung_options no_loop{.size = sizeof no_loop, .executor = {.workers = 2}};
  EXPECT_THAT(faltung_plan_create(&good, &bad_isa, &plan), invalid("isa is -1"));
  EXPECT_THAT(faltung_plan_create(&good, &no_loop, &plan), invalid("parallel_for"));
  EXPECT_EQ(plan, nullptr);

  Floats w(8);
  const faltung_view taps = flat(w);
  const faltung_weight_extras nowhere{.size = sizeof nowhere, .device = 7};
  faltung_weights* weights = nullptr;
  EXPECT_THAT(faltung_weights_create(&taps, &nowhere, &weights), invalid("device is 7"));
  faltung_plan_destroy(nullptr);
  faltung_weights_destroy(nullptr);
}

TEST(Errors, UnsupportedDiffersFromInvalidAndOutputsStay) {
  faltung_problem problem = parse("ic8oc8_ih9kh3 dtype=u8,s8,s32");
  const std::string before = text_of(problem);
  EXPECT_THAT(faltung_problem_parse("ic8oc8_ih2kh3", &problem), invalid("kernel"));
  EXPECT_EQ(text_of(problem), before);

  faltung_plan* plan = nullptr;
  const faltung_options options{sizeof options, FALTUNG_WINOGRAD};
  EXPECT_THAT(faltung_plan_create(&problem, &options, &plan),
              fails(FALTUNG_UNSUPPORTED, "winograd"));
  std::thread([] { EXPECT_STREQ(faltung_last_error(), ""); }).join();
}

TEST(Errors, NoExceptionGetsThrough) {
  Floats x(51200), w(2304), y(51200);
  const faltung_view input = flat(x), output = flat(y);
  const auto run = [&](faltung_parallel_for loop) {
    const faltung_options options{.size = sizeof options, .executor = {loop, 2}};
    return faltung_plan_run(make_plan("mb2_ic16oc16_ih40kh3ph1", &options).get(), &input,
                            make_weights(flat(w)).get(), &output, nullptr);
  };
  EXPECT_THAT(run([](auto...) { throw std::bad_alloc(); }), fails(FALTUNG_OUT_OF_MEMORY, "memory"));
  EXPECT_THAT(run([](auto...) { throw std::length_error(std::string(9000, 'x')); }),
              fails(FALTUNG_FAILED, "xxx"));
  EXPECT_THAT(run([](auto...) { throw 1; }), fails(FALTUNG_FAILED, "unknown"));
}

TEST(Growth, ALaterHeaderWorksUntilItsNewMembersAreSet) {
  struct {
    faltung_problem known;
    Index later;
  } problem{{sizeof problem}, 5};
  ok(faltung_problem_parse("ic2oc2_iw5kw2", &problem.known));
  EXPECT_EQ(problem.known.size, sizeof problem);
  EXPECT_EQ(problem.later, 0);
  ok(faltung_problem_validate(&problem.known));
  problem.later = 1;
  EXPECT_THAT(faltung_problem_validate(&problem.known),
              fails(FALTUNG_UNSUPPORTED, "later release"));
  EXPECT_STREQ(faltung_version(), FALTUNG_VERSION);
}

}  // namespace
}  // namespace faltung
