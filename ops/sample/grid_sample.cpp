#include <cmath>

#include "ops/core/job.hpp"
#include "ops/resize/taps.hpp"

namespace clarinet::ops {
namespace {

using schema::GridSampleDef;
using schema::Interpolation;
using schema::SampleBorder;

int taps_of(const GridSampleDef& op) { return fixed_tap_count({.mode = op.mode}); }

std::vector<TensorType> infer(const NodeView& node) {
  const Value& input = node.float_input(0, 3, 5);
  Dims shape = node.float_input(1, input.rank(), input.rank()).shape;
  node.expect(1, shape.back() == input.rank() - 2 && !differ(shape[0], input.shape[0]),
              "the batch of '{}' and {} coordinates", input.name, input.rank() - 2);
  shape.pop_back();
  shape.insert(shape.begin() + 1, input.shape[1]);
  return {{input.dtype, shape}};
}

float onto_map(const GridSampleDef& op, float at, float size) {
  if (op.border == SampleBorder::Zero) return at;
  const float start = op.align_corners ? 0 : -0.5F;
  const float span = op.align_corners ? size - 1 : size;
  if (op.border == SampleBorder::Reflect && span > 0)
    at = start + std::abs(std::remainder(at - start, 2 * span));
  return std::fmin(std::fmax(at, 0.0F), size - 1);
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto& op = node.attributes<GridSampleDef>();
  const Tensor& input = data_of(node, 0);
  const Tensor& grid = data_of(node, 1);
  const std::size_t spatial = input.shape().size() - 2;
  const int first_tap = 1 - taps_of(op) / 2;
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    Shape in_grid = at;
    in_grid.erase(in_grid.begin() + 1);
    in_grid.push_back(0);
    double sum = 0;
    for_each_coordinate(Shape(spatial, taps_of(op)), [&](const Shape& tap, std::int64_t /*position*/) {
      Shape from = at;
      double weight = 1;
      for (std::size_t axis = 0; axis < spatial; ++axis) {
        const auto size = static_cast<float>(input.shape()[2 + axis]);
        in_grid.back() = static_cast<std::int64_t>(spatial - 1 - axis);
        const auto given = static_cast<float>(grid.real(position_of(in_grid, grid.shape())));
        float source = op.align_corners ? (given + 1) / 2 * (size - 1) : ((given + 1) * size - 1) / 2;
        if (op.in_pixels) source = given;
        if (op.mode != Interpolation::Cubic) source = onto_map(op, source, size);
        const float index = op.mode == Interpolation::Nearest
                                ? std::nearbyint(source)
                                : std::floor(source) + static_cast<float>(first_tap + tap[axis]);
        const float place = op.mode == Interpolation::Cubic ? onto_map(op, index, size) : index;
        const bool is_inside = place >= 0 && place < size;
        if (!is_inside) return;
        if (op.mode != Interpolation::Nearest)
          weight *= filter_weight({.mode = op.mode}, std::abs(index - source));
        from[2 + axis] = std::llround(place);
      }
      sum += weight * input.real(position_of(from, input.shape()));
    });
    outputs[0].set_real(position, sum);
  });
}

Job job(const NodeView& node) {
  const DeviceTensor& grid = node.input(1).device;
  std::vector<int> axes = axis_order(Format::Bfyx, grid.shape().size() - 1);
  axes.insert(axes.begin() + 1, Layout::unit_axis);
  return {.inputs = {{"SRC", node.input(0).device},
                     {"GRID", grid.picked(axes).broadcast_to(node.output().shape)}},
          .epilogue = Epilogue::of(node),
          .parameters = Int{grid.layout.pitches.back()}};
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const auto& op = node.attributes<GridSampleDef>();
  std::vector<bool> not_channels(node.output().shape.size(), true);
  not_channels[1] = false;
  const Program program = job_program(kernels::grid_sample, setup)
                              .define("TAPS", taps_of(op))
                              .define("ALL_TAPS", element_count(Shape(not_channels.size() - 2, taps_of(op))))
                              .define("ZEROS", op.border == SampleBorder::Zero)
                              .define("REFLECTS", op.border == SampleBorder::Reflect)
                              .define("ALIGNS", op.align_corners)
                              .define("IN_PIXELS", op.in_pixels);
  return single_job(node, setup, program, Walk::over_output(node, setup, not_channels), job);
}

}  // namespace

DEFINE_OPERATOR(GridSample) {
  return {.inputs = {.fewest = 2, .most = 2, .data = {0b01}},
          .semantics = {infer, reference},
          .flow = Flow::Averages,
          .takes_epilogue = true,
          .kernels = {{.name = "grid_sample", .prepare = prepare}}};
}

}  // namespace clarinet::ops
