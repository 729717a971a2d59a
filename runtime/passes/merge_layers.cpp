// Rules that make one dense layer of two, so that a map crosses memory less often.
#include <algorithm>

#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

using schema::ConvDef;

/// A convolution that treats each pixel by itself, with constant weights and nothing fused after it.
bool is_plain_pointwise(const Graph& graph, const Node* node) {
  const ConvDef* op = node != nullptr ? node->op.AsConv() : nullptr;
  if (op == nullptr || op->groups != 1 || !node->epilogue.empty()) return false;
  const ops::NodeView view = graph.view(*node);
  const ops::Dims& filters = view.input(1).shape;
  return filters.size() == 4 && filters[2] * filters[3] == 1 &&
         std::ranges::count(op->strides, 1) == std::ssize(op->strides) &&
         std::ranges::count(op->pads, 0) == std::ssize(op->pads) && view.input(1).is_constant &&
         (!view.has_input(2) || view.input(2).is_constant);
}

std::int64_t filter_count(const Graph& graph, const Node& conv) {
  return graph.value(conv.inputs[1]).shape[0].value();
}

ValueId as_f32(Edit& edit, ValueId id) { return edit.compute(schema::CastDef{.to = DType::F32}, {id}); }

ValueId bias_of(Edit& edit, const Graph& graph, const Node& conv) {
  return graph.view(conv).has_input(2) ? as_f32(edit, conv.inputs[2])
                                       : edit.constant({DType::F32, {filter_count(graph, conv)}});
}

ValueId joined_filters(Edit& edit, const Node& first, const Node& second, int axis) {
  return edit.compute(schema::ConcatDef{.axis = axis},
                      {as_f32(edit, first.inputs[1]), as_f32(edit, second.inputs[1])});
}

}  // namespace

std::optional<Edit> merge_summed_layers(const Graph& graph, const Node& node) {
  const schema::ElementwiseDef* op = node.op.AsElementwise();
  if (op == nullptr || op->function != schema::Function::Add) return std::nullopt;
  const Node* first = sole_producer(graph, node.inputs[0]);
  const Node* second = sole_producer(graph, node.inputs[1]);
  if (!is_plain_pointwise(graph, first) || !is_plain_pointwise(graph, second) ||
      graph.value(node.inputs[0]).shape != graph.value(node.inputs[1]).shape)
    return std::nullopt;
  // The two inputs must be free to write into one tensor, with their vectors still aligned.
  const auto can_move = [&](const Node* conv) {
    const Node* producer = graph.producer(conv->inputs[0]);
    const ops::Value& input = graph.value(conv->inputs[0]);
    return producer != nullptr && producer->def->takes_epilogue && input.shape[1].multiple_of(16) &&
           input.dtype == graph.value(node.outputs[0]).dtype;
  };
  if (!can_move(first) || !can_move(second) || first->inputs[0] == second->inputs[0]) return std::nullopt;
  Edit edit{graph, node};
  Node merged = absorbing(absorbing(*first, *second), node);
  merged.inputs = {
      edit.compute(schema::ConcatDef{.axis = 1}, {first->inputs[0], second->inputs[0]}),
      joined_filters(edit, *first, *second, 1),
      edit.compute(schema::Function::Add, {bias_of(edit, graph, *first), bias_of(edit, graph, *second)})};
  return edit.remove(*first).remove(*second).add(std::move(merged));
}

std::optional<Edit> merge_narrow_siblings(const Graph& graph, const Node& node) {
  // So few that reading the input is all the cost.
  constexpr std::int64_t most_filters = 64;
  // A layer that follows would want its channels aligned, and a view would want them adjacent.
  const auto is_head = [&](const Node* conv) {
    return is_plain_pointwise(graph, conv) && !graph.is_returned(conv->outputs[0]) &&
           !graph.readers(conv->outputs[0]).empty() &&
           std::ranges::all_of(graph.readers(conv->outputs[0]),
                               [](const Node* reader) { return reader->def->flow == ops::Flow::Other; });
  };
  if (!is_head(&node)) return std::nullopt;
  for (const Node* sibling : graph.readers(node.inputs[0])) {
    if (sibling == &node || !is_head(sibling) || sibling->inputs[0] != node.inputs[0] ||
        filter_count(graph, node) + filter_count(graph, *sibling) > most_filters)
      continue;
    Edit edit{graph, node};
    Node merged = absorbing(node, *sibling);
    merged.inputs = {
        node.inputs[0], joined_filters(edit, node, *sibling, 0),
        edit.compute(schema::ConcatDef{}, {bias_of(edit, graph, node), bias_of(edit, graph, *sibling)})};
    const ValueId both = edit.compute(std::move(merged));
    std::int64_t start = 0;
    for (const Node* part : {&node, sibling}) {
      const std::int64_t end = start + filter_count(graph, *part);
      edit.add(make_node(part->name, Builder::to_union(schema::SliceDef{}),
                         {both, edit.integers({start}), edit.integers({end}), edit.integers({1})},
                         part->outputs));
      start = end;
    }
    return edit.remove(*sibling);
  }
  return std::nullopt;
}

std::optional<Edit> project_own_class(const Graph& graph, const Node& node) {
  const Node* conv = node.op.AsSelectMasks() != nullptr ? sole_producer(graph, node.inputs[0]) : nullptr;
  if (!is_plain_pointwise(graph, conv)) return std::nullopt;
  Edit edit{graph, node};
  Node projection = absorbing(*conv, node);
  projection.op = Builder::to_union(schema::ProjectMasksDef{});
  projection.inputs = {conv->inputs[0], node.inputs[1], conv->inputs[1], bias_of(edit, graph, *conv)};
  return edit.remove(*conv).add(std::move(projection));
}

}  // namespace clarinet::runtime
