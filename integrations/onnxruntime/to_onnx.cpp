// From ONNX Runtime's view of a graph back to the file that the importer reads.
#include <onnx/onnx_pb.h>

#include "integrations/onnxruntime/provider.hpp"

namespace clarinet::integrations {
namespace {

using onnx::AttributeProto;

void write_tensor(const Ort::ConstValue& value, onnx::TensorProto& tensor) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  tensor.set_data_type(info.GetElementType());
  for (const std::int64_t size : info.GetShape()) tensor.add_dims(size);
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return;
  tensor.set_raw_data(info.GetElementCount() > 0 ? value.GetTensorRawData() : "",
                      value.GetTensorSizeInBytes());
}

void write_constant(const Ort::ConstValueInfo& constant, onnx::GraphProto& graph) {
  Ort::ConstValue value;
  Ort::ThrowOnError(constant.GetInitializer(value));
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(constant.GetName());
  write_tensor(value, tensor);
}

/// Free sizes get no names, since ONNX Runtime lets two of one name differ.
void write_value(const Ort::ConstValueInfo& value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.GetName());
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) return;
  const auto info = type.GetTensorTypeAndShapeInfo();
  onnx::TypeProto::Tensor& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(info.GetElementType());
  if (!info.HasShape()) return;
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const std::int64_t size : info.GetShape()) shape.add_dim()->set_dim_value(size);
}

template <class T>
T single(const Ort::ConstOpAttr& attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> several(const Ort::ConstOpAttr& attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

void write_attribute(const Ort::ConstOpAttr& attribute, AttributeProto& proto) {
  proto.set_name(attribute.GetName());
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return proto.set_i(single<std::int64_t>(attribute));
    case ORT_OP_ATTR_FLOAT: return proto.set_f(single<float>(attribute));
    case ORT_OP_ATTR_STRING: return proto.set_s(single<std::string>(attribute));
    case ORT_OP_ATTR_INTS:
      for (const std::int64_t each : several<std::int64_t>(attribute)) proto.add_ints(each);
      return;
    case ORT_OP_ATTR_FLOATS:
      for (const float each : several<float>(attribute)) proto.add_floats(each);
      return;
    case ORT_OP_ATTR_STRINGS:
      for (const std::string& each : several<std::string>(attribute)) proto.add_strings(each);
      return;
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value value;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value));
      return write_tensor(value.GetConst(), *proto.mutable_t());
    }
    default:
      throw Error{ErrorKind::Model,
                  "the attribute " + proto.name() + " is of an unknown type, expected numbers or text"};
  }
}

void write_node(const Ort::ConstNode& node, onnx::GraphProto& graph) {
  onnx::NodeProto& proto = *graph.add_node();
  proto.set_name(name_of(node));
  proto.set_op_type(node.GetOperatorType());
  proto.set_domain(node.GetDomain());
  for (const Ort::ConstValueInfo& input : node.GetInputs())
    proto.add_input(input != nullptr ? input.GetName() : "");
  for (const Ort::ConstValueInfo& output : node.GetOutputs())
    proto.add_output(output != nullptr ? output.GetName() : "");
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetType() != ORT_OP_ATTR_GRAPH) write_attribute(attribute, *proto.add_attribute());
  }
  for (const auto& [name, subgraph] : node.GetSubgraphs()) {
    AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    onnx::GraphProto& body = *attribute.mutable_g();
    for (const Ort::ConstValueInfo& input : subgraph.GetInputs()) write_value(input, *body.add_input());
    for (const Ort::ConstValueInfo& output : subgraph.GetOutputs()) write_value(output, *body.add_output());
    for (const Ort::ConstValueInfo& constant : subgraph.GetInitializers()) write_constant(constant, body);
    for (const Ort::ConstNode& inner : subgraph.GetNodes()) write_node(inner, body);
  }
}

}  // namespace

std::string name_of(const Ort::ConstNode& node) {
  std::string name = node.GetName();
  for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
    if (name.empty() && output != nullptr) name = output.GetName();
  }
  return name;
}

std::string to_onnx(const Partition& partition, const Ort::ConstGraph& graph) {
  onnx::ModelProto model;
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    onnx::OperatorSetIdProto& set = *model.add_opset_import();
    set.set_domain(domain);
    set.set_version(version);
  }
  onnx::GraphProto& proto = *model.mutable_graph();
  for (const Ort::ConstValueInfo& input : partition.inputs) write_value(input, *proto.add_input());
  for (const Ort::ConstValueInfo& output : partition.outputs) write_value(output, *proto.add_output());
  for (const Ort::ConstValueInfo& constant : partition.constants) write_constant(constant, proto);
  for (const Ort::ConstNode& node : partition.nodes) write_node(node, proto);
  return model.SerializeAsString();
}

}  // namespace clarinet::integrations
