#pragma once

#include "runtime/graph/graph.hpp"

// How If and Loop pass tensors to and from their graphs. The executor and the host's run both follow this.
namespace clarinet::runtime {

/// The attributes that say which of the model's graphs a node runs.
std::vector<int*> graph_numbers(schema::OpUnion& op);

/// Checks that a node's inputs and bodies fit each other, and gives the types of its outputs. Empty without
/// bodies.
std::vector<ops::TensorType> results_of(const Node& node, const Values& values);

/// Where the inputs of one of an If's branches start among the node's.
int first_input_of(const Node& node, std::size_t branch);

/// Whether the host must read a count or a condition from the device to run this node.
bool makes_host_wait(const Graph& graph, const Node& node);

/// The shape of a stacked output after no iteration.
Shape empty_stack_shape(const ops::TensorType& stack);
void require_same_iteration_shape(const Shape& shape, const Shape& first);
void require_iteration_within(std::int64_t iteration, std::int64_t most_turns);

}  // namespace clarinet::runtime
