#include <set>

#include "vision/heads.hpp"

namespace clarinet::vision {
namespace {

using runtime::Node;
using runtime::ValueId;
using schema::Op;

/// Whether each row of the node's result comes from that row of this input, given that axis 0 keeps its size.
bool keeps_images_apart(const runtime::Graph& graph, const Node& node, int input) {
  const ops::NodeView view = graph.view(node);
  const Op type = node.op.type;
  const int rank = view.output().rank();
  const bool has_batch_axes =
      type == Op::Where || ((type == Op::MatMul || type == Op::Attention) && rank >= 3);
  if (type == Op::Reduce || has_batch_axes) return view.input(input).rank() >= rank;
  if (const auto* norm = node.op.AsNormalize())
    return ops::checked_axis(norm->axis, view.output().shape.size()) > 0;
  return node.def->rows_read != nullptr &&
         node.def->rows_read(view, input, node.outputs[0]) == node.outputs[0];
}

}  // namespace

std::optional<runtime::Graph> with_wider_batch(runtime::Graph graph, int batch) try {
  if (graph.inputs().size() != 1) return std::nullopt;
  auto [info, old] = graph.take_inputs()[0];
  info.shape[0] = batch;
  const ValueId image = graph.add_input(info);
  graph.redirect(old, image);
  std::set<ValueId> widened{image};
  for (Node& node : graph.nodes()) {
    if (std::ranges::none_of(node.reads(), [&](ValueId id) { return widened.contains(id); })) continue;
    ops::Dims shape = graph.value(node.outputs[0]).shape;
    if (node.outputs.size() > 1 || shape.empty() || std::exchange(shape[0], batch) != 1) return std::nullopt;
    if (node.op.type == Op::Reshape)
      graph.replace_input(
          node, 1, graph.add_constant(node.name, Tensor::of({std::ssize(shape)}, ops::to_shape(shape))));
    graph.infer(node);
    if (graph.value(node.outputs[0]).shape != shape) return std::nullopt;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (widened.contains(node.inputs[input]) && !keeps_images_apart(graph, node, input))
        return std::nullopt;
    }
    widened.insert(node.outputs[0]);
  }
  return graph;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace clarinet::vision
