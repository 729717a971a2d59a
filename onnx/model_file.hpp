#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>

namespace clarinet::importer {

/// Refuses a model with too many nodes, or with graphs nested too deeply, before it is unpacked.
onnx::ModelProto read_model_file(const std::filesystem::path& path);

}  // namespace clarinet::importer
