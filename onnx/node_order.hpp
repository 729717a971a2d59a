#pragma once

#include <onnx/onnx_pb.h>

namespace clarinet::importer {

/// The graph's nodes in topological order, and otherwise in the file's. A node in a cycle comes before one
/// that it reads.
std::vector<int> node_order(const onnx::GraphProto& graph);

}  // namespace clarinet::importer
