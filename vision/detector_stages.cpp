#include "clarinet/detector_stages.hpp"

#include <cmath>
#include <numeric>

#include "base/emitter.hpp"
#include "base/fail.hpp"

namespace clarinet::stages {
namespace {

using namespace schema;

Detections suppressed(Emitter& out, const BatchedNmsDef& op, const std::vector<Value>& inputs) {
  const std::vector<Value> outputs = out.add_all(op, inputs);
  return {outputs[0], outputs[1], outputs[2], outputs[3], outputs[4]};
}

Expression i32(Emitter& out, int number) {
  return out.with(out.builder().constant(Tensor::of<std::int32_t>({}, {number})));
}

/// The boxes, scores and anchor numbers, each [N,k,L], the boxes with a last axis of 4.
std::array<Value, 3> best_of_levels(Emitter& out, const Image& image, const std::vector<Value>& scores,
                                    const std::vector<Value>& deltas, const LevelOptions& options) {
  std::vector<Value> maps = scores;
  maps.append_range(deltas);
  const std::vector<Value> best = out.add_all(options.choice, maps);
  std::vector<Value> anchor_inputs{image.padded, best[2]};
  if (options.choice.classes > 1) anchor_inputs[1] = out.with(best[2]) / i32(out, options.choice.classes);
  anchor_inputs.append_range(scores);
  return {out.add(options.coding, {out.add(options.anchors, anchor_inputs), best[1], image.size}),
          options.are_logits ? out.add(Function::Sigmoid, {best[0]}) : best[0], best[2]};
}

}  // namespace

Image add_image(Builder& builder, const Value& images, const ImageOptions& options, const std::string& name) {
  require(options.multiple >= 1, "the sides are to be multiples of {}, expected at least 1",
          options.multiple);
  Emitter out{builder, name};
  const Value original = out.gather(out.shape_of(images), out.vector({2, 3}));
  const ScaledSizeDef scaling{.min_size = options.min_size, .max_size = options.max_size};
  const Expression size =
      options.fixed_size.empty() ? out.add(scaling, {original}) : out.vector(options.fixed_size);
  // Blending and normalising commute, and in this order they are one launch.
  const Expression scaled = out.add(ResizeDef{.axes = {2, 3}, .mode = Interpolation::Linear}, {images, size});
  const Value result = (scaled - out.by_channel(options.mean)) / out.by_channel(options.deviation);
  if (options.multiple == 1) return {result, size, original};
  const Value padding = (size + (options.multiple - 1)) / options.multiple * options.multiple - size;
  return {out.add(PadDef{}, {result, out.joined({out.vector(Shape(6)), padding})}), size, original};
}

Detections add_proposals(Builder& builder, const Image& image, const std::vector<Value>& logits,
                         const std::vector<Value>& deltas, const ProposalOptions& options,
                         const std::string& name) {
  Emitter out{builder, name};
  const auto [boxes, scores, numbers] = best_of_levels(
      out, image, logits, deltas,
      {.anchors = options.anchors, .choice = {.k = options.per_level}, .coding = options.coding});
  // A device may take a subnormal threshold for 0.
  const BatchedNmsDef op{
      .iou_threshold = options.iou_threshold,
      .score_threshold = options.least_score > 0 ? std::nextafter(options.least_score, -INFINITY) : -INFINITY,
      .min_size = options.min_size,
      .max_detections = options.most,
      .ties = Ties::ByGroup};
  return suppressed(out, op, {boxes, scores});
}

Detections add_level_boxes(Builder& builder, const Image& image, const std::vector<Value>& scores,
                           const std::vector<Value>& deltas, const LevelOptions& options,
                           const std::string& name) {
  Emitter out{builder, name};
  const auto [boxes, best, numbers] = best_of_levels(out, image, scores, deltas, options);
  const auto as_rows = [&](const Value& value, const Shape& shape) {
    return out.add(ReshapeDef{}, {value, out.vector(shape)});
  };
  // Each box is a candidate of its own class alone.
  std::vector<std::int32_t> all(options.choice.classes);
  std::ranges::iota(all, 0);
  const Value is_own = equal(as_rows(numbers, {0, -1, 1}) % i32(out, options.choice.classes),
                             out.with(builder.constant(Tensor::of({std::ssize(all)}, all))));
  const Value by_class = out.where(is_own, as_rows(best, {0, -1, 1}), out.number(-INFINITY, best));
  return suppressed(out, options.suppression, {as_rows(boxes, {0, -1, 1, 4}), by_class});
}

Detections add_refined_boxes(Builder& builder, const Value& logits, const Value& deltas,
                             const Detections& proposals, const Value& map, const Value& size,
                             const ClassOptions& options, const std::string& name) {
  Emitter out{builder, name};
  const Value by_class =
      out.add(ReshapeDef{}, {deltas, out.vector({0, builder.info(logits).shape.back().size, 4})});
  const Value boxes = out.add(options.coding, {out.unsqueeze(proposals.boxes, {1}), by_class, size});
  return suppressed(
      out, options.suppression,
      {boxes, out.add(SoftmaxDef{}, {logits}), proposals.images, out.size_of(map, 0), proposals.count});
}

Detections add_prior_boxes(Builder& builder, const Value& logits, const Value& deltas, const Value& priors,
                           const Value& size, const ClassOptions& options, const std::string& name) {
  Emitter out{builder, name};
  const Value shared = out.unsqueeze(out.add(options.coding, {priors, deltas, size}), {2});
  return suppressed(out, options.suppression, {shared, out.add(SoftmaxDef{}, {logits})});
}

Value add_rescaled_boxes(Builder& builder, const Value& boxes, const Image& image, const std::string& name) {
  Emitter out{builder, name};
  const auto by_corner = [&](const Value& size) {
    return out.as(DType::F32, out.gather(size, out.vector({1, 0, 1, 0})));
  };
  return out.with(boxes) * (by_corner(image.original_size) / by_corner(image.size));
}

}  // namespace clarinet::stages
