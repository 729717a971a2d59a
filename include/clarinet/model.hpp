#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "clarinet/types.hpp"

namespace CLARINET_API clarinet {

using Preprocessing = schema::PreprocessingDef;

/// One of a model's inputs or outputs.
struct TensorInfo {
  std::string name;
  DType dtype = DType::F32;
  /// A named axis of an output holds a formula of the inputs' names.
  std::vector<Axis> shape;
  Format format = Format::Bfyx;
  /// How a photo becomes this input, if the model says.
  std::optional<Preprocessing> preprocessing = std::nullopt;
  Role role = Role::None;
  /// Whether an output comes straight from a linear layer, and so holds no probabilities.
  bool holds_logits = false;
};

/// What a model makes of a photo, by its outputs' roles or its head.
enum class Task : std::uint8_t { Other, Classification, Detection, ClassMap, DepthMap };

/// A verified model. It is immutable, and copies share it.
class Model {
 public:
  struct Contents;

  /// Reads the JSON form if the name ends in .json, and else the binary form.
  static Model load(const std::filesystem::path& path);
  static Model from_bytes(std::span<const std::byte> bytes);
  static Model from_json(const std::string& text);

  /// Chooses the form as load() does. A file of that name is replaced whole or not at all.
  void save(const std::filesystem::path& path) const;
  std::span<const std::byte> bytes() const;
  /// Every number is exact, so from_json() gives the same model.
  std::string to_json() const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const std::vector<std::string>& class_names() const;
  /// Of a classifier, or of a detector with its background, if the graph shows it.
  std::optional<std::int64_t> class_count() const;
  Task task() const;

  explicit Model(std::shared_ptr<const Contents> contents) : contents_{std::move(contents)} {}
  const Contents& internal() const { return *contents_; }

 private:
  std::shared_ptr<const Contents> contents_;
};

}  // namespace CLARINET_API clarinet
