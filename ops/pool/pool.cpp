#include <cmath>
#include <limits>

#include "ops/core/job.hpp"
#include "ops/core/window.hpp"
#include "ops/pool/pool_args.clh"

namespace clarinet::ops {
namespace {

using schema::PoolDef;

Shape taps_of(const PoolDef& op) { return {op.window.begin(), op.window.end()}; }

bool gives_index(const NodeView& node) {
  return node.attributes<PoolDef>().kind == schema::PoolKind::MaxIndex;
}

Window pool_window(const NodeView& node) {
  const auto& op = node.attributes<PoolDef>();
  return slide(window_of(op, taps_of(op)), node.input(0).shape, op.padding, op.ceil_mode);
}

std::vector<TensorType> infer(const NodeView& node) {
  const bool takes_levels = is_level_type(node.input(0).dtype) && node.input(0).rank() >= 3 &&
                            node.attributes<PoolDef>().kind == schema::PoolKind::Max;
  const Value& input = takes_levels ? node.input(0) : node.float_input(0, 3);
  const auto spatial_axes = std::ssize(node.attributes<PoolDef>().window);
  node.expect(0, input.rank() == spatial_axes + 2, "batch, channels and the window's {} axes", spatial_axes);
  for (int axis = 2; axis < input.rank(); ++axis)
    node.expect(0, input.shape[axis] != 0, "a map that is not empty");
  return {{gives_index(node) ? DType::I64 : input.dtype,
           windowed_shape(input.shape[0], input.shape[1], pool_window(node))}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto& op = node.attributes<PoolDef>();
  const Tensor& input = data_of(node, 0);
  const Window window = pool_window(node);
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    double sum = 0;
    double largest = -std::numeric_limits<double>::infinity();
    int counted = 0;
    std::int64_t place = -1;
    Shape from = at;
    for_each_coordinate(taps_of(op), [&](const Shape& tap, std::int64_t /*position*/) {
      bool inside = true;
      bool inside_padding = true;
      for (std::size_t i = 0; i < window.size(); ++i) {
        const std::int64_t size = input.shape()[2 + i];
        from[2 + i] =
            at[2 + i] * window[i].stride - window[i].pad_start.value() + tap[i] * window[i].dilation;
        inside = inside && from[2 + i] >= 0 && from[2 + i] < size;
        inside_padding = inside_padding && from[2 + i] < size + window[i].pad_end.value();
      }
      if (op.count_padding ? inside_padding : inside) ++counted;
      if (!inside) return;
      const double value = input.real(position_of(from, input.shape()));
      sum += value;
      if (place < 0 || value > largest) place = position_of(from, input.shape());
      if (value > largest || std::isnan(value)) largest = value;
    });
    if (gives_index(node)) largest = static_cast<double>(place);
    if (op.kind == schema::PoolKind::Sum) largest = sum;
    outputs[0].set_real(position, op.kind == schema::PoolKind::Average ? sum / counted : largest);
  });
}

double work(const NodeView& node) {
  return count_of(node.output().shape) * count_of(to_dims(taps_of(node.attributes<PoolDef>())));
}

Job job(const NodeView& node) {
  const Window window = pool_window(node);
  Pads pads;
  std::ranges::transform(window, pads.start, &WindowAxis::pad_start);
  std::ranges::transform(window, pads.end, &WindowAxis::pad_end);
  return {.inputs = {{"SRC", node.input(0).device}},
          .epilogue = Epilogue::of(node),
          .parameters = pads,
          .in_floats = true};
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const auto& op = node.attributes<PoolDef>();
  Shape strides;
  Shape dilations;
  std::vector<bool> spatial(2, gives_index(node));
  for (const WindowAxis& axis : pool_window(node)) {
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
    spatial.push_back(true);
  }
  const Program program =
      job_program(kernels::pool, setup)
          .define("SUM", op.kind == schema::PoolKind::Average || op.kind == schema::PoolKind::Sum)
          .define("AVERAGE", op.kind == schema::PoolKind::Average)
          .define("INDEX", gives_index(node))
          .define("COUNT_PADDING", op.count_padding)
          .define("TAPS", taps_of(op))
          .define("WINDOW", element_count(taps_of(op)))
          .define("STRIDES", strides)
          .define("DILATIONS", dilations);
  Walk walk = Walk::over_output(node, setup, spatial);
  walk.lanes = lanes_to_fill(setup.device(), product(node.output().shape), walk.lanes);
  return single_job(node, setup, program, walk, job);
}

}  // namespace

DEFINE_OPERATOR(Pool) {
  return {.semantics = {infer, reference, work},
          .flow = Flow::Averages,
          .takes_epilogue = true,
          .kernels = {{.name = "pool", .prepare = prepare}},
          .rows_read = rows_of_first_input};
}

}  // namespace clarinet::ops
