// Activations and arithmetic.
#include <limits>

#include "tools/import_onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

Converter unary(Function function, float alpha = 0, float beta = 0) {
  return single([=](NodeImport& node) {
    return node.add(
        ElementwiseDef{
            .function = function, .alpha = node.real("alpha", alpha), .beta = node.real("beta", beta)},
        {node.input(0)});
  });
}

/// Takes any number of inputs, from the left.
Converter chained(Function function) {
  return single([function](NodeImport& node) {
    require(!node.has("axis"),
            "it broadcasts from an axis, expected NumPy's rule: convert the model to opset 7 or later");
    Value result = node.input(0);
    for (int i = 1; i < node.input_count(); ++i) result = node.add(function, {result, node.input(i)});
    return result;
  });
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
  if (lowest && highest && is_float(node.info(0).dtype)) {
    return node.add(ElementwiseDef{.function = Function::Clip, .alpha = *lowest, .beta = *highest}, {result});
  }
  if (node.has_input(1)) result = node.add(Function::Max, {result, node.input(1)});
  return node.has_input(2) ? node.add(Function::Min, {result, node.input(2)}) : result;
}

Value selu(NodeImport& node) {
  const Value elu = unary(Function::Elu, 1.67326319217681884765625F)(node)[0];
  return node.add(Function::Mul,
                  {elu, node.builder().scalar(node.real("gamma", 1.05070102214813232421875F))});
}

Value gelu(NodeImport& node) {
  return node.add(
      node.choice<Function>("approximate", {{"none", Function::Gelu}, {"tanh", Function::GeluTanh}}),
      {node.input(0)});
}

Value mod(NodeImport& node) {
  return node.add(node.integer("fmod", 0) != 0 ? Function::Fmod : Function::Mod, node.inputs());
}

Value power(NodeImport& node) {
  const DType base = node.info(0).dtype;
  const DType common = is_float(base) ? base : is_float(node.info(1).dtype) ? DType::F32 : DType::I64;
  const std::optional<Tensor> exponent = node.contents(1);
  const Value x = node.as(common, node.input(0));
  const bool squares = exponent && exponent->shape().empty() && exponent->real(0) == 2;
  return node.as(
      base,
      squares ? node.add(Function::Mul, {x, x})
              : node.add(Function::Pow, {x, node.as(is_float(common) ? DType::F32 : common, node.input(1))}));
}

Converter swapped(Function function) {
  return single([function](NodeImport& node) { return node.add(function, {node.input(1), node.input(0)}); });
}

Value mean(NodeImport& node) {
  const Value sum = chained(Function::Add)(node)[0];
  return node.add(Function::Div, {sum, node.number(node.input_count(), sum)});
}

Value is_inf(NodeImport& node) {
  const auto looks_for = [&](const char* attribute) {
    return static_cast<float>(node.integer(attribute, 1));
  };
  return node.add(ElementwiseDef{.function = Function::IsInf,
                                 .alpha = looks_for("detect_negative"),
                                 .beta = looks_for("detect_positive")},
                  {node.input(0)});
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
  for (const Function function : {Relu, Sigmoid, Tanh, HardSwish,  Softplus, Mish, Neg, Abs,   Floor, Ceil,
                                  Exp,  Log,     Sqrt, Reciprocal, Erf,      Sin,  Cos, Round, Sign,  Not}) {
    converters[EnumNameFunction(function)] = unary(function);
  }
  for (const Function function :
       {Add, Sub, Mul, Div, Min, Max, PRelu, Equal, Less, LessOrEqual, And, Or, Xor})
    converters[EnumNameFunction(function)] = chained(function);
  converters.insert({
      {"LeakyRelu", unary(LeakyRelu, 0.01F)},
      {"HardSigmoid", unary(HardSigmoid, 0.2F, 0.5F)},
      {"Elu", unary(Elu, 1)},
      {"Selu", single(selu)},
      {"Gelu", single(gelu)},
      {"Clip", single(clip)},
      {"Sum", chained(Add)},
      {"Mod", single(mod)},
      {"Pow", single(power)},
      {"Cast", single([](NodeImport& node) {
         return node.as(dtype_from_onnx(node.integer("to", 0)), node.input(0));
       })},
      {"CastLike", single([](NodeImport& node) { return node.as(node.info(1).dtype, node.input(0)); })},
      {"Dropout", dropout},
      {"Mean", single(mean)},
      {"Greater", swapped(Less)},
      {"GreaterOrEqual", swapped(LessOrEqual)},
      {"IsNaN", unary(IsNan)},
      {"IsInf", single(is_inf)},
      {"Where", single([](NodeImport& node) { return node.add(WhereDef{}, node.inputs()); })},
  });
}

}  // namespace clarinet::importer
