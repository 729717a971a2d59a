// Rules that move reshapes and transposes out of the way of fusion, and of each other.
#include <algorithm>
#include <numeric>

#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

using ops::Dim;
using ops::Dims;

bool is_reshape(const Node* node) {
  using enum schema::Op;
  return node != nullptr &&
         std::ranges::count(std::array{Reshape, Flatten, Squeeze, Unsqueeze}, node->op.type) > 0;
}

/// Empty for any other node.
std::vector<int> transposed_order(const Graph& graph, const Node* node) {
  if (node == nullptr || node->op.AsTranspose() == nullptr) return {};
  const std::size_t rank = graph.value(node->inputs[0]).shape.size();
  std::vector<int> order = node->op.AsTranspose()->order;
  for (int& axis : order) axis = ops::checked_axis(axis, rank);
  for (std::size_t axis = order.empty() ? rank : 0; axis-- > 0;) order.push_back(static_cast<int>(axis));
  return order;
}

/// Constant sizes with which a Reshape turns `from` into exactly `to`.
std::optional<Shape> sizes_for(const Dims& from, const Dims& to) {
  Shape sizes;
  Dim known = 1;
  Dim open = 1;
  for (const Dim& size : to) {
    sizes.push_back(size.fixed() ? size.value() : -1);
    (size.fixed() ? known : open) = size.fixed() ? known * size : size;
  }
  const bool is_exact =
      known != 0 && std::ranges::count(sizes, -1) <= 1 && floor_div(ops::product(from), known) == open;
  return is_exact ? std::optional{sizes} : std::nullopt;
}

/// Whether nothing but reshapes and transposes lies between a value and a kernel that could take a step.
bool ends_an_epilogue(const Graph& graph, ValueId id) {
  const Node* producer = sole_producer(graph, id);
  while (is_reshape(producer) || !transposed_order(graph, producer).empty())
    producer = sole_producer(graph, producer->inputs[0]);
  return producer != nullptr && producer->def->takes_epilogue;
}

/// An operand of a step after a view, as it must be for the same step before the view.
std::optional<ValueId> before_view(Edit& edit, const Graph& graph, const Node& view, ValueId operand) {
  const Dims& shape = graph.value(operand).shape;
  if (shape.empty()) return operand;
  const std::vector<int> order = transposed_order(graph, &view);
  if (order.empty()) {
    const std::optional<Shape> sizes = sizes_for(shape, graph.value(view.inputs[0]).shape);
    if (!sizes || shape != graph.value(view.outputs[0]).shape) return std::nullopt;
    return edit.reshape(operand, *sizes);
  }
  if (shape.size() < order.size())
    operand = edit.compute(
        schema::UnsqueezeDef{.axes = axis_order(Format::Bfyx, order.size() - shape.size())}, {operand});
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return edit.compute(schema::TransposeDef{.order = inverse}, {operand});
}

}  // namespace

std::optional<Edit> join_shuffle(const Graph& graph, const Node& node) {
  const Node* transpose = is_reshape(&node) ? sole_producer(graph, node.inputs[0]) : nullptr;
  std::vector<int> order = transposed_order(graph, transpose);
  const Node* split = order.empty() ? nullptr : graph.producer(transpose->inputs[0]);
  const auto swapped = std::ranges::adjacent_find(order, std::greater{});
  if (!is_reshape(split) || swapped == order.end()) return std::nullopt;
  const auto axis = static_cast<int>(swapped - order.begin());
  std::swap(order[axis], order[axis + 1]);
  Dims joined = graph.value(split->outputs[0]).shape;
  const Dim groups = joined[axis];
  joined[axis + 1] = groups * joined[axis + 1];
  joined.erase(joined.begin() + axis);
  constexpr std::int64_t most_indices = 1 << 16;
  if (!std::ranges::is_sorted(order) || !joined[axis].fixed() || joined[axis].value() > most_indices ||
      joined != graph.value(split->inputs[0]).shape || joined != graph.value(node.outputs[0]).shape)
    return std::nullopt;
  Tensor indices{DType::I32, {joined[axis].value()}};
  for (std::int64_t i = 0; i < indices.size(); ++i)
    indices.set_integer(i, i % groups.value() * (indices.size() / groups.value()) + i / groups.value());
  Edit edit{graph, node};
  const ValueId constant = edit.constant(indices);
  return edit.add(make_node(node.name, Builder::to_union(schema::GatherDef{.axis = axis}),
                            {split->inputs[0], constant}, node.outputs));
}

