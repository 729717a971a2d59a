#pragma once

#include <functional>
#include <unordered_map>

#include "base/fail.hpp"
#include "clarinet/builder.hpp"
#include "tools/import_onnx/tensors.hpp"

namespace clarinet::importer {

using Value = Builder::Value;

/// What the nodes of one ONNX graph share.
struct GraphImport {
  Builder builder;
  TensorReader tensors;
  std::int64_t opset = 0;
  bool half_weights = false;
  /// By ONNX name.
  std::unordered_map<std::string, Value> values;

  Value find(const std::string& name) const;
  Value add_constant(const Tensor& tensor, const std::string& name);
};

/// One ONNX node, as its converter sees it.
class NodeImport {
 public:
  NodeImport(GraphImport& graph, onnx::NodeProto& proto);

  const std::string& name() const { return name_; }
  Builder& builder() { return graph_.builder; }
  std::int64_t opset() const { return graph_.opset; }
  const onnx::NodeProto& proto() const { return proto_; }

  int input_count() const { return proto_.input_size(); }
  int output_count() const { return proto_.output_size(); }
  bool has_input(int index) const { return index < input_count() && !proto_.input(index).empty(); }
  Value input(int index) const;
  /// The default Value if the input is left out.
  Value optional_input(int index) const { return has_input(index) ? input(index) : Value{}; }
  std::vector<Value> inputs() const;
  TensorInfo info(int index) const { return graph_.builder.info(input(index)); }
  int rank(int index) const { return static_cast<int>(info(index).shape.size()); }
  std::optional<Tensor> contents(int index) const { return graph_.builder.contents(input(index)); }

  bool has(const std::string& attribute) const { return find(attribute) != nullptr; }
  std::int64_t integer(const std::string& attribute, std::int64_t otherwise) const;
  /// Checked to fit an int, as the schema's axes and sizes are.
  int small_integer(const std::string& attribute, int otherwise) const;
  float real(const std::string& attribute, float otherwise) const;
  std::vector<float> reals(const std::string& attribute) const;
  std::string text(const std::string& attribute, const std::string& otherwise) const;
  /// Takes the attribute's data, so ask once.
  Tensor tensor(const std::string& attribute);
  /// From the attribute or, in the opsets that moved it there, from a constant input. Empty if there is
  /// neither.
  Shape integers(const std::string& attribute, int input_index = -1) const;
  std::vector<int> small_integers(const std::string& attribute, int input_index = -1) const;
  /// The same as a value, which need not be constant. The default Value if there is neither.
  Value integers_value(const std::string& attribute, int input_index);

  /// One of several texts, each with its meaning. The first is the default.
  template <class T>
  T choice(const std::string& attribute, std::initializer_list<std::pair<const char*, T>> options) const {
    const std::string given = text(attribute, options.begin()->first);
    std::string names;
    for (const auto& [option, meaning] : options) {
      if (given == option) return meaning;
      names += fmt::format("{}{}", names.empty() ? "" : ", ", option);
    }
    fail(ErrorKind::Model, "{} is '{}', expected one of {}", attribute, given, names);
  }

  /// Adds a node under this one's name. Its output is named after this one's.
  template <class Op>
  Value add(Op op, const std::vector<Value>& inputs) {
    return graph_.builder.add_node(Builder::to_union(std::move(op)), inputs, name_, {output_name()})[0];
  }
  Value add(schema::Function function, const std::vector<Value>& inputs) {
    return add(schema::ElementwiseDef{.function = function}, inputs);
  }
  Value constant(const Tensor& tensor) { return graph_.add_constant(tensor, output_name()); }
  /// The value itself if it has that type.
  Value as(DType dtype, const Value& value);
  /// Entries [start, end) of a vector.
  Value slice(const Value& vector, std::int64_t start, std::int64_t end);

 private:
  onnx::AttributeProto* find(const std::string& attribute) const;
  const onnx::AttributeProto* find(const std::string& attribute,
                                   onnx::AttributeProto::AttributeType type) const;
  std::string output_name() const { return output_count() > 0 ? proto_.output(0) : ""; }

  GraphImport& graph_;
  onnx::NodeProto& proto_;
  std::string name_;
};

/// Gives the node's outputs, or the first few if the others are not supported.
using Converter = std::function<std::vector<Value>(NodeImport&)>;
using Converters = std::map<std::string, Converter>;

/// Each file of converters adds its own, by ONNX's name for the operator.
void add_layer_converters(Converters& converters);
void add_elementwise_converters(Converters& converters);
void add_shape_converters(Converters& converters);
void add_resize_converters(Converters& converters);
void add_clarinet_converters(Converters& converters);

/// A converter for a node with one output.
template <class Convert>
Converter single(Convert convert) {
  return [convert](NodeImport& node) { return std::vector<Value>{convert(node)}; };
}

}  // namespace clarinet::importer
