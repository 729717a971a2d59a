#pragma once

#include "clarinet/builder.hpp"

namespace CLARINET_API clarinet {

inline constexpr std::int64_t to_the_end = INT64_MAX;

class Emitter;

/// A value with the emitter that made it, so that a piece of a model reads as its arithmetic.
struct Expression : Builder::Value {
  Emitter* emitter = nullptr;

  Expression operator()(schema::Function function, float alpha = 0, float beta = 0) const;
};

/// Either side of an operator. A number takes the type of the other side.
struct Operand {
  Operand(const Expression& expression) : value{expression} {}
  Operand(double constant) : number{constant} {}

  Expression value;
  double number = 0;
};

Expression apply(schema::Function function, const Operand& a, const Operand& b);

#define CLARINET_BINARY(name, function)                        \
  inline Expression name(const Operand& a, const Operand& b) { \
    return apply(schema::Function::function, a, b);            \
  }
CLARINET_BINARY(operator+, Add)
CLARINET_BINARY(operator-, Sub)
CLARINET_BINARY(operator*, Mul)
CLARINET_BINARY(operator/, Div)
CLARINET_BINARY(operator%, Mod)
CLARINET_BINARY(operator<, Less)
CLARINET_BINARY(operator<=, LessOrEqual)
CLARINET_BINARY(operator&, And)
CLARINET_BINARY(operator|, Or)
CLARINET_BINARY(equal, Equal)
CLARINET_BINARY(min, Min)
CLARINET_BINARY(max, Max)

/// Adds nodes to a builder, all under one name.
class Emitter {
 public:
  using Value = Builder::Value;

  Emitter(Builder& builder, std::string name, std::string output_name = {})
      : builder_{builder}, name_{std::move(name)}, output_name_{std::move(output_name)} {}

  Builder& builder() const { return builder_; }
  const std::string& name() const { return name_; }
  Expression with(const Value& value) const { return {value, const_cast<Emitter*>(this)}; }

  template <class Op>
  std::vector<Value> add_all(Op op, const std::vector<Value>& inputs) {
    return builder_.add_node(Builder::to_union(std::move(op)), inputs, name_, {output_name_});
  }
  template <class Op>
  Expression add(Op op, const std::vector<Value>& inputs) {
    return with(add_all(std::move(op), inputs)[0]);
  }
  Expression add(schema::Function function, const std::vector<Value>& inputs) {
    return add(schema::ElementwiseDef{.function = function}, inputs);
  }
  /// The value itself if it has that type.
  Expression as(DType dtype, const Value& value);
  /// The same where f32 stands for a double, so that an integer which it may have rounded is an error.
  Expression exactly_as(DType dtype, const Value& value);
  /// Entries [start, end) of the first axis.
  Expression slice(const Value& vector, std::int64_t start, std::int64_t end = to_the_end);
  Expression slice(const Value& value, const Value& start, const Value& end, int axis) {
    return add(schema::SliceDef{}, {value, start, end, vector({axis})});
  }
  Expression part(const Value& value, int axis, std::int64_t start, std::int64_t end = to_the_end) {
    return slice(value, vector({start}), vector({end}), axis);
  }
  Expression squeeze(const Value& value, int axis) {
    return add(schema::SqueezeDef{.axes = {axis}}, {value});
  }
  Expression vector(const Shape& values) { return with(builder_.integers(values)); }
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
    return add(schema::MatMulDef{.transpose_b = transpose_b, .integers = !is_float(builder_.info(a).dtype)},
               {a, b});
  }
  /// [C,1,1]
  Expression by_channel(const std::vector<float>& values) {
    return with(builder_.constant(Tensor::of({std::ssize(values), 1, 1}, values)));
  }

 protected:
  Builder& builder_;
  std::string name_;
  std::string output_name_;
};

}  // namespace CLARINET_API clarinet