std::optional<Edit> join_reshapes(const Graph& graph, const Node& node) {
  const Node* earlier = is_reshape(&node) ? graph.producer(node.inputs[0]) : nullptr;
  if (!is_reshape(earlier) || graph.origin(node.outputs[0]) != Origin::Device) return std::nullopt;
  const std::optional<Shape> sizes =
      sizes_for(graph.value(earlier->inputs[0]).shape, graph.value(node.outputs[0]).shape);
  if (!sizes) return std::nullopt;
  Edit edit{graph, node};
  const ValueId constant = edit.integers(*sizes);
  return edit.add(make_node(node.name, Builder::to_union(schema::ReshapeDef{}),
                            {earlier->inputs[0], constant}, node.outputs));
}

std::optional<Edit> split_before_transpose(const Graph& graph, const Node& node) {
  const Node* transpose = is_reshape(&node) ? sole_producer(graph, node.inputs[0]) : nullptr;
  const std::vector<int> order = transposed_order(graph, transpose);
  if (order.empty() || !is_reshape(graph.producer(transpose->inputs[0]))) return std::nullopt;
  // For each axis before the transpose, the result's axes that it is split into.
  const Dims& source = graph.value(transpose->inputs[0]).shape;
  const Dims& result = graph.value(node.outputs[0]).shape;
  std::vector<std::vector<int>> parts(order.size());
  int next = 0;
  for (const int axis : order) {
    Dim size = 1;
    for (; size != source[axis] && next < std::ssize(result); size = size * result[next++])
      parts[axis].push_back(next);
    if (size != source[axis]) return std::nullopt;
  }
  Dims split;
  std::vector<int> new_order(result.size());
  for (const std::vector<int>& part : parts) {
    for (const int axis : part) {
      new_order[axis] = static_cast<int>(split.size());
      split.push_back(result[axis]);
    }
  }
  const std::optional<Shape> sizes = sizes_for(source, split);
  if (split.size() != result.size() || !sizes) return std::nullopt;
  Edit edit{graph, node};
  const ValueId reshaped = edit.reshape(transpose->inputs[0], *sizes);
  return edit.remove(*transpose)
      .add(make_node(node.name, Builder::to_union(schema::TransposeDef{.order = new_order}), {reshaped},
                     node.outputs));
}

std::optional<Edit> step_before_view(const Graph& graph, const Node& node) {
  const schema::ElementwiseDef* op = node.op.AsElementwise();
  for (int input = 0; op != nullptr && node.epilogue.empty() && input < std::ssize(node.inputs); ++input) {
    const ops::Value& viewed = graph.value(node.inputs[input]);
    const ops::Value& result = graph.value(node.outputs[0]);
    const Node* view = sole_producer(graph, node.inputs[input]);
    if (view == nullptr || view->def->view == nullptr || !ends_an_epilogue(graph, node.inputs[input]) ||
        viewed.shape != result.shape || viewed.dtype != result.dtype || !is_float(result.dtype))
      continue;
    Edit edit{graph, node};
    std::vector<ValueId> inputs = node.inputs;
    inputs[input] = view->inputs[0];
    if (inputs.size() == 2) {
      inputs[1 - input] = before_view(edit, graph, *view, inputs[1 - input]).value_or(no_value);
      if (inputs[1 - input] == no_value) continue;
    }
    Node moved = *view;
    moved.inputs[0] = edit.compute(*op, inputs);
    moved.outputs = node.outputs;
    return edit.remove(*view).add(std::move(moved));
  }
  return std::nullopt;
}

}  // namespace clarinet::runtime
