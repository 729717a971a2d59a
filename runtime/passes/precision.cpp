#include <algorithm>
#include <ranges>

#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

using ops::Flow;

/// How a value stands to the dense layers.
struct Standing {
  /// A dense layer reads it, or copies or averages of it.
  bool feeds_dense = false;
  /// A dense layer reads some arithmetic on it.
  bool reaches_dense = false;
  /// It is a dense layer's result, or a copy or average of one.
  bool from_dense = false;
  /// It, or a view of it, is returned, or passes to or from the host or another graph.
  bool returned = false;
  /// It is the result of a node that the user keeps in f32, or a copy or average of one.
  bool kept_wide = false;

  /// So logits, box deltas and the insides of a spelled-out norm stay in f32.
  bool suits_half() const {
    return !returned && !kept_wide && (feeds_dense || (from_dense && reaches_dense));
  }
};

bool keeps_range(const Node& node) {
  return (node.def->flow == Flow::Copies || node.def->flow == Flow::Averages) && node.epilogue.empty();
}

std::vector<Standing> standings(const Graph& graph) {
  std::vector<Standing> of(graph.values().size());
  for (ValueId id = 0; id < std::ssize(of); ++id) of[id].returned = graph.is_returned(id);
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const Standing output = of[node.outputs[0]];
    const bool is_dense = node.def->flow == Flow::Dense;
    if (node.def->ends_segment) {
      for (const ValueId id : node.reads()) of[id].returned = true;
      for (const ValueId id : node.outputs) of[id].returned = true;
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == no_value || !node.def->inputs.data.has(i) || node.def->flow == Flow::Other)
        continue;
      Standing& input = of[node.inputs[i]];
      input.feeds_dense |= is_dense || (keeps_range(node) && output.feeds_dense);
      input.reaches_dense |= is_dense || output.reaches_dense;
      input.returned |= node.def->view != nullptr && output.returned;
    }
    for (const ops::Step& step : node.epilogue) {
      if (step.operand != no_value) of[step.operand].reaches_dense |= output.reaches_dense;
    }
  }
  for (const Node& node : graph.nodes()) {
    bool only_dense_inputs = keeps_range(node);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] != no_value && node.def->inputs.data.has(i))
        only_dense_inputs &= of[node.inputs[i]].from_dense;
    }
    of[node.outputs[0]].from_dense = node.def->flow == Flow::Dense || only_dense_inputs;
  }
  return of;
}

bool reads_wide(const Node& node, const std::vector<Standing>& standing) {
  return std::ranges::any_of(node.inputs,
                             [&](ValueId id) { return id != no_value && standing[id].kept_wide; });
}

}  // namespace

void assign_storage_types(Graph& graph, const CompileOptions& options) {
  const Precision precision = options.precision;
  std::vector<Standing> standing = standings(graph);
  for (Node& node : graph.nodes()) {
    const auto is_kept = [&](const std::string& name) {
      return std::ranges::count(options.f32_nodes, name) > 0;
    };
    const bool is_wide = is_kept(node.name) || std::ranges::any_of(node.fused, is_kept);
    standing[node.outputs[0]].kept_wide = is_wide || (keeps_range(node) && reads_wide(node, standing));
    const bool stated_half = graph.value(node.outputs[0]).dtype == DType::F16;
    if (node.def->flow == Flow::Dense && !is_wide && !reads_wide(node, standing) &&
        (precision == Precision::Model ? stated_half : precision == Precision::F16))
      node.numerics = ops::Numerics::half();
  }
  for (ValueId id = 0; id < std::ssize(graph.values()); ++id) {
    ops::Value& value = graph.values()[id];
    value.device = {{ops::MemoryId::Kind::Value, id}, value.dtype, ops::Layout::row_major(value.shape)};
    if (graph.origin(id) != Origin::Device) continue;
    value.device.narrowed =
        precision == Precision::F16 && value.dtype == DType::F32 && standing[id].suits_half();
    if (value.device.narrowed) value.device.dtype = DType::F16;
    if (precision == Precision::F32 && value.dtype == DType::F16 && !standing[id].returned)
      value.device.dtype = DType::F32;
  }
}

}  // namespace clarinet::runtime
