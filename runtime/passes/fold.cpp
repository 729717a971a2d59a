#include <algorithm>

#include "runtime/graph/inference.hpp"
#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

using schema::Function;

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

void drop_dead_nodes(Graph& graph) {
  for (auto position = graph.nodes().end(); position != graph.nodes().begin();) {
    --position;
    if (std::ranges::all_of(position->outputs, [&](ValueId id) { return graph.use_count(id) == 0; })) {
      position = graph.erase(*position);
    }
  }
}

std::optional<Edit> fold_constant(const Graph& graph, const Node& node) {
  Edit edit{graph, node};
  std::vector<Tensor> results;
  if (graph.origin(node.outputs[0]) == Origin::Constant) {
    for (const ValueId id : node.outputs) results.push_back(graph.value(id).data.value_or(Tensor{}));
  } else {
    if (!node.bodies.empty()) return std::nullopt;
    std::int64_t affordable = largest_growth;
    for (const ValueId id : node.reads()) {
      if (!graph.value(id).is_constant) return std::nullopt;
      affordable += ops::product(graph.value(id).shape).value();
    }
    edit.work = host_work(node, graph.values());
    if (!ops::below(ops::product(graph.value(node.outputs[0]).shape), affordable) ||
        edit.work > graph.fold_budget)
      return std::nullopt;
    const std::optional<Tensor> view = as_view(graph, node);
    results = view ? std::vector{*view} : reference_results(node, graph.values());
  }
  for (std::size_t i = 0; i < results.size(); ++i) edit.set_constant(node.outputs[i], results[i]);
  return edit;
}

std::optional<Edit> spell_out_batch_norm(const Graph& graph, const Node& node) {
  const schema::BatchNormDef* op = node.op.AsBatchNorm();
  if (op == nullptr) return std::nullopt;
  Edit edit{graph, node};
  const Shape by_channel = along_axis(0, graph.value(node.inputs[0]).rank() - 1);
  const auto parameter = [&](int input) {
    return edit.reshape(edit.compute(schema::CastDef{.to = DType::F32}, {node.inputs[input]}), by_channel);
  };
  const ValueId variance =
      edit.compute(Function::Add, {parameter(4), edit.constant(Tensor::of<float>({}, {op->epsilon}))});
  const ValueId scale = edit.compute(Function::Div, {parameter(1), edit.compute(Function::Sqrt, {variance})});
  const ValueId shift =
      edit.compute(Function::Sub, {parameter(2), edit.compute(Function::Mul, {parameter(3), scale})});
  const ValueId scaled = edit.compute(Function::Mul, {node.inputs[0], scale});
  return edit.add(make_node(node.name, Builder::to_union(schema::ElementwiseDef{.function = Function::Add}),
                            {scaled, shift}, node.outputs));
}

std::optional<Edit> fold_into_filters(const Graph& graph, const Node& node) {
  if (node.def->as_step == nullptr || node.inputs.size() != 2) return std::nullopt;
  const int running = graph.value(node.inputs[0]).is_constant ? 1 : 0;
  const ops::Step step = node.def->as_step(graph.view(node), running);
  const Node* conv = sole_producer(graph, node.inputs[running]);
  if (conv == nullptr || conv->def->filter_axis == nullptr || !conv->epilogue.empty()) return std::nullopt;

  const ops::NodeView view = graph.view(*conv);
  const ops::Value& operand = graph.value(step.operand);
  const std::optional<int> filter_axis = conv->def->filter_axis(view);
  const bool scales = step.function == Function::Mul || step.function == Function::Div;
  const bool shifts = step.function == Function::Add || step.function == Function::Sub;
  const bool constants =
      operand.is_constant && view.input(1).is_constant && (!view.has_input(2) || view.input(2).is_constant);
  if (!constants || step.operand_first || !(shifts || (scales && filter_axis)) ||
      !is_by_channel(operand, view.output()) || view.output().dtype != graph.value(node.outputs[0]).dtype) {
    return std::nullopt;
  }

  Edit edit{graph, node};
  Node folded = absorbing(*conv, node);
  const ValueId bias =
      view.has_input(2) ? conv->inputs[2] : edit.constant({DType::F32, {view.output().shape[1].value()}});
  folded.inputs.resize(3, no_value);
  folded.inputs[2] = edit.compute(step.function, {bias, edit.reshape(step.operand, {-1})});
  if (scales && filter_axis) {
    const ValueId by_filter = edit.reshape(step.operand, along_axis(*filter_axis, view.input(1).rank()));
    folded.inputs[1] = edit.compute(step.function, {conv->inputs[1], by_filter});
  }
  return edit.remove(*conv).add(std::move(folded));
}

void simplify(Graph& graph, bool optimise, bool for_gpu) {
  drop_dead_nodes(graph);
  if (!optimise) {
    rewrite(graph, {spell_out_batch_norm});
    return;
  }
  rewrite(graph, {fold_constant, spell_out_batch_norm, fold_into_filters, join_gated_activation,
                  flatten_channels_last, drop_expand, extend_earlier_concat, join_roll, join_shuffle,
                  drop_doubled_sizes});
  drop_dead_nodes(graph);
  if (for_gpu) rewrite(graph, {fold_constant, merge_phases});
  rewrite(graph, {fold_constant, join_reshapes, split_before_transpose, merge_summed_layers,
                  project_own_class, gather_only_slice});
  drop_dead_nodes(graph);
  rewrite(graph, {fold_constant, fuse_enlarged_operand, fuse_step, step_before_view});
  rewrite(graph, {fold_constant, merge_narrow_siblings});
  drop_dead_nodes(graph);
}

}  // namespace clarinet::runtime
