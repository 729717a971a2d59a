#include "runtime/graph/subgraphs.hpp"

#include <algorithm>

namespace clarinet::runtime {
namespace {

using ops::TensorType;

const ops::Value& returned(const Graph& body, std::size_t index) {
  return body.value(body.outputs()[index].value);
}

void require_fit(const ops::Value& given, const ops::Value& declared) {
  if (given.dtype != declared.dtype ||
      !std::ranges::equal(given.shape, declared.shape, std::not_fn(ops::differ))) {
    fail(ErrorKind::Model, "{}, expected one that fits where {}", given.describe(), declared.describe());
  }
}

/// The type of a value that is one or the other.
TensorType either(const ops::Value& first, const ops::Value& second) {
  if (first.dtype != second.dtype || first.rank() != second.rank()) {
    fail(ErrorKind::Model, "{} and {}, expected one type and rank on both paths", first.describe(),
         second.describe());
  }
  TensorType type = first;
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.shape[axis] != second.shape[axis]) type.shape[axis] = ops::Dim::named("size");
  }
  return type;
}

/// Checks the node's inputs from `first` on against a body's from `first_declared` on.
void require_arguments(const ops::NodeView& node, int first, const Graph& body, int first_declared) {
  for (int i = first_declared; i < std::ssize(body.inputs()); ++i) {
    require_fit(node.input(first + i - first_declared), body.value(body.inputs()[i].value));
  }
  const bool is_plain =
      std::ranges::all_of(body.inputs(),
                          [](const Input& input) { return input.info.format == Format::Bfyx; }) &&
      std::ranges::all_of(body.outputs(), [](const Output& each) {
        return each.format == Format::Bfyx && each.count == no_value;
      });
  require(is_plain, "a subgraph's input or output has a format or a count, expected neither");
}

std::vector<TensorType> if_results(const Node& node, const Values& values) {
  const Graph& then_body = *node.bodies[0];
  const Graph& else_body = *node.bodies[1];
  require(std::ssize(node.inputs) == first_input_of(node, 1) + std::ssize(else_body.inputs()) &&
              then_body.outputs().size() == else_body.outputs().size(),
          "found {} inputs, expected a condition and those of two branches with equally many outputs",
          node.inputs.size());
  for (const std::size_t branch : {0, 1})
    require_arguments({node, values}, first_input_of(node, branch), *node.bodies[branch], 0);
  std::vector<TensorType> types(then_body.outputs().size());
  for (std::size_t i = 0; i < types.size(); ++i)
    types[i] = either(returned(then_body, i), returned(else_body, i));
  return types;
}

std::vector<TensorType> loop_results(const Node& node, const Values& values) {
  const schema::LoopDef& loop = *node.op.AsLoop();
  const Graph& body = *node.bodies[0];
  const int first_result = loop.body_decides ? 1 : 0;
  require(
      node.inputs.size() == body.inputs().size() + 1 && loop.carried >= 0 &&
          loop.carried < std::ssize(body.inputs()) &&
          first_result + loop.carried <= std::ssize(body.outputs()),
      "found {} inputs and {} carried, expected a body that takes the iteration and all but the first two",
      node.inputs.size(), loop.carried);
  const TensorInfo& iteration = body.inputs()[0].info;
  require(iteration.dtype == DType::I64 && iteration.shape.empty(),
          "the body's first input is '{}', expected an i64 scalar", iteration.name);
  require(!loop.body_decides ||
              (returned(body, 0).dtype == DType::Bool && ops::product(returned(body, 0).shape) == 1),
          "the body's first output is no single bool, expected the condition");
  require_arguments({node, values}, 2, body, 1);
  std::vector<TensorType> types;
  for (int i = 0; first_result + i < std::ssize(body.outputs()); ++i) {
    const ops::Value& result = returned(body, first_result + i);
    if (i < loop.carried) {
      require_fit(result, body.value(body.inputs()[1 + i].value));
      types.push_back(either(values[node.inputs[2 + i]], result));
    } else {
      ops::Dims& shape = types.emplace_back(result).shape;
      shape.insert(shape.begin(), ops::Dim::named("iterations"));
    }
  }
  return types;
}

}  // namespace

std::vector<int*> graph_numbers(schema::OpUnion& op) {
  if (schema::IfDef* choice = op.AsIf()) return {&choice->then_graph, &choice->else_graph};
  if (schema::LoopDef* loop = op.AsLoop()) return {&loop->body};
  return {};
}

std::vector<TensorType> results_of(const Node& node, const Values& values) {
  const std::size_t wanted = node.op.AsIf() != nullptr ? 2 : node.op.AsLoop() != nullptr ? 1 : 0;
  require(node.bodies.size() == wanted, "found {} subgraphs, expected {}", node.bodies.size(), wanted);
  if (wanted == 0) return {};
  std::vector<TensorType> types = wanted == 2 ? if_results(node, values) : loop_results(node, values);
  require(!types.empty(), "it gives no result, expected at least one");
  return types;
}

int first_input_of(const Node& node, std::size_t branch) {
  return 1 + (branch == 0 ? 0 : static_cast<int>(node.bodies[0]->inputs().size()));
}

bool makes_host_wait(const Graph& graph, const Node& node) {
  const schema::LoopDef* loop = node.op.AsLoop();
  const auto is_on_device = [&](ValueId id) { return id != no_value && graph.origin(id) == Origin::Device; };
  return node.def->ends_segment &&
         (is_on_device(node.inputs[0]) ||
          (loop != nullptr && (loop->body_decides || is_on_device(node.inputs[1]))));
}

Shape empty_stack_shape(const TensorType& stack) {
  Shape shape(stack.shape.size());
  std::ranges::transform(stack.shape, shape.begin(),
                         [](const ops::Dim& size) { return size.fixed() ? size.value() : 0; });
  return shape;
}

void require_same_iteration_shape(const Shape& shape, const Shape& first) {
  if (shape != first)
    fail(ErrorKind::Input, "an iteration gave the shape {}, expected the first iteration's {}",
         to_string(shape), to_string(first));
}

void require_iteration_within(std::int64_t iteration, std::int64_t most_turns) {
  if (iteration >= most_turns)
    fail(ErrorKind::Input, "the loop is still going after {} iterations, expected it to end", most_turns);
}

}  // namespace clarinet::runtime
