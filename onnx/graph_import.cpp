#include <algorithm>
#include <cmath>

#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

/// Smaller tensors, such as biases, save little and matter more.
constexpr std::int64_t fewest_half_weights = 4096;

bool fits_half(const Tensor& tensor) {
  constexpr float largest_half = 65504;
  return std::ranges::all_of(tensor.values<float>(),
                             [](float value) { return std::abs(value) <= largest_half; });
}

}  // namespace

std::string operator_name(const onnx::NodeProto& node) {
  return is_standard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

Value input_like(Builder& body, const std::string& name, TensorInfo info, const std::vector<bool>& changing) {
  info.name = body.unused_name(name);
  // Each size gets a name of its own, since the body must not insist that two are equal.
  for (std::size_t axis = 0; axis < info.shape.size(); ++axis) {
    if (!info.shape[axis].name.empty() || (axis < changing.size() && changing[axis]))
      info.shape[axis] = fmt::format("{}.{}", info.name, axis);
  }
  return body.input(info);
}

Value GraphImport::capture(const Value& value) {
  if (&outer->builder == &builder) return value;
  if (const std::optional<Tensor> contents = outer->builder.contents(value))
    return builder.constant(*contents, value.name);
  captured.push_back(value);
  return input_like(builder, value.name, outer->builder.info(value));
}

Value GraphImport::find(const std::string& name) {
  if (const auto found = values.find(name); found != values.end()) return found->second;
  require(!sequences.contains(name), "'{}' is a sequence, expected a tensor", name);
  require(outer != nullptr,
          "it uses '{}', expected an input, an initialiser or another node's output, with no cycle", name);
  return values[name] = capture(outer->find(name));
}

const Sequence* GraphImport::find_sequence(const std::string& name) {
  if (const auto found = sequences.find(name); found != sequences.end()) return &found->second;
  const Sequence* enclosing =
      outer == nullptr || values.contains(name) ? nullptr : outer->find_sequence(name);
  if (enclosing == nullptr || &outer->builder == &builder) return enclosing;
  require(!enclosing->part, "a subgraph uses the split '{}', expected one with a fixed number of parts",
          name);
  Sequence& own = sequences[name] = *enclosing;
  for (Value& item : own.items) item = capture(item);
  if (own.is_packed()) {
    own.elements = capture(own.elements);
    own.shapes = capture(own.shapes);
  }
  return &own;
}

StatedType GraphImport::stated_type(const std::string& name) const {
  if (const auto found = stated.find(name); found != stated.end()) return found->second;
  return {outer != nullptr ? outer->stated_type(name).type : onnx::TensorProto::UNDEFINED};
}

void GraphImport::state_type(const std::string& name, int type, const Value& integers) {
  if (type == onnx::TensorProto::DOUBLE || type == onnx::TensorProto::BFLOAT16)
    stated[name] = {type, integers};
  if (is_narrow(type)) narrow_types[name] = type;
}

Value GraphImport::add_constant(const Tensor& tensor, const std::string& name) {
  if (!model.half_weights || tensor.dtype() != DType::F32 || tensor.size() < fewest_half_weights ||
      !fits_half(tensor)) {
    return builder.constant(tensor, name);
  }
  return builder.add(schema::CastDef{.to = DType::F32},
                     {builder.constant(tensor.cast(DType::F16), name + ":f16")}, name);
}

void GraphImport::add_initialisers(onnx::GraphProto& graph) {
  const auto add = [&](auto& tensor, const onnx::TensorProto& named) {
    if (values.contains(named.name())) return;
    state_type(named.name(), named.data_type());
    values[named.name()] = with_context(fmt::format("initialiser '{}'", named.name()), [&] {
      return add_constant(model.tensors.take(tensor), named.name());
    });
  };
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) add(tensor, tensor);
  for (onnx::SparseTensorProto& tensor : *graph.mutable_sparse_initializer()) add(tensor, tensor.values());
}

void GraphImport::add_nodes(onnx::GraphProto& graph) {
  for (const int index : node_order(graph)) {
    onnx::NodeProto& proto = *graph.mutable_node(index);
    NodeImport node{*this, proto};
    std::vector<Value> outputs;
    try {
      const onnx::FunctionProto* function = model.functions.called_by(proto);
      outputs = function != nullptr ? call(node, *function) : model.converters.at(operator_name(proto))(node);
    } catch (const Error& error) {
      if (!error.node().empty()) throw;
      throw Error{error.kind(), fmt::format("node '{}' ({}): {}", node.name(), proto.op_type(), error.what()),
                  node.name()};
    }
    for (int i = 0; i < std::min(proto.output_size(), static_cast<int>(outputs.size())); ++i) {
      if (outputs[i].name.empty()) continue;
      values[proto.output(i)] = outputs[i];
      if (proto.op_type().starts_with("Cast")) continue;
      for (const std::string& input : proto.input()) {
        const int type = stated_type(input).type;
        if (type != onnx::TensorProto::UNDEFINED && builder.info(outputs[i]).dtype == DType::F32)
          state_type(proto.output(i), type);
      }
    }
  }
}

}  // namespace clarinet::importer
