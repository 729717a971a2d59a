#include "runtime/graph/host_run.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/graph/inference.hpp"

namespace clarinet::runtime {

std::vector<Tensor> ordered_inputs(const Graph& graph, const TensorMap& inputs) {
  std::vector<std::string_view> names;
  for (const Input& input : graph.inputs()) names.emplace_back(input.info.name);
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::count(names, name) == 0) {
      fail(ErrorKind::Input, "found an input called '{}', expected '{}'", name, fmt::join(names, "', '"));
    }
  }
  std::vector<Tensor> tensors;
  for (const auto& [info, id] : graph.inputs()) {
    const auto given = inputs.find(info.name);
    if (given == inputs.end()) {
      fail(ErrorKind::Input, "input '{}' is missing, expected {} {}", info.name, to_string(info.dtype),
           to_string(info.shape));
    }
    if (given->second.dtype() != info.dtype) {
      fail(ErrorKind::Input, "input '{}' holds {}, expected {}", info.name, to_string(given->second.dtype()),
           to_string(info.dtype));
    }
    tensors.push_back(given->second);
  }
  return tensors;
}

std::vector<Shape> shapes_of(const std::vector<Tensor>& tensors) {
  std::vector<Shape> shapes(tensors.size());
  std::ranges::transform(tensors, shapes.begin(), &Tensor::shape);
  return shapes;
}

std::int64_t rows_in_use(std::int64_t rows, const Tensor& count) {
  return std::clamp<std::int64_t>(count.integer(0), 0, rows);
}

Tensor trimmed(const Tensor& tensor, const Tensor& count) {
  return tensor.cropped(0, 0, rows_in_use(tensor.shape()[0], count));
}

TensorMap run_on_host(const Graph& graph, const TensorMap& inputs) {
  const std::vector<Tensor> tensors = ordered_inputs(graph, inputs);
  Values values = graph.values();
  bind_inputs(graph, shapes_of(tensors), values);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    set_contents(values[graph.inputs()[i].value], tensors[i].in_format(Format::Bfyx));
  }
  for (const Node& node : graph.nodes()) {
    with_node_context(node, [&] {
      infer_types(node, values);
      evaluate(node, values);
    });
  }
  const auto contents = [&](ValueId id) { return values[id].data.value_or(Tensor{}); };
  TensorMap outputs;
  for (const Output& output : graph.outputs()) {
    outputs[output.name] = output.count == no_value ? contents(output.value)
                                                    : trimmed(contents(output.value), contents(output.count));
  }
  return outputs;
}

}  // namespace clarinet::runtime
