#include <cmath>

#include "ops/core/job.hpp"

namespace clarinet::ops {
namespace {

using schema::NormalizeDef;

int axis_of(const NodeView& node) {
  return checked_axis(node.attributes<NormalizeDef>().axis, node.input(0).shape.size());
}

std::vector<TensorType> infer(const NodeView& node) {
  axis_of(node);
  return {node.float_input(0, 1)};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor& input = data_of(node, 0);
  for_each_row(input.shape(), axis_of(node), [&](const Shape& row) {
    const auto length = static_cast<double>(row.size());
    double mean = 0;
    double variance = node.attributes<NormalizeDef>().epsilon;
    for (const std::int64_t i : row) mean += node.attributes<NormalizeDef>().rms ? 0 : input.real(i) / length;
    for (const std::int64_t i : row) variance += std::pow(input.real(i) - mean, 2) / length;
    for (const std::int64_t i : row) outputs[0].set_real(i, (input.real(i) - mean) / std::sqrt(variance));
  });
}

Job job(const NodeView& node, int partition_size) {
  const DeviceTensor& input = node.input(0).device;
  const int axis = axis_of(node);
  Job job{.inputs = {{"SRC", input}},
          .epilogue = Epilogue::of(node),
          .parameters = node.attributes<NormalizeDef>().epsilon,
          .domain = input.shape(),
          .partition_work = ceil_div(input.shape()[axis], 4),
          .partition_work_adjacent = input.layout.pitches[axis] == 1,
          .partition_size = partition_size};
  job.domain[axis] = 1;
  return job;
}

Kernel prepare(const NodeView& node, Setup& setup, Program& program) {
  const Value& input = node.input(0);
  const std::vector<int> order = Arrangement::with_inner(axis_of(node), input.shape.size()).order;
  Walk walk{{order.rbegin(), order.rend()}, widest_lanes(setup.device(), DType::F16)};
  const Dim& length = input.shape[axis_of(node)];
  while (!length.multiple_of(walk.lanes)) walk.lanes /= 2;
  // The smallest partition whose registers hold a row reads it only once.
  constexpr std::int64_t most_held = 4;
  const bool is_held = program.group_size() > 1 && input.device.layout.pitches[axis_of(node)] == 1 &&
                       length != 0 && below(length, most_held * walk.lanes * program.group_size() + 1);
  const std::int64_t vectors = is_held ? length.value() / walk.lanes : 0;
  const int partition =
      is_held ? static_cast<int>(std::bit_ceil<std::uint64_t>(ceil_div(vectors, most_held))) : 0;
  program.define("HELD", is_held ? ceil_div(vectors, partition) : 0)
      .define("HOLDERS", partition)
      .define("RMS", node.attributes<NormalizeDef>().rms);
  return single_job(node, setup, program, walk,
                    [partition](const NodeView& planned) { return job(planned, partition); });
}

}  // namespace

DEFINE_OPERATOR(Normalize) {
  return {.semantics = {infer, reference},
          .takes_epilogue = true,
          .kernels = reduction_kernels(prepare, kernels::normalize_rows)};
}

}  // namespace clarinet::ops
