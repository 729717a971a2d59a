#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/copy/copy.hpp"

namespace clarinet::ops {
namespace {

using schema::ElementwiseDef;
using schema::Function;

bool is_among(Function function, std::initializer_list<Function> functions) {
  return std::ranges::contains(functions, function);
}

bool is_logical(Function function) {
  return is_among(function, {Function::Not, Function::And, Function::Or, Function::Xor});
}

/// Unless it is the argument's.
std::optional<DType> result_type(Function function) {
  using enum Function;
  if (is_logical(function) || is_among(function, {IsNan, IsInf, Equal, Less, LessOrEqual}))
    return DType::Bool;
  if (function == Quantise) return DType::I8;
  if (function == QuantiseFp8) return DType::F8;
  return function == Dequantise ? std::optional{DType::F32} : std::nullopt;
}

bool is_scaled(Function function) {
  return is_among(function,
                  {Function::Quantise, Function::QuantiseFp8, Function::Dequantise, Function::QuantisedSilu});
}

bool is_binary(Function function) {
  return (function >= Function::Add && function <= Function::PRelu) ||
         (function >= Function::Fmod && function <= Function::BitwiseXor);
}

bool is_bitwise(Function function) {
  return function >= Function::BitwiseAnd && function <= Function::BitwiseXor;
}

/// To the nearest number of a narrower float format, and on a tie to the even one.
double rounded_to(double x, int fraction_bits, int lowest_exponent) {
  if (!std::isfinite(x)) return x;
  const double unit = std::ldexp(1.0, std::max(std::ilogb(x), lowest_exponent) - fraction_bits);
  return std::nearbyint(x / unit) * unit;
}

bool takes_integers(Function function) {
  using enum Function;
  return is_binary(function) || is_among(function, {Relu, Neg, Abs, Sign, Not, Dequantise});
}

/// The functions that are the same for reals and integers.
template <class T>
std::optional<T> compared(Function function, T x, T y) {
  switch (function) {
    case Function::Sign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case Function::Not: return x == 0;
    case Function::Equal: return x == y;
    case Function::Less: return x < y;
    case Function::LessOrEqual: return x <= y;
    case Function::And: return x != 0 && y != 0;
    case Function::Or: return x != 0 || y != 0;
    case Function::Xor: return (x != 0) != (y != 0);
    default: return std::nullopt;
  }
}

std::uint64_t power(std::uint64_t base, std::int64_t exponent) {
  std::uint64_t result = exponent < 0 && base != 1 && base + 1 != 0 ? 0 : 1;
  for (int bit = 0; bit < 63; ++bit, base *= base) result *= (exponent >> bit & 1) != 0 ? base : 1;
  return result;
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
    case Function::QuickGelu: return x / (1 + std::exp(-op.alpha * x));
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
    case Function::Sin: return std::sin(x);
    case Function::Cos: return std::cos(x);
    case Function::Tan: return std::tan(x);
    case Function::Asin: return std::asin(x);
    case Function::Acos: return std::acos(x);
    case Function::Atan: return std::atan(x);
    case Function::Sinh: return std::sinh(x);
    case Function::Cosh: return std::cosh(x);
    case Function::Asinh: return std::asinh(x);
    case Function::Acosh: return std::acosh(x);
    case Function::Atanh: return std::atanh(x);
    case Function::RoundToBfloat: return rounded_to(x, 7, -126);
    // A tensor of f8 rounds and saturates what it is given.
    case Function::QuantiseFp8: return static_cast<float>(x) / op.alpha;
    case Function::Quantise:
      return std::fmin(std::fmax(std::nearbyint(static_cast<float>(x) / op.alpha) + op.beta, -128), 127);
    case Function::Dequantise: return (x - op.beta) * op.alpha;
    case Function::QuantisedSilu:
      return x * std::fmin(std::nearbyint(1 / (1 + std::exp(-x)) / op.alpha), op.beta) * op.alpha;
    case Function::Round: return std::nearbyint(x);
    case Function::IsNan: return std::isnan(x) ? 1 : 0;
    case Function::IsInf: return std::isinf(x) && (x < 0 ? op.alpha : op.beta) != 0 ? 1 : 0;
    case Function::Fmod: return std::fmod(x, y);
    default: return compared(op.function, x, y).value();
  }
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
    case Function::Fmod: return y == 0 || y == -1 ? 0 : x % y;
    case Function::Pow: return wrapped(power(x_bits, y));
    case Function::BitwiseAnd: return x & y;
    case Function::BitwiseOr: return x | y;
    case Function::BitwiseXor: return x ^ y;
    default: return compared(op.function, x, y).value();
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
  node.expect(0, x.dtype != DType::F8 || function == Function::Dequantise, "f32 or f16 for {}", name);
  node.expect(0, !is_float(x.dtype) || !is_bitwise(function), "integers for {}", name);
  node.expect(0, function == Function::Equal || (x.dtype == DType::Bool) == is_logical(function), "{} for {}",
              is_logical(function) ? "bool" : "a number type", name);
  require(function <= Function::MAX, "found the unknown function {}", static_cast<int>(function));
  const float beta = node.attributes<ElementwiseDef>().beta;
  require(function != Function::Quantise || beta == std::trunc(beta),
          "found the zero point {}, expected a whole number", beta);
  node.expect(arity - 1, x.dtype == y.dtype || (is_float(x.dtype) && is_float(y.dtype)),
              "{}, the type of '{}'", to_string(x.dtype), x.name);
  return {{result_type(function).value_or(x.dtype), broadcast(x.shape, y.shape)}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto& op = node.attributes<ElementwiseDef>();
  const Tensor& x = data_of(node, 0);
  const Tensor& y = data_of(node, node.input_count() - 1);
  const bool x_is_whole = x.size() == outputs[0].size();
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    const std::int64_t in_x = x_is_whole ? position : position_of(at, x.shape());
    const std::int64_t in_y = position_of(at, y.shape());
    if (is_float(x.dtype()) || is_scaled(op.function)) {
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
  // A named size is never negative, and exporters compare sizes with -1 to tell whether they were given.
  if (op.function == Function::Equal && (x == y || (x.is_size() && below(y, 0)))) return x == y ? 1 : 0;
  // Division rounds toward zero, which a polynomial can express only when nothing is left over.
  if (op.function == Function::Div && y != 0 && floor_div(x, y) * y == x) return floor_div(x, y);
  return Dim::opaque(schema::EnumNameFunction(op.function), {x, y});
}

/// Exporters round a size up to a stride in floats. Rounding gives a whole number, and a product with a power
/// of two is exact, so the stride is known to divide the result.
std::optional<Dims> whole_element(const NodeView& node) {
  const Function function = node.attributes<ElementwiseDef>().function;
  if (product(node.output().shape) != 1) return std::nullopt;
  if (function == Function::Ceil || function == Function::Floor)
    return Dims{Dim::opaque(node.output().name, {})};
  for (int side = 0; function == Function::Mul && side < 2; ++side) {
    const std::optional<Dims>& whole = node.input(side).elements;
    const Value& factor = node.input(1 - side);
    for (std::int64_t stride = 1; whole && factor.is_constant && stride <= 1024; stride *= 2) {
      if (data_of(node, 1 - side).real(0) == static_cast<double>(stride))
        return Dims{whole->front() * stride};
    }
  }
  return std::nullopt;
}

std::optional<Dims> elements(const NodeView& node) {
  const Value& x = node.input(0);
  const Value& y = node.input(node.input_count() - 1);
  if (is_float(x.dtype)) return whole_element(node);
  if (is_float(node.output().dtype)) return std::nullopt;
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
  if (!is_binary(op.function))
    return {.function = op.function,
            .alpha = op.alpha,
            .beta = op.beta,
            .gives = result_type(op.function),
            .is_scaled = is_scaled(op.function)};
  const bool commutes = op.function == Function::Add || op.function == Function::Mul;
  return {.function = op.function,
          .operand = node.node().inputs[1 - input],
          .operand_first = input == 1 && !commutes,
          .gives = result_type(op.function)};
}

Job job(const NodeView& node) {
  const std::optional<DeviceTensor> operand =
      node.has_input(1) ? std::optional{node.input(1).device} : std::nullopt;
  return copy_job(node.input(0).device, Epilogue::of(node).after(step_on(node, 0), operand));
}

ValueId rows_read(const NodeView& node, int input, ValueId output_rows) {
  return rows_of_operand(node.input(input), node.output(), output_rows);
}

}  // namespace

DEFINE_OPERATOR(Elementwise) {
  return {.inputs = {.most = 2},
          .semantics = {infer, reference},
          .flow = Flow::Arithmetic,
          .takes_epilogue = true,
          .kernels = {copy_kernel(job)},
          .elements = elements,
          .as_step = step_on,
          .rows_read = rows_read};
}

}  // namespace clarinet::ops
