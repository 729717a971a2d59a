#include "ops/boxes/boxes.hpp"
#include "ops/resize/taps.hpp"

namespace clarinet::ops {
namespace {

/// It bounds the work that a wild box can ask for.
constexpr int longest_side = 16384;

std::vector<TensorType> infer(const NodeView& node) {
  const Value& maps = node.float_input(0, 4, 4);
  const Value& boxes = node.float_input(1, 2, 2);
  node.expect(0, maps.shape[2] != 0 && maps.shape[3] != 0, "maps that are not empty");
  node.expect(1, !differ(boxes.shape[0], maps.shape[0]) && boxes.shape[1] == 4, "[{},4]",
              to_string(maps.shape[0]));
  return {{boxes.dtype, {maps.shape[0], 4, maps.shape[1]}}};
}

Taps stretching(std::int64_t size, float side) {
  const std::int64_t pixels = std::llround(std::ceil(side));
  return {{.mode = schema::Interpolation::Cubic},
          {.input = size,
           .output = pixels,
           .numerator = static_cast<double>(pixels),
           .denominator = static_cast<double>(size)}};
}

/// x, y, 1 and the score of one map's peak.
Box peak_of(const Tensor& maps, std::int64_t map, const Box& box) {
  const std::array sides{std::max(box[2] - box[0], 1.0F), std::max(box[3] - box[1], 1.0F)};
  Box peak;
  peak.fill(std::nanf(""));
  if (!std::ranges::all_of(sides, [](float side) { return side <= longest_side; })) return peak;
  const Shape& shape = maps.shape();
  const Taps across = stretching(shape[3], sides[0]);
  const Taps down = stretching(shape[2], sides[1]);
  for_each_coordinate({std::ssize(down.taps) / 4, std::ssize(across.taps) / 4},
                      [&](const Shape& at, std::int64_t /*position*/) {
                        double score = 0;
                        for (const auto& [y, y_weight] : std::span{down.taps}.subspan(4 * at[0], 4)) {
                          for (const auto& [x, x_weight] : std::span{across.taps}.subspan(4 * at[1], 4))
                            score += maps.real((map * shape[2] + y) * shape[3] + x) * y_weight * x_weight;
                        }
                        if (std::isnan(score) || static_cast<float>(score) <= peak[3]) return;
                        const auto in_image = [&](int axis) {
                          return (static_cast<float>(at[1 - axis]) + 0.5F) *
                                     (sides[axis] / std::ceil(sides[axis])) +
                                 box[axis];
                        };
                        peak = {in_image(0), in_image(1), 1, static_cast<float>(score)};
                      });
  return peak;
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Shape& shape = outputs[0].shape();
  for_each_coordinate({shape[0], shape[2]}, [&](const Shape& at, std::int64_t map) {
    const Box peak = peak_of(data_of(node, 0), map, box_at(data_of(node, 1), 4 * at[0]));
    for (int i = 0; i < 4; ++i) outputs[0].set_real(position_of({at[0], i, at[1]}, shape), peak[i]);
  });
}

Job job(const NodeView& node) {
  const Dims& shape = node.output().shape;
  return {.inputs = {{"MAPS", node.input(0).device}, {"BOXES", at_rank_4(node.input(1).device)}},
          .epilogue = Epilogue::of(node).picked({0, 1, 2, Layout::unit_axis}),
          .domain = {shape[0], 1, shape[2], 1},
          .partition_work = longest_side,
          .partition_work_adjacent = true};
}

Kernel prepare(const NodeView& node, Setup& setup, Program& program) {
  return single_job(node, setup, program.exact_division(setup.device()).define("LONGEST_SIDE", longest_side),
                    plain_walk(), job);
}

}  // namespace

DEFINE_OPERATOR(Keypoints) {
  return {.inputs = {.fewest = 2, .most = 2},
          .semantics = {infer, reference, work_by_data},
          .kernels = reduction_kernels(prepare, kernels::keypoints),
          .rows_read = [](const NodeView& /*node*/, int /*input*/, ValueId rows) { return rows; }};
}

}  // namespace clarinet::ops
