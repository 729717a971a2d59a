// Arithmetic.
#include <limits>

#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

Converter unary(Function function) {
  return [function](NodeImport& node) { return node.input(0)(function); };
}

/// Takes any number of inputs, from the left.
Converter chained(Function function) {
  return [function](NodeImport& node) {
    require(!node.has("axis"),
            "it broadcasts from an axis, expected NumPy's rule: convert the model to opset 7 or later");
    Value result = node.input(0);
    for (int i = 1; i < node.input_count(); ++i) result = node.add(function, {result, node.input(i)});
    return result;
  };
}

Value clip(NodeImport& node) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto constant_bound = [&](int input, const char* attribute, float otherwise) -> std::optional<float> {
    if (!node.has_input(input)) return node.real(attribute, otherwise);
    const std::optional<Tensor> bound = node.contents(input);
    return bound && bound->size() == 1 ? std::optional{static_cast<float>(bound->real(0))} : std::nullopt;
  };
  const std::optional<float> lowest = constant_bound(1, "min", -infinity);
  const std::optional<float> highest = constant_bound(2, "max", infinity);
  Value result = node.input(0);
  if (lowest && highest && is_float(node.info(0).dtype))
    return node.input(0)(Function::Clip, *lowest, *highest);
  if (node.has_input(1)) result = node.add(Function::Max, {result, node.input(1)});
  return node.has_input(2) ? node.add(Function::Min, {result, node.input(2)}) : result;
}

/// Before opset 7, a vector of slopes has one for each channel.
Value p_relu(NodeImport& node) {
  const bool by_channel = node.opset() < 7 && node.rank(1) == 1 && node.rank(0) > 2;
  Shape shape(by_channel ? node.rank(0) - 1 : 1, 1);
  shape[0] = -1;
  return node.add(
      Function::PRelu,
      {node.input(0), by_channel ? node.reshape(node.input(1), {node.vector(shape)}) : node.input(1)});
}

/// A product with a power of two, or a quotient that rounds down. A shift past the type's bits leaves only
/// the sign.
Value bit_shift(NodeImport& node) {
  const DType dtype = node.info(0).dtype;
  const Expression x = node.as(DType::I64, node.input(0));
  const Expression count = node.as(DType::I64, node.input(1));
  const Expression factor =
      apply(Function::Pow, 2, node.where(count < 0, node.number(64, count), min(count, 64)));
  if (node.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}})) return node.as(dtype, x * factor);
  // The complement of a negative number is not negative, and shifts by division.
  const Expression sign = node.as(DType::I64, x < 0)(Function::Neg);
  return node.as(dtype, apply(Function::BitwiseXor, apply(Function::BitwiseXor, x, sign) / factor, sign));
}

Value mod(NodeImport& node) {
  return node.add(node.flag("fmod") ? Function::Fmod : Function::Mod, node.inputs());
}

Value power(NodeImport& node) {
  const DType base = node.info(0).dtype;
  const Expression x = node.input(0);
  const std::optional<Tensor> known = node.contents(1);
  const bool is_scalar = known && known->shape().empty();
  if (is_scalar && known->real(0) == 2) return x * x;
  if (is_float(base)) return apply(Function::Pow, x, node.as(DType::F32, node.input(1)));
  const Expression whole = apply(Function::Pow, node.as(DType::I64, x), node.as(DType::I64, node.input(1)));
  if (!is_float(node.info(1).dtype) || (is_scalar && known->real(0) == std::floor(known->real(0))))
    return node.as(base, whole);
  // Only a fractional exponent takes the integers through floats.
  const Expression exponent = node.as(DType::F32, node.input(1));
  const Expression is_whole = equal(exponent, exponent(Function::Floor));
  const Expression real =
      apply(Function::Pow, node.exactly_as(DType::F32, node.where(is_whole, node.number(1, x), x)), exponent);
  return node.where(is_whole, node.as(base, whole), node.exactly_as(base, real));
}

Converter swapped(Function function) {
  return [function](NodeImport& node) { return node.add(function, {node.input(1), node.input(0)}); };
}

Value mean(NodeImport& node) { return node.with(chained(Function::Add)(node)[0]) / node.input_count(); }

Value is_inf(NodeImport& node) {
  return node.input(0)(Function::IsInf, node.flag("detect_negative", true),
                       node.flag("detect_positive", true));
}

std::vector<Value> dropout(NodeImport& node) {
  const std::optional<Tensor> training = node.has_input(2) ? node.contents(2) : Tensor{DType::Bool, {}};
  require(training && training->integer(0) == 0,
          "it may be in training mode, expected a model exported for inference");
  return {node.input(0),
          node.add(ExpandDef{}, {node.constant(Tensor::of<bool>({}, {true})), node.shape_of(node.input(0))})};
}

}  // namespace

void add_elementwise_converters(Converters& converters) {
  using enum Function;
  for (const Function function :
       {Neg, Abs, Floor, Ceil, Exp,  Log,  Sqrt, Reciprocal, Erf,   Round, Sign, Not,
        Sin, Cos, Tan,   Asin, Acos, Atan, Sinh, Cosh,       Asinh, Acosh, Atanh}) {
    converters[EnumNameFunction(function)] = unary(function);
  }
  for (const Function function : {Add, Sub, Mul, Div, Min, Max, Equal, Less, LessOrEqual, And, Or, Xor,
                                  BitwiseAnd, BitwiseOr, BitwiseXor})
    converters[EnumNameFunction(function)] = chained(function);
  converters.insert({
      {"PRelu", p_relu},
      {"BitShift", bit_shift},
      {"BitwiseNot",
       [](NodeImport& node) { return (node.info(0).dtype == DType::U8 ? 255 : -1) - node.input(0); }},
      {"Clip", clip},
      {"Sum", chained(Add)},
      {"Mod", mod},
      {"Pow", power},
      {"Dropout", dropout},
      {"Mean", mean},
      {"Greater", swapped(Less)},
      {"GreaterOrEqual", swapped(LessOrEqual)},
      {"IsNaN", unary(IsNan)},
      {"IsInf", is_inf},
      {"Where", [](NodeImport& node) { return node.add(WhereDef{}, node.inputs()); }},
  });
}

}  // namespace clarinet::importer
