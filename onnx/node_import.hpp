#pragma once

#include <functional>
#include <limits>
#include <unordered_map>

#include "base/fail.hpp"
#include "clarinet/builder.hpp"
#include "onnx/expression.hpp"
#include "onnx/functions.hpp"
#include "onnx/tensors.hpp"

namespace clarinet::importer {

inline constexpr std::int64_t to_the_end = std::numeric_limits<std::int64_t>::max();

/// Gives the node's outputs. One that is a sequence is the default Value, and is set in the scope.
using Converter = std::function<std::vector<Value>(NodeImport&)>;
using Converters = std::map<std::string, Converter>;

/// What all the graphs of one model share.
struct ModelImport {
  Converters converters;
  TensorReader tensors;
  Functions functions;
  bool half_weights = false;
};

/// An f32 that ONNX states as a double or a bfloat.
struct StatedType {
  int type = onnx::TensorProto::UNDEFINED;
  /// The integers that it was cast from, if so.
  Value integers = {};
};

/// A sequence never reaches the runtime. It is a list of values, a tensor that is split, or else packed.
struct Sequence {
  DType dtype = DType::F32;
  std::vector<Value> items;
  /// For a split into a number of parts that only a run can tell.
  std::function<Value(NodeImport&, const Value& index)> part;
  Value part_count;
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
  std::int64_t opset = outer != nullptr ? outer->opset : 0;
  std::unordered_map<std::string, Value> values;
  std::unordered_map<std::string, StatedType> stated;
  std::unordered_map<std::string, Sequence> sequences;
  /// The enclosing graph's values, in the order of the inputs that they became.
  std::vector<Value> captured;

  Value find(const std::string& name);
  /// Null if the name is no sequence's.
  const Sequence* find_sequence(const std::string& name);
  StatedType stated_type(const std::string& name) const;
  void state_type(const std::string& name, int type, const Value& integers = {});

  Value add_constant(const Tensor& tensor, const std::string& name);
  void add_initialisers(onnx::GraphProto& graph);
  /// In topological order, whatever the file's.
  void add_nodes(onnx::GraphProto& graph);
  Value capture(const Value& value);
};

std::string operator_name(const onnx::NodeProto& node);

/// One ONNX node, as its converter sees it.
class NodeImport {
 public:
  NodeImport(GraphImport& graph, onnx::NodeProto& proto);

  const std::string& name() const { return name_; }
  Builder& builder() { return graph_.builder; }
  std::int64_t opset() const { return graph_.opset; }
  GraphImport& scope() { return graph_; }
  const onnx::NodeProto& proto() const { return proto_; }

  int input_count() const { return proto_.input_size(); }
  int output_count() const { return proto_.output_size(); }
  bool has_input(int index) const { return index < input_count() && !proto_.input(index).empty(); }
  Expression input(int index) const;
  /// The default Value if the input is left out.
  Value optional_input(int index) const { return has_input(index) ? Value{input(index)} : Value{}; }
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
  std::vector<std::string> texts(const std::string& attribute) const;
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

  Expression with(const Value& value) const { return {value, const_cast<NodeImport*>(this)}; }

