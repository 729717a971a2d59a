// The domain "com.microsoft": what ONNX Runtime's optimiser fuses, taken apart for our own passes.
#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using enum schema::Function;

Expression plus_input(NodeImport& node, const Expression& x, int input) {
  return node.has_input(input) ? x + node.input(input) : x;
}

Value activated(NodeImport& node, const Expression& x, const std::vector<float>& parameters) {
  const auto given = [&](std::size_t i) {
    return i < parameters.size() ? std::optional{parameters[i]} : std::nullopt;
  };
  return node.text("activation", "").empty() ? x : activation_named(node.text("activation", ""), given)(x);
}

Value fused_gemm(NodeImport& node) {
  std::vector<float> parameters;
  for (const char* attribute : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has(attribute)) parameters.push_back(node.real(attribute, 0));
  }
  return activated(node, gemm(node), parameters);
}

Value fused_mat_mul(NodeImport& node) {
  const auto operand = [&](int input, const std::string& letter) {
    const Expression x = node.integer("transBatch" + letter, 0) != 0
                             ? node.move_axis(node.input(input), 0, -2)
                             : node.input(input);
    return node.integer("trans" + letter, 0) != 0 && node.rank(input) > 1 ? node.move_axis(x, -1, -2) : x;
  };
  const Expression product = node.mat_mul(operand(0, "A"), operand(1, "B"));
  return node.real("alpha", 1) == 1 ? product : product * node.real("alpha", 1);
}

std::vector<Value> skip_layer_norm(NodeImport& node) {
  const Expression sum = plus_input(node, node.input(0), 4) + node.input(1);
  std::vector<Value> outputs = layer_norm(node, sum, node.axis(-1), node.real("epsilon", 1e-12F),
                                          node.input(2), node.optional_input(3));
  outputs.push_back(sum);
  return outputs;
}

Converter biased(schema::Function function) {
  return [function](NodeImport& node) { return plus_input(node, node.input(0), 1)(function); };
}

}  // namespace

void add_microsoft_converters(Converters& converters) {
  const Converters own{
      {"FusedConv",
       [](NodeImport& node) {
         return activated(node, plus_input(node, conv(node), 3), node.reals("activation_params"));
       }},
      {"FusedGemm", fused_gemm},
      {"FusedMatMul", fused_mat_mul},
      {"Gelu", biased(Gelu)},
      {"BiasGelu", biased(Gelu)},
      {"FastGelu", biased(GeluTanh)},
      {"QuickGelu",
       [](NodeImport& node) {
         return activation_named(
             "Swish", [&](std::size_t /*index*/) { return node.real("alpha", 1.702F); })(node.input(0));
       }},
      {"SkipLayerNormalization", skip_layer_norm}};
  for (const auto& [name, converter] : own) converters["com.microsoft." + name] = converter;
}

}  // namespace clarinet::importer
