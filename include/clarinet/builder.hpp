#pragma once

#include "clarinet/model.hpp"
#include "clarinet/model_generated.h"
#include "clarinet/tensor.hpp"

namespace CLARINET_API clarinet {

/// Makes a model node by node. Each call validates what it adds, so an error points at the line that caused
/// it. Operators are the tables of schema/model.fbs, such as schema::ConvDef{.strides = {2, 2}}.
class Builder {
 public:
  /// A tensor of the model. The default one skips an optional input.
  struct Value {
    std::string name;
  };

  Builder();
  /// Goes on from all that a model holds.
  explicit Builder(const Model& model);
  Builder(const Builder& other);
  Builder(Builder&&) noexcept;
  Builder& operator=(Builder&&) noexcept;
  ~Builder();

  Value input(const TensorInfo& info);
  Value input(std::string name, DType dtype, std::vector<Axis> shape, Format format = Format::Bfyx) {
    return input({std::move(name), dtype, std::move(shape), format, std::nullopt});
  }

  /// The tensor's memory is shared until build(). The names of constants and of nodes' outputs are made
  /// unique.
  Value constant(const Tensor& tensor, const std::string& name = {});
  Value scalar(float value) { return constant(Tensor::of<float>({}, {value})); }
  /// A constant i64 vector, for sizes, pads and indices.
  Value integers(const Shape& values) { return constant(Tensor::of({std::ssize(values)}, values)); }

  /// Adds a node and gives its first output.
  template <class Op>
  Value add(Op op, const std::vector<Value>& inputs, const std::string& name = {}) {
    return add_node(to_union(std::move(op)), inputs, name).front();
  }
  /// An elementwise function that takes no parameters.
  Value add(schema::Function function, const std::vector<Value>& inputs, const std::string& name = {}) {
    schema::ElementwiseDef op;
    op.function = function;
    return add(op, inputs, name);
  }
  /// Adds a node and gives all its outputs. Those without a name are named after the node.
  /// `bodies` are the graphs of an If or a Loop. An input that decides sizes goes through on_host().
  std::vector<Value> add_node(schema::OpUnion op, const std::vector<Value>& inputs,
                              const std::string& name = {}, const std::vector<std::string>& output_names = {},
                              std::vector<Builder> bodies = {});

  /// A small value that the host knows: the value itself, or else a Readback of it.
  Value on_host(const Value& value);

  template <class Op>
  static schema::OpUnion to_union(Op op) {
    schema::OpUnion result;
    result.Set(std::move(op));
    return result;
  }

  struct OutputOptions {
    Format format = Format::Bfyx;
    /// An i32 value that says how many rows of axis 0 to return.
    Value count = {};
    Role role = Role::None;
  };
  void output(const std::string& name, const Value& value, const OutputOptions& options);
  void output(const std::string& name, const Value& value, Format format = Format::Bfyx) {
    output(name, value, OutputOptions{format});
  }
  void set_class_names(std::vector<std::string> names);

  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;

  /// `wanted` itself if no value has that name.
  std::string unused_name(const std::string& wanted) const;
  /// The type and shape that were inferred for a value.
  TensorInfo info(const Value& value) const;
  /// The contents of a constant, or of a small result that only constants decide.
  std::optional<Tensor> contents(const Value& value) const;

  /// Leaves out the nodes that no output needs.
  Model build() const;

  struct State;
  State& internal() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace CLARINET_API clarinet
