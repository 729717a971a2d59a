#include <cmath>

#include "ops/core/job.hpp"

namespace clarinet::ops {
namespace {

constexpr int most_levels = 5;

std::vector<TensorType> infer(const NodeView& node) {
  require(node.input_count() % 2 == 1,
          "found {} inputs, expected the weights, then a map and a grid for each level", node.input_count());
  const Dims& weights = node.float_input(0, 4, 4).shape;
  const Value& first = node.float_input(1, 4, 4);
  Dim points = 0;
  for (int input = 1; input < node.input_count(); input += 2) {
    const Dims& map = node.float_input(input, 4, 4).shape;
    const Dims& grid = node.float_input(input + 1, 4, 4).shape;
    node.expect(input, !differ(map[0], weights[0]) && map[1] == first.shape[1],
                "the weights' batch and the first map's channels");
    node.expect(
        input + 1,
        !differ(grid[0], weights[0]) && !differ(grid[1], weights[2]) && grid[2].fixed() && grid[3] == 2,
        "[{},{},points,2]", to_string(weights[0]), to_string(weights[2]));
    points = points + grid[2];
  }
  node.expect(0, weights[1] == 1 && !differ(weights[3], points), "[N,1,Q,{}]", to_string(points));
  return {{first.dtype, {weights[0], first.shape[1], weights[2]}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto element = [&](int input, const Shape& at) {
    return data_of(node, input).real(position_of(at, data_of(node, input).shape()));
  };
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    double sum = 0;
    std::int64_t number = 0;
    for (int input = 1; input < node.input_count(); input += 2) {
      const auto height = static_cast<double>(data_of(node, input).shape()[2]);
      const auto width = static_cast<double>(data_of(node, input).shape()[3]);
      for (std::int64_t point = 0; point < data_of(node, input + 1).shape()[2]; ++point, ++number) {
        const double x = ((element(input + 1, {at[0], at[2], point, 0}) + 1) * width - 1) / 2;
        const double y = ((element(input + 1, {at[0], at[2], point, 1}) + 1) * height - 1) / 2;
        for_each_coordinate({2, 2}, [&](const Shape& tap, std::int64_t /*position*/) {
          const double row = std::floor(y) + static_cast<double>(tap[0]);
          const double column = std::floor(x) + static_cast<double>(tap[1]);
          if (row >= 0 && row < height && column >= 0 && column < width) {
            sum += element(0, {at[0], 0, at[2], number}) * (1 - std::abs(y - row)) *
                   (1 - std::abs(x - column)) *
                   element(input, {at[0], at[1], std::llround(row), std::llround(column)});
          }
        });
      }
    }
    outputs[0].set_real(position, sum);
  });
}

Job job(const NodeView& node) {
  Job job{.inputs = {{"WEIGHTS", node.input(0).device}},
          .epilogue = Epilogue::of(node).picked({0, 1, 2, Layout::unit_axis})};
  for (int input = 1; input < node.input_count(); ++input)
    job.inputs.emplace_back(fmt::format("{}{}", input % 2 == 1 ? "MAP" : "GRID", (input - 1) / 2),
                            node.input(input).device);
  return job;
}

LayoutRequest layouts(const NodeView& node) {
  LayoutRequest request{.output = Arrangement::with_inner(1, 3)};
  for (int input = 1; input < node.input_count(); input += 2) request.inputs.push_back(channels_last(input));
  return request;
}

Kernel prepare(const NodeView& node, Setup& setup) {
  std::string levels;
  for (int level = 0; level < node.input_count() / 2; ++level)
    levels += fmt::format("EACH(MAP{0},GRID{0},{1}) ", level, node.input(2 * level + 2).shape[2].value());
  const int lanes = lanes_for(node.output().shape[1], widest_lanes(setup.device(), DType::F32));
  return single_job(node, setup,
                    job_program(kernels::deformable_attention, setup).define("LEVELS(EACH)", levels),
                    {{1, 2, 0, 3}, lanes}, job);
}

}  // namespace

DEFINE_OPERATOR(DeformableAttention) {
  return {.inputs = {.fewest = 3, .most = 1 + 2 * most_levels, .data = {0b1010101010}},
          .semantics = {infer, reference, work_by_data},
          .flow = Flow::Averages,
          .kernels = {{.name = "deformable_attention", .layouts = layouts, .prepare = prepare}}};
}

}  // namespace clarinet::ops
