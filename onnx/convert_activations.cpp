// Activations, which are nodes of their own and also attributes of recurrent and fused layers.
#include <algorithm>

#include "base/text.hpp"
#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using enum schema::Function;
using X = const Expression&;

struct Definition {
  const char* name;
  /// Each one's attribute and default.
  std::vector<std::pair<const char*, float>> parameters;
  Expression (*apply)(X x, float first, float second);
};

template <schema::Function function>
Expression plain(X x, float first, float second) {
  return x(function, first, second);
}

Expression shrink(X x, float lambda, float bias) {
  Emitter& node = *x.emitter;
  const Expression real = node.exactly_as(DType::F32, x);
  return node.as(
      node.builder().info(x).dtype,
      node.where(real < -lambda, real + bias, node.where(lambda < real, real - bias, node.number(0, real))));
}

const std::vector<Definition>& operators() {
  static const std::vector<Definition> all{
      {"Relu", {}, plain<Relu>},
      {"Sigmoid", {}, plain<Sigmoid>},
      {"Tanh", {}, plain<Tanh>},
      {"HardSwish", {}, plain<HardSwish>},
      {"Softplus", {}, plain<Softplus>},
      {"Mish", {}, plain<Mish>},
      {"LeakyRelu", {{"alpha", 0.01F}}, plain<LeakyRelu>},
      {"HardSigmoid", {{"alpha", 0.2F}, {"beta", 0.5F}}, plain<HardSigmoid>},
      {"Elu", {{"alpha", 1}}, plain<Elu>},
      {"Selu",
       {{"alpha", 1.67326319217681884765625F}, {"gamma", 1.05070102214813232421875F}},
       [](X x, float alpha, float gamma) { return x(Elu, alpha) * gamma; }},
      {"Celu", {{"alpha", 1}}, [](X x, float alpha, float) { return (x / alpha)(Elu, 1) * alpha; }},
      {"Softsign", {}, [](X x, float, float) { return x / (x(Abs) + 1); }},
      {"Swish",
       {{"alpha", 1}},
       [](X x, float alpha, float) { return alpha == 1 ? x(Silu) : (x * alpha)(Sigmoid)*x; }},
      {"ThresholdedRelu",
       {{"alpha", 1}},
       [](X x, float alpha, float) { return x.emitter->where(alpha < x, x, x.emitter->number(0, x)); }},
      {"Shrink", {{"lambd", 0.5F}, {"bias", 0}}, shrink}};
  return all;
}

}  // namespace

Activation activation_named(const std::string& name,
                            const std::function<std::optional<float>(std::size_t)>& parameter) {
  std::vector<Definition> known = operators();
  known.insert(
      known.end(),
      {{"Affine", {{"alpha", 1}, {"beta", 0}}, [](X x, float alpha, float beta) { return x * alpha + beta; }},
       {"ScaledTanh",
        {{"alpha", 1}, {"beta", 1}},
        [](X x, float alpha, float beta) { return (x * beta)(Tanh)*alpha; }},
       {"ParametricSoftplus",
        {{"alpha", 1}, {"beta", 1}},
        [](X x, float alpha, float beta) { return (x * beta)(Softplus)*alpha; }},
       {"Clip", {{"min", -INFINITY}, {"max", INFINITY}}, plain<Clip>}});
  const auto found = std::ranges::find(known, lower_case(name),
                                       [](const Definition& each) { return lower_case(each.name); });
  require(found != known.end(), "found the activation '{}', expected one of ONNX's", name);
  std::array<float, 2> values{};
  for (std::size_t i = 0; i < found->parameters.size(); ++i)
    values[i] = parameter(i).value_or(found->parameters[i].second);
  return [apply = found->apply, values](X x) { return apply(x, values[0], values[1]); };
}

void add_activation_converters(Converters& converters) {
  for (const Definition& definition : operators()) {
    converters[definition.name] = [&definition](NodeImport& node) {
      const auto attribute = [&](std::size_t i) {
        return node.real(definition.parameters[i].first, definition.parameters[i].second);
      };
      return activation_named(definition.name, attribute)(node.input(0));
    };
  }
  converters["Gelu"] = [](NodeImport& node) {
    return node.input(0)(node.choice<schema::Function>("approximate", {{"none", Gelu}, {"tanh", GeluTanh}}));
  };
}

}  // namespace clarinet::importer
