#pragma once

#include <onnxruntime_cxx_api.h>

#include <set>

#include "clarinet/onnx.hpp"

// The parts of the execution provider.
namespace clarinet::integrations {

/// The 24 of 1.24, for the ONNX Runtime that loaded this library.
inline long host_release = 0;

/// Some of a graph's nodes in topological order, with the values that cross their border. Constants are
/// inside.
struct Partition {
  std::vector<Ort::ConstNode> nodes;
  std::vector<Ort::ConstValueInfo> inputs;
  std::vector<Ort::ConstValueInfo> constants;
  std::vector<Ort::ConstValueInfo> outputs;
  std::optional<Model> model;
};

/// The largest parts of a graph that clarinet imports, each with its model. `on_left` is told why each other
/// node is left out.
std::vector<Partition> partitions_of(const Ort::ConstGraph& graph,
                                     const std::function<void(const std::string&)>& on_left);

/// The contents of an ONNX file. Its nodes are named by name_of().
std::string to_onnx(const Partition& partition, const Ort::ConstGraph& graph);

/// The node's own name, or else its first output's.
std::string name_of(const Ort::ConstNode& node);

/// Nothing for a type that clarinet's inputs and outputs cannot have.
std::optional<DType> dtype_of(ONNXTensorElementDataType type);

}  // namespace clarinet::integrations
