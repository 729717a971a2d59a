#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "base/conventions.hpp"
#include "base/fail.hpp"

// What the makers of models leave in an ONNX file, or beside it, about photos and results.
namespace clarinet::importer {

struct Export {
  std::filesystem::path path;
  std::map<std::string, std::string> metadata;
  TensorInfo image;
  std::vector<TensorInfo> outputs;
  /// Whether it has the input orig_target_sizes.
  bool takes_sizes = false;
  /// Called for each other file that is read.
  std::function<void(const std::filesystem::path&)> on_file;

  bool has_output(std::string_view name) const {
    return std::ranges::contains(outputs, name, &TensorInfo::name);
  }
};

/// Each gives nothing for another maker's file, and throws for a description that it cannot follow.
std::optional<Conventions> ultralytics_conventions(const Export& model);
std::optional<Conventions> hugging_face_conventions(const Export& model);

Conventions makers_conventions(const Export& model);

/// From an object whose keys are labels. A label that it lacks is called by its number.
std::vector<std::string> names_by_label(const nlohmann::json& names, std::int64_t count = 0);

}  // namespace clarinet::importer
