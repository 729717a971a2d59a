#include "runtime/graph/host_run.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "runtime/graph/inference.hpp"
#include "runtime/graph/subgraphs.hpp"

namespace clarinet::runtime {

namespace {

/// The values of all iterations, one after another.
Tensor stacked(const std::vector<Tensor>& iterations, const ops::TensorType& type) {
  Shape shape = iterations.empty() ? empty_stack_shape(type) : iterations[0].shape();
  if (!iterations.empty()) shape.insert(shape.begin(), std::ssize(iterations));
  Tensor stack{type.dtype, shape};
  for (std::size_t iteration = 0; iteration < iterations.size(); ++iteration) {
    require_same_iteration_shape(iterations[iteration].shape(), iterations[0].shape());
    std::copy_n(iterations[iteration].in_format(Format::Bfyx).data(), iterations[0].byte_size(),
                stack.data() + iteration * iterations[0].byte_size());
  }
  return stack;
}

std::vector<Tensor> run_control(const Node& node, const Values& values) {
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs)
    inputs.push_back(id == no_value ? Tensor{} : values[id].data.value_or(Tensor{}));
  const schema::LoopDef* loop = node.op.AsLoop();
  if (loop == nullptr) {
    const std::size_t branch = inputs[0].integer(0) != 0 ? 0 : 1;
    const auto first = inputs.begin() + first_input_of(node, branch);
    return run_in_order(*node.bodies[branch], {first, first + std::ssize(node.bodies[branch]->inputs())});
  }
  std::vector<Tensor> arguments{inputs.begin() + 1, inputs.end()};
  std::vector<std::vector<Tensor>> stacks(node.outputs.size() - loop->carried);
  bool goes_on = inputs[1].size() == 0 || inputs[1].integer(0) != 0;
  for (std::int64_t iteration = 0; goes_on && (inputs[0].size() == 0 || iteration < inputs[0].integer(0));
       ++iteration) {
    require_iteration_within(iteration, SessionOptions{}.most_turns);
    arguments[0] = Tensor::of<std::int64_t>({}, {iteration});
    const std::vector<Tensor> results = run_in_order(*node.bodies[0], arguments);
    auto next = results.begin();
    if (loop->body_decides) goes_on = next++->integer(0) != 0;
    for (int i = 0; i < loop->carried; ++i) arguments[1 + i] = *next++;
    for (std::vector<Tensor>& stack : stacks) stack.push_back(*next++);
  }
  std::vector<Tensor> outputs{arguments.begin() + 1, arguments.begin() + 1 + loop->carried};
  for (const std::vector<Tensor>& stack : stacks)
    outputs.push_back(stacked(stack, node.results[outputs.size()]));
  return outputs;
}

Values all_values(const Graph& graph, const std::vector<Tensor>& inputs, const Revision& revise = {}) {
  Values values = graph.values();
  bind_inputs(graph, shapes_of(inputs), values);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    set_contents(values[graph.inputs()[i].value], inputs[i].in_format(Format::Bfyx));
  for (const Node& node : graph.nodes()) {
    with_node_context(node, [&] {
      infer_types(node, values);
      const std::vector<Tensor> results =
          node.bodies.empty() ? reference_results(node, values) : run_control(node, values);
      for (std::size_t i = 0; i < results.size(); ++i)
        set_contents(values[node.outputs[i]], revise ? revise(node.outputs[i], results[i]) : results[i]);
    });
  }
  return values;
}

}  // namespace

std::vector<Tensor> run_in_order(const Graph& graph, const std::vector<Tensor>& inputs) {
  const Values values = all_values(graph, inputs);
  const auto contents = [&](ValueId id) { return values[id].data.value_or(Tensor{}); };
  std::vector<Tensor> outputs;
  for (const Output& output : graph.outputs()) {
    outputs.push_back(output.count == no_value ? contents(output.value)
                                               : trimmed(contents(output.value), contents(output.count)));
  }
  return outputs;
}

void check_input_types(const Graph& graph, const std::map<std::string_view, DType>& given) {
  std::vector<std::string_view> names;
  for (const Input& input : graph.inputs()) names.emplace_back(input.info.name);
  for (const auto& [name, dtype] : given) {
    if (!std::ranges::contains(names, name))
      fail(ErrorKind::Input, "found an input called '{}', expected '{}'", name, fmt::join(names, "', '"));
  }
  for (const auto& [info, id] : graph.inputs()) {
    const auto found = given.find(info.name);
    if (found == given.end()) {
      fail(ErrorKind::Input, "input '{}' is missing, expected {} {}", info.name, to_string(info.dtype),
           to_string(info.shape));
    }
    if (found->second != info.dtype) {
      fail(ErrorKind::Input, "input '{}' holds {}, expected {}", info.name, to_string(found->second),
           to_string(info.dtype));
    }
  }
}

std::vector<Tensor> ordered_inputs(const Graph& graph, const TensorMap& inputs) {
  std::map<std::string_view, DType> types;
  for (const auto& [name, tensor] : inputs) types[name] = tensor.dtype();
  check_input_types(graph, types);
  std::vector<Tensor> tensors;
  for (const Input& input : graph.inputs()) tensors.push_back(inputs.at(input.info.name));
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

Values values_on_host(const Graph& graph, const TensorMap& inputs, const Revision& revise) {
  return all_values(graph, ordered_inputs(graph, inputs), revise);
}

double deviation_of(const Tensor& tensor) {
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.real(i);
    if (!std::isfinite(value)) continue;
    const double apart = value - mean;
    mean += apart / ++count;
    squares += apart * (value - mean);
  }
  return count > 1 ? std::sqrt(squares / count) : std::abs(mean);
}

std::string mismatch(const Tensor& found, const Tensor& expected, double tolerance) {
  if (found.shape() != expected.shape())
    return fmt::format("has the shape {}, expected {}", to_string(found.shape()),
                       to_string(expected.shape()));
  const double deviation = deviation_of(expected);
  for (std::int64_t i = 0; i < found.size(); ++i) {
    const double value = found.real(i);
    const double wanted = expected.real(i);
    // Values that hardly vary still round.
    const double allowed =
        tolerance * std::max(deviation, std::isfinite(wanted) ? 0.1 * std::abs(wanted) : 0);
    const bool agrees = is_float(expected.dtype()) ? value == wanted || std::abs(value - wanted) <= allowed ||
                                                         (std::isnan(value) && std::isnan(wanted))
                                                   : found.integer(i) == expected.integer(i);
    if (!agrees)
      return fmt::format("has {:.7g} as element {} of {}, expected {:.7g}", value, i,
                         to_string(found.shape()), wanted);
  }
  return "";
}

}  // namespace clarinet::runtime
