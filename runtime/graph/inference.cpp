#include "runtime/graph/inference.hpp"

#include <algorithm>

namespace clarinet::runtime {
namespace {

using ops::Dim;
using ops::Dims;

/// For an operator that only copies, the reference says where each element goes: run it on the elements'
/// numbers.
std::optional<Dims> copied_elements(const Node& node, const Values& values) {
  Dims numbered{0};
  Values local;
  Node probe = make_node(node.name, node.op, node.inputs, {});
  probe.def = node.def;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] == no_value) continue;
    probe.inputs[i] = static_cast<ValueId>(local.size());
    ops::Value& input = local.emplace_back(values[node.inputs[i]]);
    if (!node.def->inputs.data.has(i)) {
      if (!input.data) return std::nullopt;
      continue;
    }
    if (!input.elements) return std::nullopt;
    Tensor numbers{DType::I64, ops::to_shape(input.shape)};
    for (std::int64_t element = 0; element < numbers.size(); ++element) {
      numbers.set_integer(element, std::ssize(numbered));
      numbered.push_back((*input.elements)[element]);
    }
    input.data = numbers;
  }
  probe.outputs = {static_cast<ValueId>(local.size())};
  local.emplace_back(values[node.outputs[0]]).dtype = DType::I64;
  const Tensor numbers = reference_results(probe, local)[0];
  Dims elements;
  for (const std::int64_t number : numbers.values<std::int64_t>()) elements.push_back(numbered[number]);
  return elements;
}

}  // namespace

void check_limits(const ops::TensorType& type) {
  require(type.rank() <= max_rank, "a tensor has rank {}, expected at most {}", type.rank(), max_rank);
  std::int64_t count = 1;
  for (const Dim& size : type.shape) {
    if (!size.fixed()) continue;
    if (size.value() < 0 || size.value() > most_elements / count) {
      fail(ErrorKind::Model, "a tensor has the shape {}, expected 0 to {} elements",
           ops::to_string(type.shape), most_elements);
    }
    count *= std::max<std::int64_t>(size.value(), 1);
  }
}

bool is_small(const ops::TensorType& type) {
  return ops::below(ops::product(type.shape), ops::most_small_elements + 1);
}

void set_contents(ops::Value& value, const Tensor& contents) {
  value.dtype = contents.dtype();
  value.shape = ops::to_dims(contents.shape());
  value.data = contents;
  value.elements.reset();
  if (is_float(value.dtype) || !is_small(value)) return;
  Dims elements;
  for (std::int64_t i = 0; i < contents.size(); ++i) elements.emplace_back(contents.integer(i));
  value.elements = std::move(elements);
}

std::vector<ops::TensorType> output_types(const ops::Node& node, const Values& values) {
  const ops::OpDef& def = ops::definition_of(node.op.type);
  const auto count = std::ssize(node.inputs);
  require(count >= def.inputs.fewest, "found {} inputs, expected at least {}", count, def.inputs.fewest);
  require(count <= def.inputs.most, "found {} inputs, expected at most {}", count, def.inputs.most);
  std::vector<ops::TensorType> types = def.semantics.infer({node, values});
  for (const ops::Step& step : node.epilogue) types[0].dtype = step.gives.value_or(types[0].dtype);
  return types;
}

void infer_types(const Node& node, Values& values) {
  const std::vector<ops::TensorType> types = output_types(node, values);
  require(types.size() == node.outputs.size(), "found {} outputs, expected {}", node.outputs.size(),
          types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    check_limits(types[i]);
    static_cast<ops::TensorType&>(values[node.outputs[i]]) = types[i];
  }
}

double host_work(const Node& node, const Values& values) {
  double elements = 0;
  for (const ValueId id : node.outputs) elements = std::max(elements, ops::count_of(values[id].shape));
  for (const ValueId id : node.def->flow == ops::Flow::Copies ? std::vector<ValueId>{} : node.reads())
    elements = std::max(elements, ops::count_of(values[id].shape));
  return node.def->semantics.work == nullptr ? elements
                                             : std::max(elements, node.def->semantics.work({node, values}));
}

std::vector<Tensor> reference_results(const Node& node, const Values& values) {
  std::vector<Tensor> results;
  results.reserve(node.outputs.size());
  for (const ValueId id : node.outputs)
    results.emplace_back(values[id].dtype, ops::to_shape(values[id].shape));
  node.def->semantics.reference({node, values}, results);
  return results;
}

void evaluate(const Node& node, Values& values) {
  const std::vector<Tensor> results = reference_results(node, values);
  for (std::size_t i = 0; i < results.size(); ++i) set_contents(values[node.outputs[i]], results[i]);
}

bool infer_elements(const Node& node, Values& values) {
  ops::Value& output = values[node.outputs[0]];
  if (node.outputs.size() > 1) return false;
  std::optional<Dims> elements;
  if (node.def->elements != nullptr) elements = node.def->elements({node, values});
  if (is_float(output.dtype)) {
    output.elements = elements;
    return false;
  }
  if (node.def->flow == ops::Flow::Copies) elements = copied_elements(node, values);
  if (elements && ops::all_fixed(*elements)) {
    set_contents(output,
                 Tensor::of(ops::to_shape(output.shape), ops::to_shape(*elements)).cast(output.dtype));
    return true;
  }
  Dims unknowns;
  for (std::int64_t i = 0; !elements && i < ops::product(output.shape).value(); ++i) {
    unknowns.push_back(Dim::opaque(output.name, {i}));
  }
  output.elements = elements.value_or(unknowns);
  return false;
}

void bind_inputs(const Graph& graph, const std::vector<Shape>& shapes, Values& values) {
  std::map<std::string, std::int64_t> named;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const auto& [info, id] = graph.inputs()[i];
    const Shape& shape = shapes[i];
    const auto refuse = [&, &declared = info](const std::string& detail) {
      const bool has_images = shape.size() >= 3 && declared.shape.size() >= 3;
      const Axis channels = has_images ? declared.shape.end()[-3] : Axis{"none"};
      const bool is_channels_last =
          channels.name.empty() && shape.back() == channels.size && shape.end()[-3] != channels.size;
      fail(ErrorKind::Input, "input '{}' has the shape {}, expected {}{}{}", declared.name, to_string(shape),
           to_string(declared.shape), detail,
           is_channels_last
               ? ": its channels are last, so move them before the height, as numpy.moveaxis(x, -1, -3) does"
               : "");
    };
    if (shape.size() != info.shape.size()) refuse("");
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Axis& wanted = info.shape[axis];
      const std::int64_t size =
          wanted.name.empty() ? wanted.size : named.try_emplace(wanted.name, shape[axis]).first->second;
      if (shape[axis] != size)
        refuse(wanted.name.empty() ? "" : fmt::format(" with {} = {}", wanted.name, size));
    }
    values[id].shape = ops::to_dims(shape);
    with_context(fmt::format("input '{}'", info.name), [&, value = id] { check_limits(values[value]); });
  }
}

}  // namespace clarinet::runtime
