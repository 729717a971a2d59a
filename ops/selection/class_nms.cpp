#include "ops/selection/suppression.hpp"

namespace clarinet::ops {
namespace {

constexpr int columns = 3;

Dim most_kept(const NodeView& node) {
  Dim rows = node.input(0).shape[1];
  const Dim most = node.input(2).sizes()[0];
  // Exporters write the largest i64 for no limit.
  if (most.fixed() && most.value() >= std::numeric_limits<std::int32_t>::max()) return rows;
  return below(most, 0) ? 0 : min(most, rows);
}

/// The numbers are known only in a plan.
SuppressionRules rules_of(const NodeView& node) {
  SuppressionRules rules{.iou_threshold = float_at(data_of(node, 3), 0),
                         .most_kept = static_cast<int>(most_kept(node).value()),
                         .per_group = true};
  if (node.has_input(4)) rules.score_threshold = float_at(data_of(node, 4), 0);
  return rules;
}

std::vector<TensorType> infer(const NodeView& node) {
  const Dims& boxes = node.float_input(0, 3, 3).shape;
  const Dims& scores = node.float_input(1, 3, 3).shape;
  node.expect(0, !differ(boxes[2], 4), "4 on the last axis");
  node.expect(1, !differ(scores[0], boxes[0]) && !differ(scores[2], boxes[1]), "[{},C,{}]",
              to_string(boxes[0]), to_string(boxes[1]));
  for (int input = 2; input < node.input_count(); ++input) {
    if (input < 4 || node.has_input(input))
      node.expect(input, product(node.input(input).shape) == 1, "one value");
  }
  return {{DType::I64, {scores[0] * scores[1] * most_kept(node), columns}}, {DType::I32, {1}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Shape& shape = data_of(node, 1).shape();
  std::int64_t first = 0;
  for_each_coordinate({shape[0], shape[1]}, [&](const Shape& list, std::int64_t number) {
    std::vector<Detection> candidates(shape[2]);
    for (std::int64_t row = 0; row < shape[2]; ++row) {
      candidates[row] = {row, 0, float_at(data_of(node, 1), number * shape[2] + row),
                         box_at(data_of(node, 0), 4 * (list[0] * shape[2] + row))};
    }
    for (const Detection& kept : suppress(candidates, rules_of(node))) {
      for (const std::int64_t value : {list[0], list[1], kept.row}) outputs[0].set_integer(first++, value);
    }
  });
  outputs[1].set_integer(0, first / columns);
  for (; first < outputs[0].size(); first += columns) outputs[0].set_integer(first, -1);
}

SuppressionTensors tensors_of(const NodeView& node) {
  const DeviceTensor scores = node.input(1).device.picked({0, 2, 1, Layout::unit_axis});
  const Dims& shape = scores.shape();
  return {.boxes = node.input(0)
                       .device.picked({0, 1, Layout::unit_axis, 2})
                       .broadcast_to({shape[0], shape[1], shape[2], node.input(0).shape[2]}),
          .scores = scores,
          .rows = at_rank_4(node.output(0).device),
          .other_outputs = {node.output(1).device}};
}

Kernel prepare(const NodeView& node, Setup& setup, const Selector& selector) {
  return [suppression = Suppression{tensors_of(node), {.per_group = true}, selector, setup}](
             const NodeView& planned, PlanRecorder& recorder) {
    suppression.record(tensors_of(planned), rules_of(planned), recorder);
  };
}

}  // namespace

DEFINE_OPERATOR(ClassNms) {
  return {.inputs = {.fewest = 4, .most = 5, .host = {0b11100}},
          .semantics = {infer, reference, work_by_data},
          .kernels = selection_kernels(prepare),
          .suppresses = true};
}

}  // namespace clarinet::ops