  /// Adds a node under this one's name. Its output is named after this one's.
  template <class Op>
  Expression add(Op op, const std::vector<Value>& inputs) {
    return with(graph_.builder.add_node(Builder::to_union(std::move(op)), inputs, name_, {output_name()})[0]);
  }
  Expression add(schema::Function function, const std::vector<Value>& inputs) {
    return add(schema::ElementwiseDef{.function = function}, inputs);
  }
  Expression constant(const Tensor& tensor) { return with(graph_.add_constant(tensor, output_name())); }
  /// The value itself if it has that type.
  Expression as(DType dtype, const Value& value);
  /// The same where f32 stands for a double, so that an integer which it may have rounded is an error.
  Expression exactly_as(DType dtype, const Value& value);
  /// An input that decides sizes, as an i64 vector that the host knows.
  Expression sizes(int index) { return flat(as(DType::I64, builder().on_host(input(index)))); }
  /// Entries [start, end) of the first axis.
  Expression slice(const Value& vector, std::int64_t start, std::int64_t end = to_the_end);
  Expression slice(const Value& value, const Value& start, const Value& end, int axis) {
    return add(schema::SliceDef{}, {value, start, end, vector({axis})});
  }
  Expression vector(const Shape& values) { return with(builder().integers(values)); }
  /// A scalar of the type of `like`.
  Expression number(double value, const Value& like);
  Expression shape_of(const Value& value) { return add(schema::ShapeOfDef{}, {value}); }
  /// A vector of one size.
  Expression size_of(const Value& value, std::int64_t axis) {
    return gather(shape_of(value), vector({axis}));
  }
  Expression gather(const Value& value, const Value& indices, int axis = 0) {
    return add(schema::GatherDef{.axis = axis}, {value, indices});
  }
  Expression joined(const std::vector<Value>& parts, int axis = 0) {
    return add(schema::ConcatDef{.axis = axis}, parts);
  }
  /// To the sizes that these vectors hold together. A size of 0 means 0.
  Expression reshape(const Value& value, const std::vector<Value>& sizes) {
    return add(schema::ReshapeDef{.allow_zero = true},
               {value, sizes.size() == 1 ? sizes[0] : Value{joined(sizes)}});
  }
  Expression flat(const Value& value) { return reshape(value, {vector({-1})}); }
  Expression unsqueeze(const Value& value, std::vector<int> axes) {
    return add(schema::UnsqueezeDef{.axes = std::move(axes)}, {value});
  }
  Expression expand(const Value& value, const Value& shape) {
    return add(schema::ExpandDef{}, {value, shape});
  }
  Expression transpose(const Value& value, std::vector<int> order) {
    return add(schema::TransposeDef{.order = std::move(order)}, {value});
  }
  /// With one axis in another place, and the others in their order.
  Expression move_axis(const Value& value, int from, int to);
  /// 0 to count - 1 as i64, with this many axes of size 1 after theirs.
  Expression iota(const Value& count, int trailing = 0);
  Expression where(const Value& condition, const Value& chosen, const Value& other) {
    return add(schema::WhereDef{}, {condition, chosen, other});
  }
  Expression reduce(schema::ReduceKind kind, const Value& value, std::vector<int> axes, bool keeps = true) {
    return add(schema::ReduceDef{.kind = kind, .axes = std::move(axes), .keep_axes = keeps}, {value});
  }
  /// Of floats or of integers.
  Expression mat_mul(const Value& a, const Value& b, bool transpose_b = false) {
    return add(schema::MatMulDef{.transpose_b = transpose_b, .integers = !is_float(builder().info(a).dtype)},
               {a, b});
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
void add_activation_converters(Converters& converters);
void add_cast_converters(Converters& converters);
void add_reduce_converters(Converters& converters);
void add_window_converters(Converters& converters);
void add_mask_converters(Converters& converters);
void add_attention_converters(Converters& converters);
void add_recurrent_converters(Converters& converters);
void add_microsoft_converters(Converters& converters);

using Activation = std::function<Expression(const Expression&)>;

/// By its operator's name, in any case. It asks for as many parameters as it has, by number.
Activation activation_named(const std::string& name,
                            const std::function<std::optional<float>(std::size_t)>& parameter);

/// A Conv or a Gemm node's own result.
Expression conv(NodeImport& node);
Expression gemm(NodeImport& node);

/// A layer norm of `x` from an axis on, times `scale` plus any `shift`; then its mean and inverse deviation.
std::vector<Value> layer_norm(NodeImport& node, const Expression& x, int axis, float epsilon,
                              const Value& scale, const Value& shift);

/// The first or last place on an axis that holds the largest or smallest value.
Expression arg_reduce(NodeImport& node, const Expression& x, schema::ReduceKind kind, int axis,
                      bool takes_last, bool keeps);

/// The row-major places of the elements that are not zero. The host waits for their count.
Expression places_of_non_zero(NodeImport& node, const Value& x);

/// Gives the carried values, and then those that are stacked over the iterations.
using LoopStep = std::function<std::vector<Value>(NodeImport& body, const Expression& index,
                                                  const std::vector<Value>& carried)>;

/// `step` takes any other value through body.scope().capture(). It adds about `step_nodes` nodes.
std::vector<Value> counted_loop(NodeImport& node, const Value& count, const std::vector<Value>& initial,
                                int step_nodes, const LoopStep& step);

/// Input 0, once it is checked that these sizes of its parts add up to its axis.
Value checked_for_split(NodeImport& node, const Value& sizes, int axis);

/// The function's outputs for a node that calls it.
std::vector<Value> call(NodeImport& node, const onnx::FunctionProto& function);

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
