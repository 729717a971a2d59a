#include "onnx/node_import.hpp"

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

/// Normalises the axes from `axis` on together.
Expression from_axis(NodeImport& node, const Expression& x, int axis, const NormalizeDef& op) {
  if (axis == node.rank(0) - 1) return node.add(op, {x});
  const Value sizes = node.shape_of(x);
  return node.reshape(node.add(op, {node.reshape(x, {node.slice(sizes, 0, axis), node.vector({-1})})}),
                      {sizes});
}

Value rms_norm(NodeImport& node) {
  const Expression rows =
      from_axis(node, node.input(0), node.axis(-1), {.epsilon = epsilon_of(node), .rms = true});
  return node.as(node.info(1).dtype, rows * node.input(1));
}

Value mean_variance_norm(NodeImport& node) {
  const std::vector<int> axes = node.has("axes") ? node.small_integers("axes") : std::vector{0, 2, 3};
  const Expression x = node.as(DType::F32, node.input(0));
  const Expression apart = x - node.reduce(ReduceKind::Mean, x, axes);
  const Expression deviation = node.reduce(ReduceKind::Mean, apart * apart, axes)(Function::Sqrt);
  return node.as(node.info(0).dtype, apart / (deviation + node.real("epsilon", 1e-9F)));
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
  if (scales_groups) return node.reshape(scaled_and_shifted(node, rows, with_trailing(1)), {sizes});
  return scaled_and_shifted(node, node.reshape(rows, {sizes}), with_trailing(node.rank(0) - 2));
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

std::vector<Value> layer_norm(NodeImport& node, const Expression& x, int axis, float epsilon,
                              const Value& scale, const Value& shift) {
  Expression result = from_axis(node, x, axis, {.epsilon = epsilon}) * node.with(scale);
  if (!shift.name.empty()) result = result + node.with(shift);
  if (node.output_count() == 1) return {result};
  std::vector<int> axes = axis_order(Format::Bfyx, node.rank(0));
  axes.erase(axes.begin(), axes.begin() + axis);
  const Expression mean = node.reduce(ReduceKind::Mean, node.as(DType::F32, x), axes);
  const Expression apart = mean - x;
  return {
      result, mean,
      (node.reduce(ReduceKind::Mean, apart * apart, axes) + epsilon)(Function::Sqrt)(Function::Reciprocal)};
}

void add_norm_converters(Converters& converters) {
  converters.insert({
      {"BatchNormalization", batch_norm},
      {"LayerNormalization",
       [](NodeImport& node) {
         return layer_norm(node, node.input(0), node.axis(-1), epsilon_of(node), node.input(1),
                           node.optional_input(2));
       }},
      {"RMSNormalization", rms_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"InstanceNormalization",
       [](NodeImport& node) { return in_groups(node, node.size_of(node.input(0), 1), true); }},
      {"GroupNormalization",
       [](NodeImport& node) {
         return in_groups(node, node.vector({node.integer("num_groups", 1)}), node.opset() < 21);
       }},
      {"LpNormalization", lp_norm},
      {"LRN", local_response_norm},
  });
}

}  // namespace clarinet::importer
