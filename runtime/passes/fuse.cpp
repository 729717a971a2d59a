#include <cmath>

#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

using schema::Function;

/// Each step may add a tensor to a kernel's arguments, which OpenCL limits to 1024 bytes.
constexpr std::size_t most_steps = 8;

std::optional<ops::Step> plain_step(const Graph& graph, const Node* node, int input) {
  if (node == nullptr || node->def->as_step == nullptr || !node->epilogue.empty()) return std::nullopt;
  return node->def->as_step(graph.view(*node), input);
}

/// Whether the type that a kernel computes in holds its result as it would be stored. Narrow integers would
/// skip their wrapping, and a kernel computes in floats if it reads or stores them.
bool holds_exactly(const Graph& graph, const Node& producer, bool then_gives_bool) {
  const DType result = graph.value(producer.outputs[0]).dtype;
  const bool reads_floats = is_float(graph.value(producer.inputs[0]).dtype);
  if (is_float(result)) return reads_floats || !then_gives_bool;
  if (result == DType::Bool) return producer.def->as_step != nullptr;
  return result == DType::I64 && !reads_floats;
}

/// The function that is x times `gate` of x.
std::optional<Function> gated_by(const ops::Step& gate) {
  if (gate.function == Function::Sigmoid) return Function::Silu;
  const bool is_sixth = std::abs(gate.alpha - 1.0F / 6) < 1e-7F && gate.beta == 0.5F;
  return gate.function == Function::HardSigmoid && is_sixth ? std::optional{Function::HardSwish}
                                                            : std::nullopt;
}

/// The kernel that could take an elementwise node as a step on this input, or null.
const Node* taker_of(const Graph& graph, const Node& node, int input) {
  const std::optional<ops::Step> step = plain_step(graph, &node, input);
  const Node* producer = step ? sole_producer(graph, node.inputs[input]) : nullptr;
  if (producer == nullptr) return nullptr;
  const ops::Value& value = graph.value(node.inputs[input]);
  const ops::Value& result = graph.value(node.outputs[0]);
  const bool can = producer->def->takes_epilogue && producer->epilogue.size() < most_steps &&
                   value.shape == result.shape && (value.dtype == result.dtype || step->gives_bool) &&
                   holds_exactly(graph, *producer, step->gives_bool);
  return can ? producer : nullptr;
}

}  // namespace

std::optional<Edit> join_gated_activation(const Graph& graph, const Node& node) {
  const std::optional<ops::Step> product = plain_step(graph, &node, 0);
  if (!product || product->function != Function::Mul) return std::nullopt;
  for (const int side : {0, 1}) {
    const ValueId x = node.inputs[1 - side];
    const Node* gate = sole_producer(graph, node.inputs[side]);
    const std::optional<ops::Step> step = plain_step(graph, gate, 0);
    const std::optional<Function> function = step && gate->inputs[0] == x ? gated_by(*step) : std::nullopt;
    if (!function) continue;
    Node joined = absorbing(*gate, node);
    joined.op = Builder::to_union(schema::ElementwiseDef{.function = *function});
    return Edit{graph, node}.remove(*gate).add(std::move(joined));
  }
  return std::nullopt;
}

std::optional<Edit> drop_doubled_sizes(const Graph& graph, const Node& node) {
  const int times =
      node.def->doublings != nullptr && node.inputs.size() > 1 ? node.def->doublings(graph.view(node)) : 0;
  if (times == 0 || !is_float(graph.value(node.inputs[0]).dtype)) return std::nullopt;
  return Edit{graph, node}.add(make_node(node.name,
                                         Builder::to_union(schema::UpsamplingDef{.scale = 1 << times}),
                                         {node.inputs[0]}, node.outputs));
}

std::optional<Edit> fuse_enlarged_operand(const Graph& graph, const Node& node) {
  for (int input = 0; node.inputs.size() == 2 && input < 2; ++input) {
    // Other kernels may see their output through a view, in which the operand's axes are lost.
    const Node* conv = taker_of(graph, node, input);
    if (conv == nullptr || conv->op.AsConv() == nullptr) continue;
    const Node* enlarging = sole_producer(graph, node.inputs[1 - input]);
    if (enlarging == nullptr || enlarging->def->doublings == nullptr || !enlarging->epilogue.empty() ||
        graph.value(enlarging->outputs[0]).shape != graph.value(node.outputs[0]).shape)
      continue;
    ops::Step step = node.def->as_step(graph.view(node), input);
    step.operand = enlarging->inputs[0];
    step.doublings = enlarging->def->doublings(graph.view(*enlarging));
    if (step.doublings == 0) continue;
    Node fused = absorbing(absorbing(*conv, *enlarging), node);
    fused.epilogue.push_back(step);
    return Edit{graph, node}.remove(*conv).remove(*enlarging).add(std::move(fused));
  }
  return std::nullopt;
}

std::optional<Edit> fuse_step(const Graph& graph, const Node& node) {
  const Node* best = nullptr;
  int best_input = 0;
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    const Node* producer = taker_of(graph, node, input);
    // The end of the longer branch takes the step, so that the shorter branch can run beside it.
    if (producer != nullptr && (best == nullptr || producer->depth > best->depth)) {
      best = producer;
      best_input = input;
    }
  }
  if (best == nullptr) return std::nullopt;
  Node fused = absorbing(*best, node);
  fused.epilogue.push_back(node.def->as_step(graph.view(node), best_input));
  return Edit{graph, node}.remove(*best).add(std::move(fused));
}

}  // namespace clarinet::runtime
