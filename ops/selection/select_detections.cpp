#include "ops/selection/suppression.hpp"

namespace clarinet::ops {
namespace {

using schema::SelectDetectionsDef;

constexpr int labels_input = 2;
constexpr int angles_input = 3;
constexpr int unit = Layout::unit_axis;

const SelectDetectionsDef& op_of(const NodeView& node) { return node.attributes<SelectDetectionsDef>(); }

SuppressionRules rules_of(const NodeView& node) {
  const SelectDetectionsDef& op = op_of(node);
  return {.score_threshold = op.score_threshold,
          .iou_threshold = node.has_input(angles_input) ? 1 : op.iou_threshold,
          .most_kept = op.max_detections,
          .background = std::numeric_limits<int>::min()};
}

Dim per_row(const NodeView& node) { return op_of(node).every_class ? node.input(1).shape[2] : 1; }

std::vector<TensorType> infer(const NodeView& node) {
  const SelectDetectionsDef& op = op_of(node);
  SuppressionRules{.score_threshold = op.score_threshold,
                   .iou_threshold = op.iou_threshold,
                   .most_kept = op.max_detections}
      .check();
  const Dims& scores = node.float_input(1, 3, 3).shape;
  const auto has_rows = [&](const Dims& shape) {
    return !differ(shape[0], scores[0]) && !differ(shape[1], scores[1]);
  };
  const Dims& boxes = node.float_input(0, 3, 3).shape;
  node.expect(1, scores[2] != 0, "at least one class");
  node.expect(0, has_rows(boxes) && !differ(boxes[2], 4), "4 values for each row of {}", to_string(scores));
  for (const int input : {labels_input, angles_input}) {
    if (!node.has_input(input)) continue;
    node.expect(input, node.input(input).rank() == 2 && has_rows(node.input(input).shape),
                "one value for each row of {}", to_string(scores));
    node.expect(1, input == labels_input ? scores[2] == 1 : !op.every_class, "one candidate for each row");
  }
  const Dim rows = scores[0] * op.max_detections;
  return {{DType::F32, {rows, 4}}, {DType::F32, {rows}}, {DType::I64, {rows}},
          {DType::I32, {rows}},    {DType::I32, {1}},    {DType::I32, {rows, 2}}};
}

/// ProbIoU: one less the Hellinger distance between two boxes' Gaussians.
double probable_overlap(const std::array<Box, 2>& boxes, const std::array<double, 2>& angles) {
  constexpr double tiny = 1e-7;
  double xx = 0;
  double yy = 0;
  double xy = 0;
  double root_of_determinants = 1;
  for (int i = 0; i < 2; ++i) {
    const double along = std::pow(boxes[i][2] - boxes[i][0], 2) / 12;
    const double across = std::pow(boxes[i][3] - boxes[i][1], 2) / 12;
    const double turned = (along - across) * std::pow(std::sin(angles[i]), 2);
    xx += along - turned;
    yy += across + turned;
    xy += (along - across) * std::sin(2 * angles[i]) / 2;
    root_of_determinants *= std::sqrt(along * across);
  }
  const auto apart = [&](int axis) {
    return (boxes[0][axis] + boxes[0][2 + axis] - boxes[1][axis] - boxes[1][2 + axis]) / 2.0;
  };
  const double joint = xx * yy - xy * xy;
  const double distance =
      (xx * apart(1) * apart(1) + yy * apart(0) * apart(0) - 2 * xy * apart(0) * apart(1)) /
          (4 * (joint + tiny)) +
      std::log(joint / (4 * root_of_determinants + tiny) + tiny) / 2;
  return 1 - std::sqrt(1 - std::exp(-std::clamp(distance, tiny, 100.0)) + tiny);
}

std::vector<Detection> candidates_of(const NodeView& node, std::int64_t image) {
  const Tensor& scores = data_of(node, 1);
  const std::int64_t rows = scores.shape()[1];
  const std::int64_t classes = scores.shape()[2];
  std::vector<Detection> candidates;
  for (std::int64_t row = image * rows; row < (image + 1) * rows; ++row) {
    Box box = box_at(data_of(node, 0), 4 * row);
    if (op_of(node).centred)
      box = {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
    for (std::int64_t label = 0; label < classes; ++label) {
      const float score = float_at(scores, row * classes + label);
      if (label == 0 || op_of(node).every_class)
        candidates.push_back({std::ssize(candidates), label, score, box});
      Detection& last = candidates.back();
      if (score > last.score || std::isnan(last.score))
        std::tie(last.score, last.group) = std::pair{score, label};
      if (node.has_input(labels_input)) last.group = data_of(node, labels_input).integer(row);
    }
  }
  if (!node.has_input(angles_input) || op_of(node).iou_threshold == 1) return candidates;
  std::erase_if(candidates,
                [&](const Detection& each) { return !(each.score > op_of(node).score_threshold); });
  const auto angle = [&](const Detection& each) {
    return data_of(node, angles_input).real(image * rows + each.row);
  };
  std::vector<Detection> spared;
  std::ranges::copy_if(candidates, std::back_inserter(spared), [&](const Detection& own) {
    return std::ranges::none_of(candidates, [&](const Detection& rival) {
      return rival.group == own.group &&
             std::pair{-rival.score, rival.row} < std::pair{-own.score, own.row} &&
             probable_overlap({own.box, rival.box}, {angle(own), angle(rival)}) >= op_of(node).iou_threshold;
    });
  });
  return spared;
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  std::int64_t count = 0;
  std::ranges::fill(outputs[3].values<std::int32_t>(), -1);
  for (std::int64_t image = 0; image < data_of(node, 1).shape()[0]; ++image) {
    for (const Detection& kept : suppress(candidates_of(node, image), rules_of(node))) {
      outputs[5].set_integer(2 * count, image);
      outputs[5].set_integer(2 * count + 1, kept.row / per_row(node).value());
      set_row(outputs, count++, kept, image);
    }
  }
  outputs[4].set_integer(0, count);
}

/// The launches of one node. With no recorder, their scratch is only an example.
struct Stages {
  Stages(const NodeView& node, Recorder* recorder) {
    const Dims& given = node.input(1).shape;
    const auto scratch = [&](DType dtype, std::int64_t columns) {
      const Dims shape{given[0], given[1] * per_row(node), 1, columns};
      return recorder != nullptr ? recorder->scratch(dtype, shape)
                                 : DeviceTensor{.dtype = dtype, .layout = Layout::row_major(shape)};
    };
    const auto by_row = [&](int input) { return node.input(input).device.picked({0, 1, unit, unit}); };
    const DeviceTensor classes = scratch(DType::I32, 1);
    suppression = {.boxes = scratch(DType::F32, 4),
                   .scores = scratch(DType::F32, 1),
                   .rows = at_rank_4(node.output(0).device),
                   .classes = classes,
                   .per_row = per_row(node)};
    for (const int i : {4, 1, 2, 3, 5}) suppression.other_outputs.push_back(node.output(i).device);
    listing = {.inputs = {{"SCORES", node.input(1).device.picked({0, 1, 2, unit})},
                          {"BOXES", node.input(0).device.picked({0, 1, unit, 2})}},
               .other_outputs = {{"CORNERS", suppression.boxes}, {"CLASSES", classes}},
               .epilogue = {suppression.scores}};
    if (node.has_input(labels_input)) listing.inputs.emplace_back("LABELS", by_row(labels_input));
    if (!node.has_input(angles_input) || op_of(node).iou_threshold == 1) return;
    suppression.scores = scratch(DType::F32, 1);
    rotated = {.inputs = {{"SCORES", listing.epilogue.output},
                          {"BOXES", suppression.boxes},
                          {"CLASSES", classes},
                          {"ANGLES", by_row(angles_input)}},
               .epilogue = {suppression.scores},
               .parameters = Thresholds{op_of(node).score_threshold, op_of(node).iou_threshold},
               .partition_work = given[1],
               .partition_work_adjacent = true,
               .partition_size = 32};
  }

  Job listing;
  std::optional<Job> rotated;
  SuppressionTensors suppression;
};

Kernel prepare(const NodeView& node, Setup& setup, const Selector& selector) {
  const Stages example{node, nullptr};
  const JobKernel listing{job_program(kernels::list_candidates, setup)
                              .define("EVERY_CLASS", op_of(node).every_class)
                              .define("CENTRED", op_of(node).centred)
                              .define("HAS_LABELS", node.has_input(labels_input)),
                          example.listing, plain_walk(), setup};
  std::optional<JobKernel> rotated;
  if (example.rotated) {
    Program program = selector.works_together() ? job_program(kernels::suppress_rotated, setup)
                                                : Program{kernels::suppress_rotated, 1};
    rotated.emplace(program.define("COOPERATE", selector.works_together()), *example.rotated, plain_walk(),
                    setup);
  }
  return [listing, rotated, suppression = Suppression{example.suppression, rules_of(node), selector, setup}](
             const NodeView& planned, PlanRecorder& recorder) {
    const Stages stages{planned, &recorder};
    listing.record(stages.listing, recorder);
    if (rotated && stages.rotated) rotated->record(*stages.rotated, recorder);
    suppression.record(stages.suppression, rules_of(planned), recorder);
  };
}

void set_thresholds(schema::OpUnion& attributes, const DetectionOptions& options) {
  SelectDetectionsDef& op = *attributes.AsSelectDetections();
  op.score_threshold = options.score_threshold.value_or(op.score_threshold);
  if (op.iou_constant.empty()) op.iou_threshold = options.iou_threshold.value_or(op.iou_threshold);
  op.max_detections = options.max_detections.value_or(op.max_detections);
}

}  // namespace

DEFINE_OPERATOR(SelectDetections) {
  return {.inputs = {.fewest = 2, .most = 4},
          .semantics = {infer, reference, work_by_data},
          .kernels = selection_kernels(prepare),
          .set_thresholds = set_thresholds};
}

}  // namespace clarinet::ops
