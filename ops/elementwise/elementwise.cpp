#include <cmath>
#include <numbers>

#include "ops/copy/copy.hpp"
#include "ops/core/reference.hpp"

namespace clarinet::ops {
namespace {

using schema::ElementwiseDef;
using schema::Function;

bool is_binary(Function function) { return function >= Function::Add && function <= Function::PRelu; }

bool takes_integers(Function function) {
  return function == Function::Relu || function == Function::Neg || function == Function::Abs ||
         (is_binary(function) && function != Function::Pow);
}

template <class T>
T toward_divisor(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

double smaller(double x, double y) { return y < x || std::isnan(y) ? y : x; }
double larger(double x, double y) { return y > x || std::isnan(y) ? y : x; }
double clipped(double x, double lowest, double highest) { return smaller(larger(x, lowest), highest); }
double softplus(double x) { return larger(x, 0) + std::log1p(std::exp(-std::abs(x))); }

double apply(const ElementwiseDef& op, double x, double y) {
  using std::numbers::pi;
  switch (op.function) {
    case Function::Relu: return larger(x, 0);
    case Function::LeakyRelu: return x < 0 ? op.alpha * x : x;
    case Function::Clip: return clipped(x, op.alpha, op.beta);
    case Function::Sigmoid: return 1 / (1 + std::exp(-x));
    case Function::Tanh: return std::tanh(x);
    case Function::HardSigmoid: return clipped(op.alpha * x + op.beta, 0, 1);
    case Function::HardSwish: return x * clipped(x / 6 + 0.5, 0, 1);
    case Function::Silu: return x / (1 + std::exp(-x));
    case Function::Gelu: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Function::GeluTanh: return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
    case Function::Elu: return x < 0 ? op.alpha * std::expm1(x) : x;
    case Function::Softplus: return softplus(x);
    case Function::Mish: return x * std::tanh(softplus(x));
    case Function::Neg: return -x;
    case Function::Abs: return std::abs(x);
    case Function::Floor: return std::floor(x);
    case Function::Ceil: return std::ceil(x);
    case Function::Exp: return std::exp(x);
    case Function::Log: return std::log(x);
    case Function::Sqrt: return std::sqrt(x);
    case Function::Reciprocal: return 1 / x;
    case Function::Erf: return std::erf(x);
    case Function::Add: return x + y;
    case Function::Sub: return x - y;
    case Function::Mul: return x * y;
    case Function::Div: return x / y;
    case Function::Mod: return toward_divisor(std::fmod(x, y), y);
    case Function::Pow: return std::pow(x, y);
    case Function::Min: return smaller(x, y);
    case Function::Max: return larger(x, y);
    case Function::PRelu: return x < 0 ? x * y : x;
  }
  fail(ErrorKind::Model, "found the unknown function {}", static_cast<int>(op.function));
}

/// Results wrap, and dividing by 0 gives 0.
std::int64_t apply(const ElementwiseDef& op, std::int64_t x, std::int64_t y) {
  const auto wrapped = [](std::uint64_t bits) { return static_cast<std::int64_t>(bits); };
  const auto x_bits = static_cast<std::uint64_t>(x);
  const auto y_bits = static_cast<std::uint64_t>(y);
  switch (op.function) {
    case Function::Relu: return std::max<std::int64_t>(x, 0);
    case Function::Neg: return wrapped(-x_bits);
    case Function::Abs: return x < 0 ? wrapped(-x_bits) : x;
    case Function::Add: return wrapped(x_bits + y_bits);
    case Function::Sub: return wrapped(x_bits - y_bits);
    case Function::Mul: return wrapped(x_bits * y_bits);
    case Function::Div: return y == 0 || y == -1 ? wrapped(x_bits * y_bits) : x / y;
    case Function::Mod: return y == 0 || y == -1 ? 0 : toward_divisor(x % y, y);
    case Function::Min: return std::min(x, y);
    case Function::Max: return std::max(x, y);
    case Function::PRelu: return x < 0 ? wrapped(x_bits * y_bits) : x;
    default: fail(ErrorKind::Model, "{} takes no integers", schema::EnumNameFunction(op.function));
  }
}

std::vector<TensorType> infer(const NodeView& node) {
  const Function function = node.attributes<ElementwiseDef>().function;
  const char* name = schema::EnumNameFunction(function);
  const int arity = is_binary(function) ? 2 : 1;
  require(node.input_count() == arity, "found {} inputs, expected {} for {}", node.input_count(), arity,
          name);
  const Value& x = node.input(0);
  const Value& y = node.input(arity - 1);
  node.expect(0, is_float(x.dtype) || takes_integers(function), "f32 or f16 for {}", name);
  node.expect(0, x.dtype != DType::Bool, "a number type for {}", name);
  node.expect(arity - 1, x.dtype == y.dtype || (is_float(x.dtype) && is_float(y.dtype)),
              "{}, the type of '{}'", to_string(x.dtype), x.name);
  return {{x.dtype, broadcast(x.shape, y.shape)}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto& op = node.attributes<ElementwiseDef>();
  const Tensor& x = data_of(node, 0);
  const Tensor& y = data_of(node, node.input_count() - 1);
  const bool x_is_whole = x.size() == outputs[0].size();
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    const std::int64_t in_x = x_is_whole ? position : position_of(at, x.shape());
    const std::int64_t in_y = position_of(at, y.shape());
    if (is_float(x.dtype())) {
      outputs[0].set_real(position, apply(op, x.real(in_x), y.real(in_y)));
    } else {
      outputs[0].set_integer(position, apply(op, x.integer(in_x), y.integer(in_y)));
    }
  });
}

Dim apply(const ElementwiseDef& op, const Dim& x, const Dim& y) {
  if (x.fixed() && y.fixed()) return apply(op, x.value(), y.value());
  if (op.function == Function::Add) return x + y;
  if (op.function == Function::Sub) return x - y;
  if (op.function == Function::Mul) return x * y;
  // Division rounds toward zero, which a polynomial can express only when nothing is left over.
  if (op.function == Function::Div && y != 0 && floor_div(x, y) * y == x) return floor_div(x, y);
  return Dim::opaque(schema::EnumNameFunction(op.function), {x, y});
}

std::optional<Dims> elements(const NodeView& node) {
  const Value& x = node.input(0);
  const Value& y = node.input(node.input_count() - 1);
  if (!x.elements || !y.elements) return std::nullopt;
  Dims result;
  for_each_coordinate(to_shape(node.output().shape), [&](const Shape& at, std::int64_t /*position*/) {
    result.push_back(apply(node.attributes<ElementwiseDef>(),
                           (*x.elements)[position_of(at, to_shape(x.shape))],
                           (*y.elements)[position_of(at, to_shape(y.shape))]));
  });
  return result;
}

Step step_on(const NodeView& node, int input) {
  const auto& op = node.attributes<ElementwiseDef>();
  if (!is_binary(op.function)) return {op.function, op.alpha, op.beta};
  const bool commutes = op.function == Function::Add || op.function == Function::Mul;
  return {.function = op.function,
          .operand = node.node().inputs[1 - input],
          .operand_first = input == 1 && !commutes};
}

Job job(const NodeView& node) {
  const std::optional<DeviceTensor> operand =
      node.has_input(1) ? std::optional{node.input(1).device} : std::nullopt;
  return copy_job(node.input(0).device, Target::of(node).after(step_on(node, 0), operand));
}

ValueId rows_read(const NodeView& node, int input, ValueId output_rows) {
  return rows_of_operand(node.input(input), node.output(), output_rows);
}

}  // namespace

const OpDef& elementwise_op() {
  static const OpDef op{.most_inputs = 2,
                        .flow = Flow::Arithmetic,
                        .takes_epilogue = true,
                        .infer = infer,
                        .reference = reference,
                        .candidates = {copy_candidate(job)},
                        .elements = elements,
                        .as_step = step_on,
                        .rows_read = rows_read};
  return op;
}

}  // namespace clarinet::ops
