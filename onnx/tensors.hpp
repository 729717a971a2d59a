#pragma once

#include <onnx/onnx_pb.h>

#include <map>

#include "base/files.hpp"
#include "clarinet/tensor.hpp"

namespace clarinet::importer {

/// Doubles and bfloats count as f32. Throws for a type that clarinet lacks.
DType dtype_from_onnx(std::int64_t type);

/// Reads ONNX's tensors, wherever they keep their data.
class TensorReader {
 public:
  using OnFile = std::function<void(const std::filesystem::path&)>;

  explicit TensorReader(std::filesystem::path model_path, OnFile on_file = nullptr)
      : model_path_{std::move(model_path)}, on_file_{std::move(on_file)} {}

  /// Takes the data out of `proto`, so that weights are never held twice.
  Tensor take(onnx::TensorProto& proto);
  Tensor take(onnx::SparseTensorProto& proto);

 private:
  Bytes external_data(const onnx::TensorProto& proto);

  std::filesystem::path model_path_;
  OnFile on_file_;
  std::map<std::string, Bytes> files_;
};

}  // namespace clarinet::importer
