#pragma once

#include <functional>

#include "clarinet/heads.hpp"
#include "clarinet/recognise.hpp"
#include "clarinet/tensor.hpp"

// Link clarinet::onnx.
namespace CLARINET_API clarinet {

struct ImportOptions {
  /// These two and `head` are those of a Description, over what the model's maker has left in and beside the
  /// file.
  std::optional<Preprocessing> preprocessing = std::nullopt;
  std::vector<std::string> class_names = {};
  /// Stores large f32 weights as f16, which halves the file. The model still computes in f32.
  bool half_weights = false;
  RecognitionOptions recognition = {};
  /// The names that runs will feed. An initialiser that the file also lists as an input stays a constant
  /// unless it is among them.
  std::vector<std::string> inputs = {};
  /// Called for each other file that the model's weights or description are read from.
  std::function<void(const std::filesystem::path&)> on_data_file = nullptr;
  std::string head = {};
};

/// Weights may lie in other files, but only inside the model's folder.
Model import_onnx(const std::filesystem::path& path, const ImportOptions& options = {});

/// The same for a model in memory, which must hold all its weights.
Model import_onnx_bytes(std::span<const std::byte> bytes, const ImportOptions& options = {});

/// Imports a file whose name ends in .onnx, and loads any other.
Model open_model(const std::filesystem::path& path, const RecognitionOptions& options = {});
/// Whether open_model() imports this file.
bool is_onnx(const std::filesystem::path& path);

/// The operators that it accepts. Those of another domain than ONNX's own are written domain.Name.
std::vector<std::string> onnx_operators();

/// A .pb file, as in ONNX's test data.
Tensor load_onnx_tensor(const std::filesystem::path& path);

}  // namespace CLARINET_API clarinet
