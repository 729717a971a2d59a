// The operators that the executor runs itself, between stretches of launches.
#include "ops/core/op.hpp"

namespace clarinet::ops {
namespace {

void expect_one(const NodeView& node, int input, DType dtype) {
  if (!node.has_input(input)) return;
  node.expect(input, node.input(input).dtype == dtype && !differ(product(node.input(input).shape), 1),
              "one {}", to_string(dtype));
}

/// The bodies' fixed sizes hold outside them too. Their names do not.
std::vector<TensorType> results_of(const NodeView& node) {
  std::vector<TensorType> types = node.node().results;
  for (std::size_t i = 0; i < types.size() && i < node.node().outputs.size(); ++i) {
    for (int axis = 0; axis < types[i].rank(); ++axis) {
      if (!types[i].shape[axis].fixed())
        types[i].shape[axis] = Dim::opaque("size", {node.node().outputs[i], axis});
    }
  }
  return types;
}

std::vector<TensorType> infer_if(const NodeView& node) {
  node.input(0);
  expect_one(node, 0, DType::Bool);
  return results_of(node);
}

std::vector<TensorType> infer_loop(const NodeView& node) {
  expect_one(node, 0, DType::I64);
  expect_one(node, 1, DType::Bool);
  return results_of(node);
}

std::vector<TensorType> infer_readback(const NodeView& node) {
  node.expect(0, below(product(node.input(0).shape), most_small_elements + 1),
              "at most {} values, as it decides sizes", most_small_elements);
  return {node.input(0)};
}

}  // namespace

DEFINE_OPERATOR(Readback) {
  return {.inputs = {.data = {}},
          .semantics = {infer_readback, [](const NodeView& node,
                                           std::span<Tensor> outputs) { outputs[0] = data_of(node, 0); }},
          .ends_segment = true};
}

DEFINE_OPERATOR(If) {
  return {.inputs = {.most = any_number, .data = {}}, .semantics = {infer_if}, .ends_segment = true};
}

DEFINE_OPERATOR(Loop) {
  return {.inputs = {.fewest = 2, .most = any_number, .data = {}},
          .semantics = {infer_loop},
          .ends_segment = true};
}

}  // namespace clarinet::ops
