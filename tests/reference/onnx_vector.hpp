#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/tensor.hpp"

namespace faltung::test {

struct OnnxTensor {
  Dims shape;
  DType type = DType::f32;
  Elements elements;
};

// One of ONNX's test models that consists of a single node, with its first data set.
struct OnnxVector {
  std::string op;
  std::map<std::string, Dims> numbers;  // the attributes that hold integers
  std::string auto_pad;
  std::vector<OnnxTensor> inputs;
  OnnxTensor output;
};

// Nothing unless the model in `folder` is a single convolution of some kind.
std::optional<OnnxVector> read_onnx_convolution(const std::string& folder);

}  // namespace faltung::test
