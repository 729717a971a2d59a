#include <algorithm>
#include <cmath>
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
  /// It is that, or a sum with such a value, as a transformer's residual stream is.
  bool is_residual = false;
  /// A norm reads it, or copies of it, on the way to a dense layer.
  bool feeds_norm = false;
  /// It, or a view of it, is returned, or passes to or from the host or another graph.
  bool returned = false;
  /// It is the result of a node that the user keeps in f32, or a copy or average of one.
  bool kept_wide = false;
  /// Arithmetic on it gives the places that a map is sampled at.
  bool is_coordinate = false;
  /// A constant past half's range went into it, and nothing has bounded it since.
  bool is_huge = false;

  /// So logits, box deltas and the insides of a spelled-out norm stay in f32.
  bool suits_half() const {
    return !returned && !kept_wide && !is_coordinate && !is_huge &&
           (feeds_dense || (from_dense && reaches_dense) || (is_residual && feeds_norm));
  }
};

bool keeps_range(const Node& node) {
  return (node.def->flow == Flow::Copies || node.def->flow == Flow::Averages) && node.epilogue.empty();
}

bool exceeds_half(const ops::Value& value) {
  if (!value.is_constant || !value.data || value.dtype != DType::F32) return false;
  const Tensor dense = value.data->in_format(Format::Bfyx);
  const auto is_too_large = [](float number) { return std::abs(number) >= 65520 && std::isfinite(number); };
  return std::ranges::count_if(dense.values<float>(), is_too_large) > 0;
}

void mark_coordinates(const Graph& graph, std::vector<Standing>& of) {
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const bool leads_on = of[node.outputs[0]].is_coordinate;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == no_value) continue;
      const Flow flow = node.def->flow;
      of[node.inputs[i]].is_coordinate |= node.def->inputs.data.has(i)
                                              ? leads_on && (flow == Flow::Copies || flow == Flow::Arithmetic)
                                              : flow == Flow::Averages;
    }
    for (const ops::Step& step : node.epilogue) {
      if (step.operand != no_value) of[step.operand].is_coordinate |= leads_on;
    }
  }
}

void mark_huge_values(const Graph& graph, std::vector<Standing>& of) {
  using enum schema::Function;
  for (ValueId id = 0; id < std::ssize(of); ++id) of[id].is_huge = exceeds_half(graph.value(id));
  for (const Node& node : graph.nodes()) {
    const auto after = [&](bool is_huge, const ops::Step& step) {
      const auto is = [&](auto... functions) { return ((step.function == functions) || ...); };
      if (step.gives || is(Sigmoid, Tanh, HardSigmoid, Clip, Log, Sin, Cos, Erf)) return false;
      return is_huge || (is(Add, Sub, Mul) && of[step.operand].is_huge);
    };
    bool is_huge = false;
    for (int i = 0; i < std::ssize(node.inputs) && node.def->flow != Flow::Other; ++i)
      is_huge |= node.inputs[i] != no_value && node.def->inputs.data.has(i) && of[node.inputs[i]].is_huge;
    if (node.def->as_step != nullptr)
      is_huge = after(of[node.inputs[0]].is_huge, node.def->as_step(graph.view(node), 0));
    for (const ops::Step& step : node.epilogue) is_huge = after(is_huge, step);
    of[node.outputs[0]].is_huge |= is_huge;
  }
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
    if (node.op.type == schema::Op::Normalize && output.reaches_dense)
      of[node.inputs[0]].feeds_norm = of[node.inputs[0]].reaches_dense = true;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == no_value || !node.def->inputs.data.has(i) || node.def->flow == Flow::Other)
        continue;
      Standing& input = of[node.inputs[i]];
      input.feeds_dense |= is_dense || (keeps_range(node) && output.feeds_dense);
      input.feeds_norm |= keeps_range(node) && output.feeds_norm;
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
    const schema::ElementwiseDef* function = node.op.AsElementwise();
    const bool passes_on = node.def->flow == Flow::Copies ||
                           (function != nullptr && function->function == schema::Function::Add);
    of[node.outputs[0]].is_residual =
        node.def->flow == Flow::Dense ||
        (passes_on && std::ranges::any_of(node.reads(), [&](ValueId id) { return of[id].is_residual; }));
  }
  return of;
}

bool reads_wide(const Node& node, const std::vector<Standing>& standing) {
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] == no_value) continue;
    const Standing& input = standing[node.inputs[i]];
    if (input.kept_wide || (input.is_huge && node.def->inputs.data.has(i))) return true;
  }
  return false;
}

}  // namespace

void assign_storage_types(Graph& graph, const CompileOptions& options) {
  const Precision precision = options.precision;
  std::vector<Standing> standing = standings(graph);
  if (precision == Precision::F16) {
    mark_coordinates(graph, standing);
    mark_huge_values(graph, standing);
  }
  for (Node& node : graph.nodes()) {
    const auto is_kept = [&](const std::string& name) {
      return std::ranges::contains(options.f32_nodes, name);
    };
    const bool is_wide = is_kept(node.name) || std::ranges::any_of(node.fused, is_kept);
    standing[node.outputs[0]].kept_wide = is_wide || (keeps_range(node) && reads_wide(node, standing));
    const bool stated_half = graph.value(node.outputs[0]).dtype == DType::F16;
    const DType read = node.def->flow == Flow::Dense ? graph.value(node.inputs[0]).dtype : DType::F32;
    if (ops::is_level_type(read))
      node.numerics = ops::Numerics::of_levels(read);
    else if (node.def->flow == Flow::Dense && !is_wide && !reads_wide(node, standing) &&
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
