#include "ops/selection/suppression.hpp"

namespace clarinet::ops {
namespace {

using schema::ProposalDef;

constexpr int columns = 5;

const ProposalDef& op_of(const NodeView& node) { return node.attributes<ProposalDef>(); }
std::int64_t cell_size(const ProposalDef& op) { return std::ssize(op.ratios) * std::ssize(op.scales); }

SuppressionRules rules_of(const ProposalDef& op) {
  return {.iou_threshold = op.iou_threshold,
          .offset = op.coordinates_offset,
          .top_k = op.pre_nms_topn,
          .most_kept = op.post_nms_topn};
}

/// The anchors of the first place, by ratio and then scale.
Tensor cell_anchors(const ProposalDef& op) {
  const auto rounded = [&](float side) { return op.round_ratios ? std::round(side) : side; };
  const float centre =
      (op.base_bbox_size - op.coordinates_offset) / 2 - (op.shift_anchors ? op.base_bbox_size / 2 : 0);
  std::vector<float> corners;
  for (const float ratio : op.ratios) {
    const float width = rounded(std::sqrt(op.base_bbox_size * op.base_bbox_size / ratio));
    for (const float scale : op.scales) {
      const float x = (width * scale - op.coordinates_offset) / 2;
      const float y = (rounded(width * ratio) * scale - op.coordinates_offset) / 2;
      corners.insert(corners.end(), {centre - x, centre - y, centre + x, centre + y});
    }
  }
  return Tensor::of({std::ssize(corners)}, corners);
}

std::vector<TensorType> infer(const NodeView& node) {
  const ProposalDef& op = op_of(node);
  rules_of(op).check();
  require(cell_size(op) > 0, "found {} ratios and {} scales, expected some of each", op.ratios.size(),
          op.scales.size());
  for (const float ratio : op.ratios) require(ratio > 0, "a ratio is {}, expected more than 0", ratio);
  const Dims& map = node.float_input(0, 4, 4).shape;
  for (const int input : {0, 1}) {
    const Dims& shape = node.float_input(input, 4, 4).shape;
    const Dims wanted{1, cell_size(op) * (input == 0 ? 2 : 4), map[2], map[3]};
    for (int axis = 0; axis < 4; ++axis) {
      if (differ(shape[axis], wanted[axis]))
        node.expect(input, false, "{} for {} anchors", to_string(wanted), cell_size(op));
    }
  }
  const Dim info = list_size(node, 2);
  node.expect(2, info == 3 || info == 4 || info == 6, "3, 4 or 6 values");
  return {{node.input(0).dtype, {op.post_nms_topn, columns, 1, 1}}};
}

/// The least width and height of a box that keeps its score.
std::array<float, 2> least_sides(const ProposalDef& op, const Tensor& info) {
  const auto value = [&](int index) { return float_at(info, index); };
  if (info.size() == 3) return {op.min_bbox_size * value(2), op.min_bbox_size * value(2)};
  if (info.size() == 4)
    return {std::trunc(op.min_bbox_size * value(3)), std::trunc(op.min_bbox_size * value(2))};
  return {std::trunc(op.min_bbox_size * value(2) * value(4)),
          std::trunc(op.min_bbox_size * value(2) * value(3))};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const ProposalDef& op = op_of(node);
  const Tensor& info = data_of(node, 2);
  const Tensor cell = cell_anchors(op);
  const float width = float_at(info, op.swap_xy ? 0 : 1);
  const float height = float_at(info, op.swap_xy ? 1 : 0);
  const float offset = op.coordinates_offset;
  const Shape& map = data_of(node, 0).shape();
  const std::int64_t places = map[2] * map[3];
  std::vector<Detection> candidates;
  for_each_coordinate({map[2], map[3], cell_size(op)}, [&](const Shape& at, std::int64_t row) {
    const std::int64_t place = at[0] * map[3] + at[1];
    Box box = box_at(cell, 4 * at[2]);
    Box deltas = box_at(data_of(node, 1), 4 * at[2] * places + place, places);
    for (int i = 0; i < 4; ++i) {
      box[i] += static_cast<float>(at[(i % 2 == 0) != op.swap_xy ? 1 : 0] * op.feature_stride);
      deltas[i] /= i < 2 ? op.box_coordinate_scale : op.box_size_scale;
    }
    if (op.initial_clip) box = clip_box(box, width, height);
    box = clip_box(decode_center_size(box, deltas, std::numeric_limits<float>::infinity(), offset),
                   width - offset, height - offset);
    const auto is_short = [&](int axis) {
      return std::trunc(box[2 + axis] - box[axis] + offset) < least_sides(op, info)[axis];
    };
    const float score = float_at(data_of(node, 0), (cell_size(op) + at[2]) * places + place);
    candidates.push_back({row, 0, is_short(0) || is_short(1) ? 0 : score, box});
  });
  const std::vector<Detection> kept = suppress(candidates, rules_of(op));
  for (std::int64_t row = 0; row < op.post_nms_topn; ++row) {
    row < std::ssize(kept) ? set_box(outputs[0], row * columns + 1, kept[row].box)
                           : outputs[0].set_integer(row * columns, -1);
  }
}

Job decoding_job(const NodeView& node) {
  const ProposalDef& op = op_of(node);
  const Dims& map = node.input(0).shape;
  return {.inputs = {{"SCORES", node.input(0).device},
                     {"DELTAS", node.input(1).device},
                     {"INFO", as_list(node.input(2).device)}},
          .epilogue = {{.layout = Layout::row_major({map[2], map[3], cell_size(op), columns})}},
          .parameters = AnchorCoding{static_cast<float>(op.feature_stride), op.coordinates_offset,
                                     op.box_coordinate_scale, op.box_size_scale, op.min_bbox_size},
          .domain = {map[2], map[3], cell_size(op), 1}};
}

SuppressionTensors tensors_of(const NodeView& node, const DeviceTensor& candidates) {
  const Dims& shape = candidates.shape();
  const Layout rows = Layout::row_major({1, shape[0] * shape[1] * shape[2], 1, columns});
  return {.boxes = candidates.viewed(rows.sliced(3, 0, 4)),
          .scores = candidates.viewed(rows.sliced(3, 4, 1)),
          .rows = node.output().device.picked({2, 3, 0, 1})};
}

Kernel prepare(const NodeView& node, Setup& setup, const Selector& selector) {
  const ProposalDef& op = op_of(node);
  const Program program = box_program(kernels::decode_anchors, setup)
                              .define("INFO_SIZE", list_size(node, 2).value())
                              .define("SWAP_XY", op.swap_xy)
                              .define("INITIAL_CLIP", op.initial_clip);
  const Job example = decoding_job(node);
  return [decode = JobKernel{program, example, plain_walk(), setup}, cell = setup.constant(cell_anchors(op)),
          suppression = Suppression{tensors_of(node, example.epilogue.output), rules_of(op), selector,
                                    setup}](const NodeView& planned, PlanRecorder& recorder) {
    Job job = decoding_job(planned);
    job.flat_inputs = {cell};
    job.epilogue.output = recorder.scratch(DType::F32, job.epilogue.shape());
    decode.record(job, recorder);
    suppression.record(tensors_of(planned, job.epilogue.output), rules_of(op_of(planned)), recorder);
  };
}

}  // namespace

DEFINE_OPERATOR(Proposal) {
  return {.inputs = {.fewest = 3, .most = 3},
          .semantics = {infer, reference, work_by_data},
          .kernels = selection_kernels(prepare)};
}

}  // namespace clarinet::ops
