#pragma once

#include "runtime/graph/graph.hpp"

// What the host works out about one node. The same steps serve compiling, where sizes may be names, and
// planning.
namespace clarinet::runtime {

void check_limits(const ops::TensorType& type);

/// Whether a tensor is small enough for shape arithmetic.
bool is_small(const ops::TensorType& type);

void set_contents(ops::Value& value, const Tensor& contents);

/// Validates the node's inputs and attributes.
std::vector<ops::TensorType> output_types(const ops::Node& node, const Values& values);

/// Sets the outputs' types and shapes to those.
void infer_types(const Node& node, Values& values);

/// About how many steps the operator's reference takes: at least one for each result. Infinite unless all
/// sizes are fixed.
double host_work(const Node& node, const Values& values);

/// The outputs by the operator's reference, from inputs that have contents.
std::vector<Tensor> reference_results(const Node& node, const Values& values);

/// Sets the outputs' contents to those results.
void evaluate(const Node& node, Values& values);

/// Sets the elements of small integer outputs, as far as they are known. Says whether all are numbers, in
/// which case it sets the contents too.
bool infer_elements(const Node& node, Values& values);

/// Gives the inputs these shapes, after checking them against the model's.
void bind_inputs(const Graph& graph, const std::vector<Shape>& shapes, Values& values);

}  // namespace clarinet::runtime
