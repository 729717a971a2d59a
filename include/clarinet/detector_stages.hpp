#pragma once

#include "clarinet/builder.hpp"

// The steps between a torchvision detector's dense layers, as pieces of a model. Every way to a detector goes
// through these, so all give the same graph. `name` starts the names of the nodes.
namespace CLARINET_API clarinet {
namespace stages {

using Value = Builder::Value;

/// Names the options that are attributes of the stage in ONNX's domain "clarinet".
#define CLARINET_ATTRIBUTES(...)                          \
  static constexpr const char* attributes = #__VA_ARGS__; \
  auto attribute_values() { return std::tie(__VA_ARGS__); }

struct ImageOptions {
  /// For each channel.
  std::vector<float> mean = {0.485F, 0.456F, 0.406F};
  std::vector<float> deviation = {0.229F, 0.224F, 0.225F};
  int min_size = 800;
  int max_size = 1333;
  /// A height and a width, which replace the two above.
  Shape fixed_size = {};
  /// The sides are padded with zeros to a multiple of this.
  int multiple = 32;
  CLARINET_ATTRIBUTES(mean, deviation, min_size, max_size, fixed_size, multiple)
};

struct Image {
  Value padded;
  /// Each a height and a width: after scaling, and as given.
  Value size;
  Value original_size;
};

/// Scales, normalises and pads images [N,3,H,W].
Image add_image(Builder& builder, const Value& images, const ImageOptions& options,
                const std::string& name = "image");

/// Rows packed across images, of which `count` are in use.
struct Detections {
  Value boxes;
  Value scores;
  Value labels;
  Value images;
  Value count;
};

struct ProposalOptions {
  schema::AnchorsDef anchors;
  int per_level = 1000;
  int most = 1000;
  float iou_threshold = 0.7F;
  /// The least score that is kept.
  float least_score = 0;
  float min_size = 1e-3F;
  schema::DecodeBoxesDef coding = {};
  CLARINET_ATTRIBUTES(anchors.sizes, anchors.ratios, per_level, most, iou_threshold, least_score, min_size,
                      coding.weights, coding.max_log_size)
};

/// From each pyramid level's objectness [N,A,H,W] and deltas [N,4A,H,W]. The labels are the levels.
Detections add_proposals(Builder& builder, const Image& image, const std::vector<Value>& logits,
                         const std::vector<Value>& deltas, const ProposalOptions& options,
                         const std::string& name = "proposals");

struct ClassOptions {
  schema::DecodeBoxesDef coding = {.weights = {10, 10, 5, 5}};
  schema::BatchedNmsDef suppression = {.score_threshold = 0.05F, .min_size = 1e-2F, .background = 0};
  CLARINET_ATTRIBUTES(coding.weights, coding.max_log_size, suppression.iou_threshold,
                      suppression.score_threshold, suppression.min_size, suppression.top_k,
                      suppression.max_detections, suppression.ties)
};

/// R-CNN's last step, from logits [R,C] and deltas [R,4C] for the proposals. `map` is any tensor of the
/// batch.
Detections add_refined_boxes(Builder& builder, const Value& logits, const Value& deltas,
                             const Detections& proposals, const Value& map, const Value& size,
                             const ClassOptions& options, const std::string& name = "detections");

/// SSD's last step, from logits [N,P,C] and deltas [N,P,4] for the priors [P,4].
Detections add_prior_boxes(Builder& builder, const Value& logits, const Value& deltas, const Value& priors,
                           const Value& size, const ClassOptions& options,
                           const std::string& name = "detections");

struct LevelOptions {
  schema::AnchorsDef anchors = {};
  schema::TopKPerLevelDef choice = {};
  /// Whether a score is the sigmoid of what the maps hold.
  bool are_logits = true;
  schema::DecodeBoxesDef coding = {};
  schema::BatchedNmsDef suppression = {.score_threshold = 0.05F};
};

/// RetinaNet's and FCOS's last step, from each pyramid level's scores [N,A*C,H,W] and deltas [N,4A,H,W].
Detections add_level_boxes(Builder& builder, const Image& image, const std::vector<Value>& scores,
                           const std::vector<Value>& deltas, const LevelOptions& options,
                           const std::string& name = "detections");

/// Moves boxes from the scaled image to the original.
Value add_rescaled_boxes(Builder& builder, const Value& boxes, const Image& image,
                         const std::string& name = "boxes");

}  // namespace stages
}  // namespace CLARINET_API clarinet
