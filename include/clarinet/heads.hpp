#pragma once

#include "clarinet/model.hpp"

// What a model states about photos: how one becomes its input, and how its outputs become results.
namespace CLARINET_API clarinet {

inline constexpr const char* known_heads = "yolo, yolov5, yolox, detr, rtdetr, rfdetr or none";

/// Each part that is given replaces what the model, or its maker, states.
struct Description {
  /// For the model's image input, which is its first of rank 3 or 4. A size of 0, a crop fraction of 1, and
  /// what is empty or unset stay as they are.
  std::optional<Preprocessing> preprocessing = std::nullopt;
  std::vector<std::string> class_names = {};
  /// One of known_heads. It brings its makers' preprocessing to a model that states none.
  std::string head = {};
};

Model described(const Model& model, const Description& description);

/// The same model, which also gives the detections of its head, in the pixels of its input. One whose outputs
/// are detections already is returned as it is.
Model with_head(const Model& model);

}  // namespace CLARINET_API clarinet
