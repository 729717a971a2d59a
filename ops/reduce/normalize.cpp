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

/// A row that is too long for one work-group's registers is cut into chunks, for as many of them. One launch
/// finds each chunk's moments, and another joins those and normalises the chunk.
Kernel prepare_chunked(const NodeView& node, Setup& setup, const Walk& walk, int group_size) {
  const auto jobs = [group_size, step = std::int64_t{group_size} * walk.lanes,
                     lanes = walk.lanes](const NodeView& planned) {
    const int axis = axis_of(planned);
    Job apply = job(planned, group_size);
    const Dim length = planned.input(0).shape[axis];
    const Dim chunks = min(ceil_div(length, 2 * step), group_size);
    Dims shape = apply.domain;
    shape[axis] = chunks * 2;
    const DeviceTensor moments{.layout = Layout::dense(shape, Arrangement::with_inner(axis, shape.size()))};
    apply.domain[axis] = chunks * lanes;
    Job measure = apply;
    measure.epilogue = {moments};
    apply.inputs.emplace_back("MOMENTS", moments);
    return std::pair{measure, apply};
  };
  const auto kernel_for = [&](const Job& example, bool applies) {
    Program program{kernels::normalize_chunks, group_size};
    program.define("COOPERATE", 1)
        .define("APPLIES", applies)
        .define("RMS", node.attributes<NormalizeDef>().rms);
    return JobKernel{program, example, walk, setup};
  };
  const auto [first, second] = jobs(node);
  return [jobs, measuring = kernel_for(first, false), applying = kernel_for(second, true)](
             const NodeView& planned, PlanRecorder& recorder) {
    auto [measure, apply] = jobs(planned);
    measure.epilogue.output.memory = apply.inputs[1].second.memory =
        recorder.scratch(DType::F32, measure.epilogue.shape()).memory;
    measuring.record(measure, recorder);
    applying.record(apply, recorder);
  };
}

Kernel prepare(const NodeView& node, Setup& setup, Program& program) {
  const Value& input = node.input(0);
  const std::vector<int> order = Arrangement::with_inner(axis_of(node), input.shape.size()).order;
  Walk walk{{order.rbegin(), order.rend()}, widest_lanes(setup.device(), DType::F16)};
  const Dim& length = input.shape[axis_of(node)];
  while (!length.multiple_of(walk.lanes)) walk.lanes /= 2;
  // The smallest partition whose registers hold a row reads it only once.
  constexpr std::int64_t most_held = 4;
  const bool is_shared =
      program.group_size() > 1 && input.device.layout.pitches[axis_of(node)] == 1 && length != 0;
  const bool is_held = is_shared && below(length, most_held * walk.lanes * program.group_size() + 1);
  if (is_shared && !is_held) return prepare_chunked(node, setup, walk, program.group_size());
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
