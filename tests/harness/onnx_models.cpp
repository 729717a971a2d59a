#include "tests/harness/onnx_models.hpp"

#include <fmt/ranges.h>
#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>

#include <sstream>

namespace clarinet::tests::onnx_text {
namespace {

std::string each(const std::string& field, const std::string& names) {
  std::istringstream words{names};
  std::string fields;
  for (std::string word; words >> word;) fields += fmt::format("{}: '{}' ", field, word == "-" ? "" : word);
  return fields;
}

}  // namespace

std::string node(const std::string& type, const std::string& inputs, const std::string& outputs,
                 const std::string& attributes) {
  const std::size_t dot = type.find('.');
  return fmt::format("node {{ domain: '{}' op_type: '{}' {} {} {} }} ",
                     dot == std::string::npos ? "" : type.substr(0, dot), type.substr(dot + 1),
                     each("input", inputs), each("output", outputs), attributes);
}

std::string integer(const std::string& name, std::int64_t value) {
  return fmt::format("attribute {{ name: '{}' type: INT i: {} }} ", name, value);
}

std::string integers(const std::string& name, const Shape& values) {
  return fmt::format("attribute {{ name: '{}' type: INTS ints: {} }} ", name, values);
}

std::string real(const std::string& name, float value) {
  return fmt::format("attribute {{ name: '{}' type: FLOAT f: {} }} ", name, value);
}

std::string text(const std::string& name, const std::string& value) {
  return fmt::format("attribute {{ name: '{}' type: STRING s: '{}' }} ", name, value);
}

std::string input(const std::string& name, const std::vector<Axis>& shape) {
  std::string sizes;
  for (const Axis& axis : shape) {
    sizes += axis.name.empty() ? fmt::format("dim {{ dim_value: {} }} ", axis.size)
                               : fmt::format("dim {{ dim_param: '{}' }} ", axis.name);
  }
  return fmt::format("input {{ name: '{}' type {{ tensor_type {{ elem_type: 1 shape {{ {} }} }} }} }} ", name,
                     sizes);
}

std::string initialiser(const std::string& name, const Tensor& tensor) {
  return fmt::format("initializer {{ name: '{}' data_type: 1 dims: {} float_data: {} }} ", name,
                     tensor.shape(), numbers_of(tensor));
}

std::string initialiser(const std::string& name, const Shape& vector) {
  return fmt::format("initializer {{ name: '{}' data_type: 7 dims: {} int64_data: {} }} ", name,
                     vector.size(), vector);
}

std::string model(int opset, const std::string& graph) {
  onnx::ModelProto proto;
  const std::string whole =
      fmt::format("opset_import {{ version: {} }} graph {{ {} output {{ name: 'y' }} }}", opset, graph);
  REQUIRE(google::protobuf::TextFormat::ParseFromString(whole, &proto));
  return proto.SerializeAsString();
}

}  // namespace clarinet::tests::onnx_text
