#pragma once

#include <functional>
#include <limits>
#include <unordered_map>

#include "base/fail.hpp"
#include "clarinet/builder.hpp"
#include "tools/import_onnx/tensors.hpp"

namespace clarinet::importer {

using Value = Builder::Value;

inline constexpr std::int64_t to_the_end = std::numeric_limits<std::int64_t>::max();

class NodeImport;

/// Gives the node's outputs. One that is a sequence is the default Value, and is set in the scope.
using Converter = std::function<std::vector<Value>(NodeImport&)>;
using Converters = std::map<std::string, Converter>;

/// What all the graphs of one model share.
struct ModelImport {
  Converters converters;
  TensorReader tensors;
  std::int64_t opset = 0;
  bool half_weights = false;
};

/// A sequence never reaches the runtime. It is a list of values, a tensor that is split, or else packed.
struct Sequence {
  DType dtype = DType::F32;
  std::vector<Value> items;
  /// For a split into a number of parts that only a run can tell.
  std::function<Value(NodeImport&, const Value& index)> part;
  /// All the items' elements, and a row for each item of 1 and then its shape. Both are vectors.
  Value elements;
  Value shapes;
  /// Of a packed sequence's items, once there is one.
  int rank = -1;

  bool is_packed() const { return !elements.name.empty(); }
};

/// The names of one ONNX graph.
struct GraphImport {
  ModelImport& model;
  Builder& builder;
  /// The enclosing graph. If it has another builder, its values arrive as inputs.
  GraphImport* outer = nullptr;
  std::unordered_map<std::string, Value> values;
  std::unordered_map<std::string, Sequence> sequences;
  /// The enclosing graph's values, in the order of the inputs that they became.
  std::vector<Value> captured;

  Value find(const std::string& name);
  /// Null if the name is no sequence's.
  const Sequence* find_sequence(const std::string& name);
  Value add_constant(const Tensor& tensor, const std::string& name);
  void add_initialisers(onnx::GraphProto& graph);
  /// Gives the node's outputs. add_node() also names them.
  std::vector<Value> convert(onnx::NodeProto& proto);
  void add_node(onnx::NodeProto& proto);
  Value capture(const Value& value);
};

std::string operator_name(const onnx::NodeProto& node);

/// One ONNX node, as its converter sees it.
class NodeImport {
 public:
  NodeImport(GraphImport& graph, onnx::NodeProto& proto);

  const std::string& name() const { return name_; }
  Builder& builder() { return graph_.builder; }
  std::int64_t opset() const { return graph_.model.opset; }
  GraphImport& scope() { return graph_; }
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
  Value slice(const Value& vector, std::int64_t start, std::int64_t end = to_the_end);
  Value vector(const Shape& values) { return builder().integers(values); }
  /// A scalar of the type of `like`.
  Value number(double value, const Value& like);
  Value shape_of(const Value& value) { return add(schema::ShapeOfDef{}, {value}); }
  /// A vector of one size.
  Value size_of(const Value& value, std::int64_t axis) {
    return add(schema::GatherDef{}, {shape_of(value), vector({axis})});
  }
  Value joined(const std::vector<Value>& parts, int axis = 0) {
    return add(schema::ConcatDef{.axis = axis}, parts);
  }
  /// To the sizes that these vectors hold together. A size of 0 means 0.
  Value reshape(const Value& value, const std::vector<Value>& sizes) {
    return add(schema::ReshapeDef{.allow_zero = true}, {value, sizes.size() == 1 ? sizes[0] : joined(sizes)});
  }
  Value flat(const Value& value) { return reshape(value, {vector({-1})}); }
  Value transpose(const Value& value, std::vector<int> order) {
    return add(schema::TransposeDef{.order = std::move(order)}, {value});
  }
  /// An attribute's axis, counted from the start of input 0.
  int axis(int otherwise) const;
  /// A copy, since importing a graph takes its data.
  onnx::GraphProto graph(const std::string& attribute) const;

 private:
  onnx::AttributeProto* find(const std::string& attribute) const;
  const onnx::AttributeProto* find(const std::string& attribute,
                                   onnx::AttributeProto::AttributeType type) const;
  std::string output_name() const { return output_count() > 0 ? proto_.output(0) : ""; }

  GraphImport& graph_;
  onnx::NodeProto& proto_;
  std::string name_;
};

/// Each file of converters adds its own, by ONNX's name for the operator.
void add_layer_converters(Converters& converters);
void add_elementwise_converters(Converters& converters);
void add_shape_converters(Converters& converters);
void add_resize_converters(Converters& converters);
void add_index_converters(Converters& converters);
void add_norm_converters(Converters& converters);
void add_einsum_converter(Converters& converters);
void add_control_converters(Converters& converters);
void add_sequence_converters(Converters& converters);
void add_clarinet_converters(Converters& converters);

/// Those of an RoiAlign node, all but its scale.
schema::PyramidRoiAlignDef roi_align_attributes(const NodeImport& node);

/// The sequence as tensors, which a Loop can carry.
Sequence packed(NodeImport& node, const Sequence& sequence);
/// A subgraph's input for a value, whose sizes may differ on the `changing` axes.
Value input_like(Builder& body, const std::string& name, TensorInfo info,
                 const std::vector<bool>& changing = {});

/// A converter for a node with one output.
template <class Convert>
Converter single(Convert convert) {
  return [convert](NodeImport& node) { return std::vector<Value>{convert(node)}; };
}

}  // namespace clarinet::importer
