// With weights W' = gamma W, less each column's mean, layer_norm(x) W = x W' / deviation(x) + beta W.
#include <algorithm>
#include <cmath>

#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

/// If the steps start with this function of a constant vector, takes that step away and gives the vector.
/// Otherwise it gives the function's neutral one.
std::vector<float> take_step(const Graph& graph, std::vector<ops::Step>& steps, Function function,
                             std::int64_t length) {
  std::vector values(length, function == Function::Mul ? 1.0F : 0.0F);
  if (steps.empty() || steps[0].function != function) return values;
  const ops::Value& operand = graph.value(steps[0].operand);
  if (!operand.is_constant || !operand.data || operand.rank() == 0 || operand.shape.back() != length ||
      operand.data->size() != length)
    return values;
  for (std::int64_t i = 0; i < length; ++i) values[i] = static_cast<float>(operand.data->real(i));
  steps.erase(steps.begin());
  return values;
}

}  // namespace

Edit fold_norm(Rewriter& out, const Use& root) {
  constexpr std::size_t most_steps = 3;
  Slot normed;
  Slot weights;
  if (!made_by({Op::MatMul}, {made_by({Op::Normalize}).into(normed).used_once(), constant(weights)})
           .matches(root))
    return {};
  Node product = *root.node();
  Node norm = *normed.node();
  const auto& op = normed.attributes<schema::NormalizeDef>();
  if (product.has_folded_norm || product.numerics != ops::Numerics::half() ||
      product.epilogue.size() > most_steps || weights.value().rank() != 2 || weights.count() == 0 ||
      normed.input(0).value().device.dtype != DType::F16 ||
      ops::checked_axis(op.axis, normed.shape().size()) != normed.value().rank() - 1)
    return {};
  const bool is_transposed = root.attributes<schema::MatMulDef>().transpose_b;
  const std::int64_t terms = weights.shape()[is_transposed ? 1 : 0].value();
  const std::int64_t columns = weights.count().value() / terms;
  const std::vector gamma = take_step(out.graph, norm.epilogue, Function::Mul, terms);
  const std::vector beta = take_step(out.graph, norm.epilogue, Function::Add, terms);
  if (!norm.epilogue.empty()) return {};
  std::vector bias = take_step(out.graph, product.epilogue, Function::Add, columns);

  Tensor folded{DType::F32, ops::to_shape(weights.shape())};
  folded.copy_from(weights.value().data.value_or(Tensor{}));
  const auto for_each_weight = [&](const auto& visit) {
    const std::int64_t width = folded.shape()[1];
    for (std::int64_t y = 0; y < folded.shape()[0]; ++y) {
      const std::span row = folded.values<float>().subspan(y * width, width);
      for (std::int64_t x = 0; x < width; ++x) is_transposed ? visit(row[x], x, y) : visit(row[x], y, x);
    }
  };
  std::vector<float> sums(columns);
  for_each_weight([&](float& weight, std::int64_t term, std::int64_t column) {
    bias[column] += beta[term] * weight;
    sums[column] += weight *= gamma[term];
  });
  const float share = op.rms ? 0 : 1 / static_cast<float>(terms);
  int too_large = 0;
  for_each_weight([&](float& weight, std::int64_t /*term*/, std::int64_t column) {
    weight -= share * sums[column];
    too_large |= std::abs(weight) < 65504 ? 0 : 1;
  });
  if (too_large != 0) return {};

  product.inputs = {out.add_all(norm)[0].id, out.constant(folded).id};
  product.epilogue.insert(
      product.epilogue.begin(),
      {.function = Function::Add, .operand = out.constant(Tensor::of({columns}, bias)).id});
  product.has_folded_norm = true;
  return out.add_all(product)[0];
}

}  // namespace clarinet::rules
