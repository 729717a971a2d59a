#pragma once

#include "clarinet/session.hpp"
#include "runtime/graph/graph.hpp"

namespace clarinet::runtime {

/// Throws unless these are the names and types of the graph's inputs.
void check_input_types(const Graph& graph, const std::map<std::string_view, DType>& given);

/// The graph's inputs in its own order, after that check.
std::vector<Tensor> ordered_inputs(const Graph& graph, const TensorMap& inputs);

std::vector<Shape> shapes_of(const std::vector<Tensor>& tensors);

using Revision = std::function<Tensor(ValueId, const Tensor&)>;

/// Runs a graph as it was loaded, node by node, on the operators' references. It is the oracle of the tests.
/// Gives every value with its contents. `revise` may change a node's result before any other reads it.
Values values_on_host(const Graph& graph, const TensorMap& inputs, const Revision& revise = {});
/// The same for inputs in the graph's order, giving its outputs.
std::vector<Tensor> run_in_order(const Graph& graph, const std::vector<Tensor>& inputs);

std::int64_t rows_in_use(std::int64_t rows, const Tensor& count);
/// The rows of `tensor` that are in use.
Tensor trimmed(const Tensor& tensor, const Tensor& count);

/// The standard deviation of the finite elements, in which differences from a reference are measured.
double deviation_of(const Tensor& tensor);

/// The first element that is further off than `tolerance` of that deviation, in words. Empty if they agree.
std::string mismatch(const Tensor& found, const Tensor& expected, double tolerance);

}  // namespace clarinet::runtime
