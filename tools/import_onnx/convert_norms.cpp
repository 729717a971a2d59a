#include "tools/import_onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

float epsilon_of(const NodeImport& node) { return node.real("epsilon", NormalizeDef{}.epsilon); }

Value batch_norm(NodeImport& node) {
  require(node.integer("training_mode", 0) == 0,
          "it is in training mode, expected a model exported for inference");
  return node.add(BatchNormDef{.epsilon = epsilon_of(node)}, node.inputs());
}

/// Normalises each run of elements that shares its place on the `leading` sizes.
Value normalised(NodeImport& node, const std::vector<Value>& leading) {
  std::vector<Value> sizes = leading;
  sizes.push_back(node.vector({-1}));
  return node.add(NormalizeDef{.epsilon = epsilon_of(node)}, {node.reshape(node.input(0), sizes)});
}

Value scaled_and_shifted(NodeImport& node, const Value& x,
                         const std::function<Value(const Value&)>& arrange) {
  const Value scaled = node.add(Function::Mul, {x, arrange(node.input(1))});
  return node.has_input(2) ? node.add(Function::Add, {scaled, arrange(node.input(2))}) : scaled;
}

std::vector<Value> layer_norm(NodeImport& node) {
  const Value x = node.input(0);
  const int axis = node.axis(-1);
  const Value sizes = node.shape_of(x);
  const Value rows = axis == node.rank(0) - 1
                         ? node.add(NormalizeDef{.epsilon = epsilon_of(node)}, {x})
                         : node.reshape(normalised(node, {node.slice(sizes, 0, axis)}), {sizes});
  const Value result = scaled_and_shifted(node, rows, std::identity{});
  if (node.output_count() == 1) return {result};
  ReduceDef over_rows;
  for (int later = axis; later < node.rank(0); ++later) over_rows.axes.push_back(later);
  const Value mean = node.add(over_rows, {node.as(DType::F32, x)});
  const Value apart = node.add(Function::Sub, {mean, x});
  const Value variance =
      node.add(Function::Add, {node.add(over_rows, {node.add(Function::Mul, {apart, apart})}),
                               node.builder().scalar(epsilon_of(node))});
  return {result, mean, node.add(Function::Reciprocal, {node.add(Function::Sqrt, {variance})})};
}

/// Before opset 21, GroupNormalization has one scale for each group.
Value in_groups(NodeImport& node, const Value& groups, bool scales_groups) {
  const auto with_trailing = [&](int count) {
    Shape shape(1 + std::max(count, 0), 1);
    shape[0] = -1;
    return [&node, shape](const Value& values) { return node.reshape(values, {node.vector(shape)}); };
  };
  const Value rows = normalised(node, {node.size_of(node.input(0), 0), groups});
  const Value sizes = node.shape_of(node.input(0));
  return scales_groups
             ? node.reshape(scaled_and_shifted(node, rows, with_trailing(1)), {sizes})
             : scaled_and_shifted(node, node.reshape(rows, {sizes}), with_trailing(node.rank(0) - 2));
}

Value lp_norm(NodeImport& node) {
  const std::int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "p is {}, expected 1 or 2", p);
  const Value x = node.as(DType::F32, node.input(0));
  const Value sum = node.add(ReduceDef{.kind = ReduceKind::Sum, .axes = {node.axis(-1)}},
                             {p == 1 ? node.add(Function::Abs, {x}) : node.add(Function::Mul, {x, x})});
  // A row of zeros stays so.
  const Value least = node.builder().scalar(std::numeric_limits<float>::min());
  return node.add(
      Function::Div,
      {node.input(0), node.add(Function::Max, {p == 1 ? sum : node.add(Function::Sqrt, {sum}), least})});
}

/// The mean of neighbouring channels' squares is a pool along the channels.
Value local_response_norm(NodeImport& node) {
  const Value x = node.as(DType::F32, node.input(0));
  const int size = node.small_integer("size", 0);
  const Value squares =
      node.reshape(node.add(Function::Mul, {x, x}),
                   {node.size_of(x, 0), node.vector({1}), node.size_of(x, 1), node.vector({-1})});
  const PoolDef pool{.kind = PoolKind::Average,
                     .window = {size, 1},
                     .pads = {(size - 1) / 2, 0, size / 2, 0},
                     .count_padding = true};
  const auto with = [&](Function function, const Value& value, const char* attribute, float otherwise) {
    return node.add(function, {value, node.builder().scalar(node.real(attribute, otherwise))});
  };
  const Value base =
      with(Function::Add, with(Function::Mul, node.add(pool, {squares}), "alpha", 1e-4F), "bias", 1);
  return node.add(Function::Div, {node.input(0), node.reshape(with(Function::Pow, base, "beta", 0.75F),
                                                              {node.shape_of(x)})});
}

}  // namespace

void add_norm_converters(Converters& converters) {
  converters.insert({
      {"BatchNormalization", single(batch_norm)},
      {"LayerNormalization", layer_norm},
      {"InstanceNormalization",
       single([](NodeImport& node) { return in_groups(node, node.size_of(node.input(0), 1), true); })},
      {"GroupNormalization", single([](NodeImport& node) {
         return in_groups(node, node.vector({node.integer("num_groups", 1)}), node.opset() < 21);
       })},
      {"LpNormalization", single(lp_norm)},
      {"LRN", single(local_response_norm)},
  });
}

}  // namespace clarinet::importer
