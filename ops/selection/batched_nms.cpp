#include "ops/selection/suppression.hpp"

namespace clarinet::ops {
namespace {

using schema::BatchedNmsDef;

constexpr int images_input = 2;
constexpr int batch_input = 3;
constexpr int count_input = 4;

bool is_packed(const NodeView& node) { return node.has_input(images_input); }

Dim batch_of(const NodeView& node) {
  return is_packed(node) ? node.input(batch_input).sizes()[0] : node.input(1).shape[0];
}

SuppressionRules rules_of(const NodeView& node) {
  const auto& op = node.attributes<BatchedNmsDef>();
  return {.score_threshold = op.score_threshold,
          .iou_threshold = op.iou_threshold,
          .min_size = op.min_size,
          .top_k = op.top_k,
          .most_kept = op.max_detections,
          .background = op.background,
          .ties_by_group = op.ties == schema::Ties::ByGroup};
}

std::vector<TensorType> infer(const NodeView& node) {
  rules_of(node).check();
  const int rank = is_packed(node) ? 2 : 3;
  const Value& scores = node.float_input(1, rank, rank);
  const Value& boxes = node.float_input(0, rank + 1, rank + 1);
  bool matches = boxes.shape.back() == 4;
  for (int axis = 0; axis < rank; ++axis) {
    matches = matches && (!differ(boxes.shape[axis], scores.shape[axis]) ||
                          (axis == rank - 1 && boxes.shape[axis] == 1));
  }
  if (!matches) node.expect(0, false, "4 values for each row or each score, as {}", scores.describe());
  if (is_packed(node)) {
    expect_indices(node, images_input, scores.shape[0]);
    node.expect(batch_input, node.input(batch_input).sizes().size() == 1, "the number of images");
  }
  if (node.has_input(count_input)) {
    const Value& count = node.input(count_input);
    node.expect(count_input, is_packed(node) && count.dtype == DType::I32 && product(count.shape) == 1,
                "one i32, with packed rows");
  }
  const Dim rows = batch_of(node) * rules_of(node).most_kept;
  return {{boxes.dtype, {rows, 4}},
          {scores.dtype, {rows}},
          {DType::I64, {rows}},
          {DType::I32, {rows}},
          {DType::I32, {1}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor& boxes = data_of(node, 0);
  const Tensor& scores = data_of(node, 1);
  const std::int64_t batch = batch_of(node).value();
  std::vector<std::vector<Detection>> candidates(batch);
  for_each_coordinate(scores.shape(), [&](Shape at, std::int64_t position) {
    const std::int64_t row = at[at.size() - 2];
    if (node.has_input(count_input) && row >= data_of(node, count_input).integer(0)) return;
    const std::int64_t image = is_packed(node) ? data_of(node, images_input).integer(row) : at[0];
    require(image < batch, "found the image index {}, expected one below the batch of {}", image, batch);
    const std::int64_t group = at.back();
    at.push_back(0);
    if (image >= 0)
      candidates[image].push_back(
          {row, group, float_at(scores, position), box_at(boxes, position_of(at, boxes.shape()))});
  });
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < outputs[3].size(); ++row) outputs[3].set_integer(row, -1);
  for (std::int64_t image = 0; image < batch; ++image) {
    for (const Detection& kept : suppress(candidates[image], rules_of(node)))
      set_row(outputs, count++, kept, image);
  }
  outputs[4].set_integer(0, count);
}

SuppressionTensors tensors_of(const NodeView& node) {
  const Dims& given = node.input(1).shape;
  const Dims shape{batch_of(node), given[given.size() - 2], given.back()};
  SuppressionTensors tensors{
      .boxes = node.input(0).device.broadcast_to({shape[0], shape[1], shape[2], 4}),
      .scores = node.input(1).device.broadcast_to(shape).picked({0, 1, 2, Layout::unit_axis}),
      .rows = at_rank_4(node.output(0).device)};
  if (is_packed(node)) tensors.images = as_list(node.input(images_input).device);
  if (node.has_input(count_input)) tensors.row_count = node.input(count_input).device;
  for (const int i : {4, 1, 2, 3}) tensors.other_outputs.push_back(node.output(i).device);
  return tensors;
}

Kernel prepare(const NodeView& node, Setup& setup, const Selector& selector) {
  return [suppression = Suppression{tensors_of(node), rules_of(node), selector, setup}](
             const NodeView& planned, PlanRecorder& recorder) {
    suppression.record(tensors_of(planned), rules_of(planned), recorder);
  };
}

ValueId rows_read(const NodeView& node, int input, ValueId /*output_rows*/) {
  return input < images_input && node.has_input(count_input) ? node.node().inputs[count_input] : no_value;
}

void set_thresholds(schema::OpUnion& attributes, const DetectionOptions& options) {
  BatchedNmsDef& op = *attributes.AsBatchedNms();
  op.score_threshold = options.score_threshold.value_or(op.score_threshold);
  op.iou_threshold = options.iou_threshold.value_or(op.iou_threshold);
  op.max_detections = options.max_detections.value_or(op.max_detections);
}

}  // namespace

DEFINE_OPERATOR(BatchedNms) {
  return {.inputs = {.fewest = 2, .most = 5, .host = {1U << batch_input}},
          .semantics = {infer, reference, work_by_data},
          .kernels = selection_kernels(prepare),
          .rows_read = rows_read,
          .set_thresholds = set_thresholds};
}

}  // namespace clarinet::ops
