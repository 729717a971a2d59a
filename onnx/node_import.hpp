#pragma once

#include <functional>
#include <unordered_map>

#include "base/emitter.hpp"
#include "base/fail.hpp"
#include "onnx/model_file.hpp"

namespace clarinet::importer {

using Value = Builder::Value;
class NodeImport;

/// Gives the node's outputs. One that is a sequence is the default Value, and is set in the scope.
struct Converter : std::function<std::vector<Value>(NodeImport&)> {
  Converter() = default;
  /// From a function that gives them all, or the only one.
  template <std::invocable<NodeImport&> Convert>
  Converter(const Convert& convert)
      : function{[convert = std::decay_t<Convert>{convert}](NodeImport& node) {
          return std::vector<Value>{convert(node)};
        }} {}
};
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

/// What gives a tensor's levels their meaning. The scale and the zero point are f32, and broadcast with it.
struct Quantisation {
  static constexpr std::int64_t several_axes = -1;

  Value scale;
  Value zero;
  /// The one that either varies along, if any.
  std::optional<std::int64_t> axis = std::nullopt;
  /// If the scale is a constant.
  std::optional<Tensor> scales = std::nullopt;
  /// If the zero point is one known number.
  std::optional<float> fixed_zero = std::nullopt;

  bool is_fixed() const { return !axis && scales && fixed_zero; }
};

struct Quantised : Quantisation {
  /// i8
  Value levels;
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
  /// ONNX's type of the constants that have fewer bits than the type that holds them.
  std::unordered_map<std::string, int> narrow_types;
  /// By the builder's names: what values were dequantised from, and u8 values less 128.
  std::unordered_map<std::string, Quantised> dequantised;
  std::unordered_map<std::string, Value> signed_levels;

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
class NodeImport : public Emitter {
 public:
  NodeImport(GraphImport& graph, onnx::NodeProto& proto);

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
  bool flag(const std::string& attribute, bool otherwise = false) const {
    return integer(attribute, otherwise) != 0;
  }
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

  Expression constant(const Tensor& tensor) { return with(graph_.add_constant(tensor, output_name_)); }
  /// An input that decides sizes, as an i64 vector that the host knows.
  Expression sizes(int index) { return flat(as(DType::I64, builder().on_host(input(index)))); }
  /// An attribute's axis, counted from the start of input 0.
  int axis(int otherwise) const;
  /// A copy, since importing a graph takes its data.
  onnx::GraphProto graph(const std::string& attribute) const;

 private:
  onnx::AttributeProto* find(const std::string& attribute) const;
  const onnx::AttributeProto* find(const std::string& attribute,
                                   onnx::AttributeProto::AttributeType type) const;

  GraphImport& graph_;
  onnx::NodeProto& proto_;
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
void add_quantised_converters(Converters& converters);

using Activation = std::function<Expression(const Expression&)>;

/// By its operator's name, in any case. It asks for as many parameters as it has, by number.
Activation activation_named(const std::string& name,
                            const std::function<std::optional<float>(std::size_t)>& parameter);

schema::ConvDef conv_attributes(const NodeImport& node);
/// A Conv or a Gemm node's own result.
Expression conv(NodeImport& node);
Expression gemm(NodeImport& node);

/// A layer norm of `x` from an axis on, times `scale` plus any `shift`; then its mean and inverse deviation.
std::vector<Value> layer_norm(NodeImport& node, const Expression& x, int axis, float epsilon,
                              const Value& scale, const Value& shift);

/// The first or last place on an axis that holds the largest or smallest value.
Expression arg_reduce(Emitter& node, const Expression& x, schema::ReduceKind kind, int axis, bool takes_last,
                      bool keeps);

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

}  // namespace clarinet::importer
