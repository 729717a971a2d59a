#pragma once

#include <onnx/onnx_pb.h>

#include <map>

#include "base/files.hpp"
#include "clarinet/tensor.hpp"

namespace clarinet::importer {

/// Doubles count as f32. Throws for a type that clarinet lacks.
DType dtype_from_onnx(std::int64_t type);

/// Reads ONNX's tensors, wherever they keep their data.
class TensorReader {
 public:
  explicit TensorReader(std::filesystem::path model_path) : model_path_{std::move(model_path)} {}

  /// Takes the data out of `proto`, so that weights are never held twice.
  Tensor take(onnx::TensorProto& proto);

 private:
  Bytes external_data(const onnx::TensorProto& proto);

  std::filesystem::path model_path_;
  std::map<std::string, Bytes> files_;
};

}  // namespace clarinet::importer
