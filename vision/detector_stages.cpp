#include "clarinet/detector_stages.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "base/fail.hpp"

namespace clarinet::stages {
namespace {

using namespace schema;

constexpr float infinity = std::numeric_limits<float>::infinity();

Value sizes_of(Builder& builder, const Value& tensor, const Shape& axes, const std::string& name) {
  return builder.add(GatherDef{},
                     {builder.add(ShapeOfDef{}, {tensor}, name + "/shape"), builder.integers(axes)}, name);
}

Detections suppressed(Builder& builder, const BatchedNmsDef& op, const std::vector<Value>& inputs,
                      const std::string& name) {
  const std::vector<Value> outputs = builder.add_node(
      Builder::to_union(op), inputs, name + "/suppress",
      {name + "/boxes", name + "/scores", name + "/labels", name + "/images", name + "/count"});
  return {outputs[0], outputs[1], outputs[2], outputs[3], outputs[4]};
}

/// Each [N,k,L], the boxes with a last axis of 4.
struct Chosen {
  Value boxes;
  Value scores;
  Value numbers;
};

Chosen best_of_levels(Builder& builder, const Image& image, const std::vector<Value>& scores,
                      const std::vector<Value>& deltas, const LevelOptions& options,
                      const std::string& name) {
  std::vector<Value> maps = scores;
  maps.insert(maps.end(), deltas.begin(), deltas.end());
  const std::vector<Value> best = builder.add_node(Builder::to_union(options.choice), maps, name + "/top_k");
  std::vector<Value> anchor_inputs{image.padded, best[2]};
  if (options.choice.classes > 1) {
    const Value classes = builder.constant(Tensor::of<std::int32_t>({}, {options.choice.classes}));
    anchor_inputs[1] = builder.add(Function::Div, {best[2], classes}, name + "/numbers");
  }
  anchor_inputs.insert(anchor_inputs.end(), scores.begin(), scores.end());
  const Value anchors = builder.add(options.anchors, anchor_inputs, name + "/anchors");
  return {builder.add(options.coding, {anchors, best[1], image.size}, name + "/decode"),
          options.are_logits ? builder.add(Function::Sigmoid, {best[0]}, name + "/sigmoid") : best[0],
          best[2]};
}

}  // namespace

Image add_image(Builder& builder, const Value& images, const ImageOptions& options, const std::string& name) {
  Image image{.original_size = sizes_of(builder, images, {2, 3}, name + "/original_size")};
  image.size = options.fixed_size.empty()
                   ? builder.add(ScaledSizeDef{.min_size = options.min_size, .max_size = options.max_size},
                                 {image.original_size}, name + "/size")
                   : builder.integers(options.fixed_size);
  // Blending and normalising commute, and in this order they are one launch.
  Value result = builder.add(ResizeDef{.axes = {2, 3}, .mode = Interpolation::Linear}, {images, image.size},
                             name + "/scale");
  const auto by_channel = [&](const std::vector<float>& values) {
    return builder.constant(Tensor::of({std::ssize(values), 1, 1}, values));
  };
  result = builder.add(Function::Sub, {result, by_channel(options.mean)}, name + "/mean");
  image.padded = builder.add(Function::Div, {result, by_channel(options.deviation)}, name + "/deviation");
  require(options.multiple >= 1, "the sides are to be multiples of {}, expected at least 1",
          options.multiple);
  if (options.multiple == 1) return image;

  const auto compute = [&](Function function, const Value& x, const Value& y) {
    return builder.add(function, {x, y}, name + "/padding");
  };
  const Value multiple = builder.integers({options.multiple});
  const Value blocks = compute(
      Function::Div, compute(Function::Add, image.size, builder.integers({options.multiple - 1})), multiple);
  const Value padding = compute(Function::Sub, compute(Function::Mul, blocks, multiple), image.size);
  const Value pads = builder.add(ConcatDef{}, {builder.integers(Shape(6)), padding}, name + "/pads");
  image.padded = builder.add(PadDef{}, {image.padded, pads}, name + "/pad");
  return image;
}

Detections add_proposals(Builder& builder, const Image& image, const std::vector<Value>& logits,
                         const std::vector<Value>& deltas, const ProposalOptions& options,
                         const std::string& name) {
  const LevelOptions levels{
      .anchors = options.anchors, .choice = {.k = options.per_level}, .coding = options.coding};
  const Chosen chosen = best_of_levels(builder, image, logits, deltas, levels, name);
  // A device may take a subnormal threshold for 0.
  const BatchedNmsDef op{
      .iou_threshold = options.iou_threshold,
      .score_threshold = options.least_score > 0 ? std::nextafter(options.least_score, -infinity) : -infinity,
      .min_size = options.min_size,
      .max_detections = options.most,
      .ties = Ties::ByGroup};
  return suppressed(builder, op, {chosen.boxes, chosen.scores}, name);
}

Detections add_level_boxes(Builder& builder, const Image& image, const std::vector<Value>& scores,
                           const std::vector<Value>& deltas, const LevelOptions& options,
                           const std::string& name) {
  const Chosen chosen = best_of_levels(builder, image, scores, deltas, options, name);
  const auto as_rows = [&](const Value& value, const Shape& shape) {
    return builder.add(ReshapeDef{}, {value, builder.integers(shape)}, name + "/rows");
  };
  // Each box is a candidate of its own class alone.
  std::vector<std::int32_t> all(options.choice.classes);
  std::iota(all.begin(), all.end(), 0);
  const Value count = builder.constant(Tensor::of<std::int32_t>({}, {options.choice.classes}));
  const Value labels =
      builder.add(Function::Mod, {as_rows(chosen.numbers, {0, -1, 1}), count}, name + "/labels");
  const Value is_own = builder.add(
      Function::Equal, {labels, builder.constant(Tensor::of({std::ssize(all)}, all))}, name + "/own");
  const Value none =
      builder.constant(Tensor::of<float>({}, {-infinity}).cast(builder.info(chosen.scores).dtype));
  const Value by_class =
      builder.add(WhereDef{}, {is_own, as_rows(chosen.scores, {0, -1, 1}), none}, name + "/by_class");
  return suppressed(builder, options.suppression, {as_rows(chosen.boxes, {0, -1, 1, 4}), by_class}, name);
}

Detections add_refined_boxes(Builder& builder, const Value& logits, const Value& deltas,
                             const Detections& proposals, const Value& map, const Value& size,
                             const ClassOptions& options, const std::string& name) {
  const Value by_class =
      builder.add(ReshapeDef{}, {deltas, builder.integers({0, builder.info(logits).shape.back().size, 4})},
                  name + "/deltas");
  const Value starts = builder.add(UnsqueezeDef{.axes = {1}}, {proposals.boxes}, name + "/starts");
  const Value boxes = builder.add(options.coding, {starts, by_class, size}, name + "/decode");
  const Value scores = builder.add(SoftmaxDef{}, {logits}, name + "/softmax");
  return suppressed(
      builder, options.suppression,
      {boxes, scores, proposals.images, sizes_of(builder, map, {0}, name + "/batch"), proposals.count}, name);
}

Detections add_prior_boxes(Builder& builder, const Value& logits, const Value& deltas, const Value& priors,
                           const Value& size, const ClassOptions& options, const std::string& name) {
  const Value boxes = builder.add(options.coding, {priors, deltas, size}, name + "/decode");
  const Value shared = builder.add(UnsqueezeDef{.axes = {2}}, {boxes}, name + "/shared");
  return suppressed(builder, options.suppression,
                    {shared, builder.add(SoftmaxDef{}, {logits}, name + "/softmax")}, name);
}

Value add_rescaled_boxes(Builder& builder, const Value& boxes, const Image& image, const std::string& name) {
  const auto by_corner = [&](const Value& size) {
    return builder.add(CastDef{},
                       {builder.add(GatherDef{}, {size, builder.integers({1, 0, 1, 0})}, name + "/size")},
                       name + "/size");
  };
  const Value ratios =
      builder.add(Function::Div, {by_corner(image.original_size), by_corner(image.size)}, name + "/ratios");
  return builder.add(Function::Mul, {boxes, ratios}, name);
}

}  // namespace clarinet::stages
