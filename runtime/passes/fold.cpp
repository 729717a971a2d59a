#include <algorithm>

#include "runtime/graph/inference.hpp"
#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

/// A larger result than its inputs, such as a broadcast, is cheaper to make on the device than to store.
constexpr std::int64_t largest_growth = 1 << 20;

/// A shape of the given rank that is 1 on all axes but one.
Shape along_axis(int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = -1;
  return shape;
}

/// Whether `operand` broadcasts over `map` with one value for each channel, or one for all.
bool is_by_channel(const ops::Value& operand, const ops::Value& map) {
  const int added = map.rank() - operand.rank();
  for (int axis = 0; added >= 0 && axis < operand.rank(); ++axis) {
    if (operand.shape[axis] != 1 && (added + axis != 1 || operand.shape[axis] != map.shape[1])) return false;
  }
  return added >= 0;
}

/// A node's result as a view of its constant input, which is much quicker to copy than the reference is to
/// run.
std::optional<Tensor> as_view(const Graph& graph, const Node& node) {
  if (node.def->view == nullptr) return std::nullopt;
  const ops::Value& input = graph.value(node.inputs[0]);
  const std::optional<ops::Layout> layout =
      node.def->view(graph.view(node), ops::Layout::row_major(input.shape));
  if (!layout) return std::nullopt;
  const auto owner = std::make_shared<Tensor>(input.data.value_or(Tensor{}));
  return Tensor{input.dtype,
                ops::to_shape(layout->shape),
                ops::to_shape(layout->pitches),
                layout->offset.value(),
                {owner, owner->data()}};
}

}  // namespace

Edit fold_constant(Rewriter& out, const Use& root) {
  Graph& graph = out.graph;
  const Node& node = *root.node();
  std::vector<Tensor> results;
  if (root.value().is_constant) {
    for (const ValueId id : node.outputs) results.push_back(graph.value(id).data.value_or(Tensor{}));
  } else {
    std::int64_t affordable = largest_growth;
    for (const ValueId id : node.reads()) {
      if (!graph.value(id).is_constant) return {};
      affordable += ops::product(graph.value(id).shape).value();
    }
    const double work = host_work(node, graph.values());
    // A reference knows nothing of the steps that were fused into its node.
    if (!node.bodies.empty() || !node.epilogue.empty() || !ops::below(root.count(), affordable) ||
        work > graph.fold_budget)
      return {};
    graph.fold_budget -= work;
    const std::optional<Tensor> view = as_view(graph, node);
    results = view ? std::vector{*view} : reference_results(node, graph.values());
  }
  std::vector<Use> constants(results.size());
  std::ranges::transform(results, constants.begin(), [&](const Tensor& each) { return out.constant(each); });
  return {node.outputs, constants};
}

Edit drop_zero_bias(Rewriter& out, const Use& root) {
  Slot bias;
  if (!made_by({Op::Attention}, {anything(), anything(), anything(), constant(bias)}).matches(root) ||
      root.input(4))
    return {};
  // The bias may be what gives the result a batch axis.
  Dims queries = root.input(0).shape();
  queries.back() = root.shape().back();
  if (queries != root.shape()) return {};
  const Tensor values = bias.value().data.value_or(Tensor{}).cast(DType::F32);
  if (std::ranges::count(values.values<float>(), 0.0F) < values.size()) return {};
  return out.add_like(*root.node(), {root.input(0), root.input(1), root.input(2)});
}

Edit expand_batch_norm(Rewriter& out, const Use& root) {
  using enum Function;
  if (!made_by({Op::BatchNorm}).matches(root)) return {};
  const auto parameter = [&](int input) {
    return out.reshape(out.add(schema::CastDef{.to = DType::F32}, {root.input(input)}),
                       along_axis(0, root.value().rank() - 1));
  };
  const Use epsilon = out.constant(Tensor::of<float>({}, {root.attributes<schema::BatchNormDef>().epsilon}));
  const Use scale = out.add(Div, {parameter(1), out.add(Sqrt, {out.add(Add, {parameter(4), epsilon})})});
  const Use shift = out.add(Sub, {parameter(2), out.add(Mul, {parameter(3), scale})});
  return out.add(Add, {out.add(Mul, {root.input(0), scale}), shift});
}

Edit fold_into_filters(Rewriter& out, const Use& root) {
  const Node& node = *root.node();
  if (node.def->as_step == nullptr || node.inputs.size() != 2) return {};
  const int running = root.input(0).value().is_constant ? 1 : 0;
  const ops::Step step = node.def->as_step(out.graph.view(node), running);
  const Use result = root.input(running);
  const Node* conv = sole_producer(out.graph, result.id);
  if (conv == nullptr || conv->def->filter_axis == nullptr || !conv->epilogue.empty() ||
      size_of(result.input(0).value().dtype) == 1)
    return {};

  const Use operand = out.use(step.operand);
  Use filters = result.input(1);
  Use bias = result.input(2);
  const std::optional<int> filter_axis = conv->def->filter_axis(out.graph.view(*conv));
  const bool scales = filter_axis && (step.function == Function::Mul || step.function == Function::Div);
  const bool shifts = step.function == Function::Add || step.function == Function::Sub;
  if (!operand.value().is_constant || !filters.value().is_constant || (bias && !bias.value().is_constant) ||
      step.operand_first || !(shifts || scales) || !is_by_channel(operand.value(), result.value()) ||
      result.value().dtype != root.value().dtype)
    return {};
  if (!bias) bias = out.constant({DType::F32, {result.shape()[1].value()}});
  bias = out.add(step.function, {bias, out.reshape(operand, {-1})});
  if (scales)
    filters = out.add(step.function,
                      {filters, out.reshape(operand, along_axis(*filter_axis, filters.value().rank()))});
  return out.add_like(absorbing(*conv, node), {result.input(0), filters, bias});
}

}  // namespace clarinet::rules
