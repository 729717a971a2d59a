// Priors depend on shapes alone, so they are folded at load or, for named sizes, computed once for each plan.
#include <algorithm>

#include "ops/boxes/boxes.hpp"

namespace clarinet::ops {
namespace {

using schema::PriorBoxDef;

/// The width and height of each prior of a cell.
std::vector<std::pair<float, float>> cell_sides(const PriorBoxDef& op) {
  std::vector<float> ratios{1};
  for (const float ratio : op.aspect_ratios) {
    require(ratio > 0, "an aspect ratio is {}, expected more than 0", ratio);
    if (std::ranges::any_of(ratios, [&](float known) { return std::abs(known - ratio) < 1e-6F; })) continue;
    ratios.push_back(ratio);
    if (op.flip) ratios.push_back(1 / ratio);
  }
  require(!op.min_sizes.empty() && (op.max_sizes.empty() || op.max_sizes.size() == op.min_sizes.size()),
          "found {} min sizes and {} max sizes, expected at least one, and as many or none",
          op.min_sizes.size(), op.max_sizes.size());
  std::vector<std::pair<float, float>> sides;
  for (std::size_t i = 0; i < op.min_sizes.size(); ++i) {
    const float size = op.min_sizes[i];
    require(size > 0, "a min size is {}, expected more than 0", size);
    sides.emplace_back(size, size);
    if (!op.max_sizes.empty()) {
      require(op.max_sizes[i] > size, "a max size is {}, expected more than its min size {}", op.max_sizes[i],
              size);
      sides.emplace_back(std::sqrt(size * op.max_sizes[i]), std::sqrt(size * op.max_sizes[i]));
    }
    if (!op.scale_all_sizes && i + 1 < op.min_sizes.size()) continue;
    const float base = op.scale_all_sizes ? size : op.min_sizes[0];
    for (const float ratio : std::span{ratios}.subspan(1))
      sides.emplace_back(base * std::sqrt(ratio), base / std::sqrt(ratio));
  }
  return sides;
}

std::vector<TensorType> infer(const NodeView& node) {
  const auto& op = node.attributes<PriorBoxDef>();
  for (const int input : {0, 1}) node.expect(input, node.input(input).rank() == 4, "rank 4");
  require(op.variance.size() <= 1 || op.variance.size() == 4, "found {} variances, expected 1 or 4",
          op.variance.size());
  const Dims& map = node.input(0).shape;
  return {{DType::F32, {1, 2, map[2] * map[3] * (4 * std::ssize(cell_sides(op))), 1}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto& op = node.attributes<PriorBoxDef>();
  const auto size = [&](int input, int axis) {
    return static_cast<float>(node.input(input).shape[axis].value());
  };
  const bool has_steps = op.step_w != 0 && op.step_h != 0;
  const float step_x = has_steps ? op.step_w : size(1, 3) / size(0, 3);
  const float step_y = has_steps ? op.step_h : size(1, 2) / size(0, 2);
  const auto sides = cell_sides(op);
  const Shape map = to_shape(node.input(0).shape);
  for_each_coordinate({map[2], map[3], std::ssize(sides)}, [&](const Shape& at, std::int64_t prior) {
    const float x = (static_cast<float>(at[1]) + op.offset) * step_x;
    const float y = (static_cast<float>(at[0]) + op.offset) * step_y;
    const auto [width, height] = sides[at[2]];
    const Box box{(x - width / 2) / size(1, 3), (y - height / 2) / size(1, 2), (x + width / 2) / size(1, 3),
                  (y + height / 2) / size(1, 2)};
    set_box(outputs[0], 4 * prior, op.clip ? clip_box(box, 1, 1) : box);
  });
  for (std::int64_t i = outputs[0].size() / 2; i < outputs[0].size(); ++i) {
    outputs[0].set_real(i, op.variance.empty() ? 0.1F : op.variance[i % op.variance.size()]);
  }
}

}  // namespace

DEFINE_OPERATOR(PriorBox) {
  return {.inputs = {.fewest = 2, .most = 2, .data = {}},
          .semantics = {infer, reference},
          .reads_shapes_only = true};
}

}  // namespace clarinet::ops
