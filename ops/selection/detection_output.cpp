#include "ops/selection/suppression.hpp"

namespace clarinet::ops {
namespace {

using schema::CodeType;
using schema::DetectionOutputDef;

constexpr int columns = 7;
constexpr int unit = Layout::unit_axis;

const DetectionOutputDef& op_of(const NodeView& node) { return node.attributes<DetectionOutputDef>(); }
std::int64_t boxes_per_prior(const DetectionOutputDef& op) { return op.share_location ? 1 : op.num_classes; }
Dim prior_count(const NodeView& node) {
  return floor_div(node.input(2).shape[2], op_of(node).prior_info_size);
}

/// What a prior's x and y are divided by.
std::array<float, 2> prior_units(const DetectionOutputDef& op) {
  return op.prior_is_normalized
             ? std::array{1.0F, 1.0F}
             : std::array{static_cast<float>(op.input_width), static_cast<float>(op.input_height)};
}

SuppressionRules rules_of(const DetectionOutputDef& op) {
  return {.score_threshold = op.confidence_threshold,
          .iou_threshold = op.nms_threshold,
          .eta = op.eta,
          .top_k = op.top_k,
          .most_kept = op.keep_top_k,
          .background = op.background_label_id,
          .ties_by_group = true,
          .rows_by_group = op.order == schema::RowOrder::ByClass,
          .label_shift = op.decrease_label_id ? -1 : 0};
}

std::vector<TensorType> infer(const NodeView& node) {
  const DetectionOutputDef& op = op_of(node);
  rules_of(op).check();
  require(op.num_classes >= 1, "num_classes is {}, expected at least 1", op.num_classes);
  require(op.prior_coordinates_offset >= 0 && op.prior_info_size >= 4 &&
              op.prior_coordinates_offset <= op.prior_info_size - 4,
          "prior_info_size is {}, expected room for 4 values from the offset {}", op.prior_info_size,
          op.prior_coordinates_offset);
  require(op.prior_is_normalized || (op.input_width > 0 && op.input_height > 0),
          "the input size is {}x{}, expected a positive one for priors in pixels", op.input_width,
          op.input_height);
  require(!op.decrease_label_id || op.background_label_id == 0,
          "background_label_id is {}, expected 0 with decrease_label_id", op.background_label_id);
  const Dims& priors = node.float_input(2, 3, 4).shape;
  node.expect(2,
              priors[0] == 1 && (priors[1] == 2 || (priors[1] == 1 && op.variance_encoded_in_target)) &&
                  (priors.size() == 3 || priors[3] == 1) &&
                  !differ(prior_count(node) * op.prior_info_size, priors[2]),
              "[1,2,P*{},1]", op.prior_info_size);
  const Dim& batch = node.float_input(0, 2, 4).shape[0];
  for (const auto& [input, each] : {std::pair{0, 4 * boxes_per_prior(op)}, {1, op.num_classes}}) {
    const Dims& shape = node.float_input(input, 2, 4).shape;
    const Dim wanted = prior_count(node) * each;
    if (differ(shape[0], batch) || differ(shape[1], wanted) ||
        product({shape.begin() + 2, shape.end()}) != 1) {
      node.expect(input, false, "[{},{},1,1]: {} values for each of the {} priors", to_string(batch),
                  to_string(wanted), each, to_string(prior_count(node)));
    }
  }
  return {{node.input(0).dtype, {1, 1, batch * op.keep_top_k, columns}}};
}

Box decoded(const DetectionOutputDef& op, const Tensor& priors, std::int64_t index, Box deltas) {
  const std::int64_t first = index * op.prior_info_size + op.prior_coordinates_offset;
  Box prior = box_at(priors, first);
  for (int i = 0; i < 4; ++i) prior[i] /= prior_units(op)[i % 2];
  Box box{};
  for (int i = 0; i < 4; ++i) {
    if (!op.variance_encoded_in_target) deltas[i] *= float_at(priors, priors.shape()[2] + first + i);
    box[i] = prior[i] + (op.code_type == CodeType::CornerSize ? deltas[i] * (prior[2 + i % 2] - prior[i % 2])
                                                              : deltas[i]);
  }
  if (op.code_type == CodeType::CenterSize) box = decode_center_size(prior, deltas, op.max_log_size, 0);
  return op.clip ? clip_box(box, 1, 1) : box;
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const DetectionOutputDef& op = op_of(node);
  const std::int64_t priors = prior_count(node).value();
  std::int64_t first = 0;
  for (std::int64_t image = 0; image < data_of(node, 0).shape()[0]; ++image) {
    std::vector<Detection> candidates;
    for_each_coordinate({priors, op.num_classes}, [&](const Shape& at, std::int64_t position) {
      const std::int64_t box =
          (image * priors + at[0]) * boxes_per_prior(op) + (op.share_location ? 0 : at[1]);
      candidates.push_back({at[0], at[1],
                            float_at(data_of(node, 1), image * priors * op.num_classes + position),
                            decoded(op, data_of(node, 2), at[0], box_at(data_of(node, 0), 4 * box))});
    });
    for (const Detection& kept : suppress(candidates, rules_of(op))) {
      outputs[0].set_integer(first, image);
      outputs[0].set_integer(first + 1, kept.group + rules_of(op).label_shift);
      outputs[0].set_real(first + 2, kept.score);
      set_box(outputs[0], first + 3, kept.box);
      first += columns;
    }
  }
  for (; first < outputs[0].size(); first += columns) outputs[0].set_integer(first, -1);
}

/// Input 0 or 1 as [n, prior, group, values].
DeviceTensor by_prior(const NodeView& node, int input, std::int64_t groups, std::int64_t values) {
  const DeviceTensor rows = node.input(input).device.picked({0, 1});
  return rows.viewed(rows.layout.split(1, groups * values).split(2, values).sliced(1, 0, prior_count(node)));
}

Job decoding_job(const NodeView& node) {
  const DetectionOutputDef& op = op_of(node);
  const DeviceTensor location = by_prior(node, 0, boxes_per_prior(op), 4);
  const DeviceTensor priors = node.input(2).device.picked({unit, 1, 2});
  const Dims& shape = location.shape();
  return {.inputs = {{"LOCATION", location},
                     {"PRIORS", priors.viewed(priors.layout.split(2, op.prior_info_size)
                                                  .sliced(3, op.prior_coordinates_offset, 4))}},
          .epilogue = {{.layout = Layout::row_major(shape)}},
          .parameters = PriorCoding{prior_units(op)[0], prior_units(op)[1], op.max_log_size},
          .domain = {shape[0], shape[1], shape[2], 1}};
}

SuppressionTensors tensors_of(const NodeView& node, const DeviceTensor& boxes) {
  const DeviceTensor scores = by_prior(node, 1, op_of(node).num_classes, 1);
  return {.boxes = boxes.broadcast_to({boxes.shape()[0], boxes.shape()[1], op_of(node).num_classes, 4}),
          .scores = scores,
          .rows = node.output().device};
}

Kernel prepare(const NodeView& node, Setup& setup, const Selector& selector) {
  const DetectionOutputDef& op = op_of(node);
  const Program program = box_program(kernels::decode_priors, setup)
                              .define("CENTER_SIZE", op.code_type == CodeType::CenterSize)
                              .define("CORNER_SIZE", op.code_type == CodeType::CornerSize)
                              .define("USES_VARIANCE", !op.variance_encoded_in_target)
                              .define("CLIPS", op.clip);
  const Job example = decoding_job(node);
  return [decode = JobKernel{program, example, plain_walk(), setup},
          suppression = Suppression{tensors_of(node, example.epilogue.output), rules_of(op), selector,
                                    setup}](const NodeView& planned, PlanRecorder& recorder) {
    Job job = decoding_job(planned);
    job.epilogue.output = recorder.scratch(DType::F32, job.epilogue.shape());
    decode.record(job, recorder);
    suppression.record(tensors_of(planned, job.epilogue.output), rules_of(op_of(planned)), recorder);
  };
}

void set_thresholds(schema::OpUnion& attributes, const DetectionOptions& options) {
  DetectionOutputDef& op = *attributes.AsDetectionOutput();
  op.confidence_threshold = options.score_threshold.value_or(op.confidence_threshold);
  op.nms_threshold = options.iou_threshold.value_or(op.nms_threshold);
  op.keep_top_k = options.max_detections.value_or(op.keep_top_k);
}

}  // namespace

DEFINE_OPERATOR(DetectionOutput) {
  return {.inputs = {.fewest = 3, .most = 3},
          .semantics = {infer, reference, work_by_data},
          .kernels = selection_kernels(prepare),
          .set_thresholds = set_thresholds};
}

}  // namespace clarinet::ops
