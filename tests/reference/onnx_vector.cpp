#include "reference/onnx_vector.hpp"

#include <onnx/onnx_pb.h>

#include <fstream>
#include <stdexcept>

#include "core/element.hpp"
#include "core/message.hpp"
#include "support/strides.hpp"

namespace faltung::test {
namespace {

template <class Message>
Message read_message(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Message message;
  if (!file || !message.ParseFromIstream(&file)) throw std::runtime_error("cannot read " + path);
  return message;
}

OnnxTensor convert(const onnx::TensorProto& proto) {
  const std::map<int, DType> types{{onnx::TensorProto::FLOAT, DType::f32},
                                   {onnx::TensorProto::UINT8, DType::u8},
                                   {onnx::TensorProto::INT8, DType::s8},
                                   {onnx::TensorProto::INT32, DType::s32}};
  OnnxTensor tensor{.type = types.at(proto.data_type())};
  for (const Index size : proto.dims()) tensor.shape.push_back(size);
  const Index count = element_count(tensor.shape);
  if (std::ssize(proto.raw_data()) != count * size_of(tensor.type)) {
    throw std::runtime_error("the raw data of " + proto.name() + " does not match its shape");
  }
  for (Index i = 0; i < count; ++i) {
    tensor.elements.push_back(detail::load_element(proto.raw_data().data(), tensor.type, i));
  }
  return tensor;
}

}  // namespace

std::optional<OnnxVector> read_onnx_convolution(const std::string& folder) {
  const auto model = read_message<onnx::ModelProto>(folder + "/model.onnx");
  const onnx::GraphProto& graph = model.graph();
  if (graph.node_size() != 1) return std::nullopt;
  const onnx::NodeProto& node = graph.node(0);
  if (node.op_type().find("Conv") == std::string::npos) return std::nullopt;

  OnnxVector vector{.op = node.op_type()};
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == "auto_pad") vector.auto_pad = attribute.s();
    if (attribute.has_i()) vector.numbers[attribute.name()].push_back(attribute.i());
    for (const Index number : attribute.ints()) vector.numbers[attribute.name()].push_back(number);
  }

  // The data set holds, in order, the inputs for which the model has no value.
  std::map<std::string, OnnxTensor> tensors;
  for (const onnx::TensorProto& constant : graph.initializer()) {
    tensors[constant.name()] = convert(constant);
  }
  const auto read_tensor = [&](const char* role, int index) {
    return convert(read_message<onnx::TensorProto>(
        detail::concat(folder, "/test_data_set_0/", role, "_", index, ".pb")));
  };
  int next = 0;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!tensors.contains(input.name())) tensors[input.name()] = read_tensor("input", next++);
  }
  for (const std::string& name : node.input()) vector.inputs.push_back(tensors.at(name));
  vector.output = read_tensor("output", 0);
  return vector;
}

}  // namespace faltung::test
