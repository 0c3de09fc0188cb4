// The reference against every convolution among ONNX's test vectors.

#include <gmock/gmock.h>

#include <filesystem>

#include "reference/onnx_vector.hpp"
#include "support/kinds.hpp"
#include "support/trial.hpp"

namespace faltung::test {
namespace {

Geometry geometry_of(const OnnxVector& vector) {
  Geometry geometry;
  for (const auto& [name, numbers] : vector.numbers) {
    const std::span<const Index> all(numbers.begin(), numbers.size());
    if (name == "strides") geometry.stride = numbers;
    if (name == "dilations") geometry.dilation = numbers;
    if (name == "group") geometry.groups = numbers[0];
    if (name == "output_padding") geometry.output_padding = numbers;
    if (name == "output_shape") geometry.output_shape = numbers;
    if (name == "pads") {
      geometry.padding =
          Padding::uneven(Dims(all.first(all.size() / 2)), Dims(all.last(all.size() / 2)));
    }
  }
  if (vector.auto_pad == "SAME_UPPER") geometry.padding = Padding::Rule::same;
  if (vector.auto_pad == "SAME_LOWER") geometry.padding = Padding::Rule::same_lower;
  return geometry;
}

void check(const OnnxVector& vector) {
  const auto input = [&](std::size_t i) {
    return i < vector.inputs.size() ? vector.inputs[i].elements : Elements();
  };
  const auto scalar = [&](std::size_t i) { return input(i).empty() ? 0 : input(i)[0]; };
  const OnnxTensor& x = vector.inputs.at(0);
  const OnnxTensor& w = vector.inputs.at(vector.op == "QLinearConv" ? 3 : 1);

  Problem problem = vector.op == "ConvTranspose"
                        ? Problem::conv_transpose(x.shape, w.shape, geometry_of(vector))
                        : Problem::conv(x.shape, w.shape, geometry_of(vector));
  problem = with_kind(problem, {problem.pass, x.type, w.type, vector.output.type});
  Values values{.input = x.elements, .weights = w.elements};
  if (vector.op == "QLinearConv") {
    problem.quantization = {static_cast<float>(scalar(1)), static_cast<std::int32_t>(scalar(2)),
                            static_cast<float>(scalar(6)), static_cast<std::int32_t>(scalar(7))};
    values.scale = input(4);
    values.zero_point = input(5);
    values.bias = input(8);
  } else if (vector.op == "ConvInteger") {
    problem.quantization.x_zero_point = static_cast<std::int32_t>(scalar(2));
    values.zero_point = input(3);
  } else {
    values.bias = input(2);
  }

  ASSERT_EQ(result_shape(problem), vector.output.shape);
  // The vectors were summed in f32, and hold either whole numbers or numbers near 1.
  for (const Problem& placed : in_every_layout(problem)) {
    EXPECT_THAT(Trial(placed, values).run(Plan(placed, {.algorithm = Algorithm::reference})),
                testing::Pointwise(testing::DoubleNear(2e-6), vector.output.elements));
  }
}

TEST(Onnx, EveryConvolutionVector) {
  std::map<std::string, int> ran;
  for (const char* suite : {"/node", "/pytorch-converted", "/pytorch-operator"}) {
    for (const auto& folder :
         std::filesystem::directory_iterator(FALTUNG_ONNX_DATA + std::string(suite))) {
      SCOPED_TRACE(folder.path());
      if (const auto vector = read_onnx_convolution(folder.path())) {
        check(*vector);
        ++ran[vector->op];
      }
    }
  }
  // As many as ONNX 1.12 has; later releases add some.
  EXPECT_GE(ran["Conv"], 33);
  EXPECT_GE(ran["ConvTranspose"], 13);
  EXPECT_GE(ran["ConvInteger"], 3);
  EXPECT_GE(ran["QLinearConv"], 1);
}

}  // namespace
}  // namespace faltung::test
