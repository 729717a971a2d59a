#pragma once

#include "clarinet/model.hpp"

// Link clarinet::onnx.
namespace clarinet {

struct ImportOptions {
  /// For the model's image input, which is its first of rank 3 or 4.
  std::optional<Preprocessing> preprocessing = std::nullopt;
  std::vector<std::string> class_names = {};
  /// Stores large f32 weights as f16, which halves the file. The model still computes in f32.
  bool half_weights = false;
};

/// Weights may lie in other files, but only inside the model's folder.
Model import_onnx(const std::filesystem::path& path, const ImportOptions& options = {});

}  // namespace clarinet
