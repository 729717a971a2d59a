// The operators that are a plain copy: Cast, Reorder and Expand.
#include "ops/copy/copy.hpp"

#include <algorithm>

#include "cl/fault.hpp"

namespace clarinet::ops {
namespace {

Job copy_input(const NodeView& node) { return copy_job(node.input(0).device, Epilogue::of(node)); }

void cast_reference(const NodeView& node, std::span<Tensor> outputs) {
  outputs[0] = data_of(node, 0).cast(outputs[0].dtype());
}

bool is_exact(const NodeView& node) { return node.attributes<schema::CastDef>().exact; }

void checked_cast_reference(const NodeView& node, std::span<Tensor> outputs) {
  cast_reference(node, outputs);
  const Tensor& input = data_of(node, 0);
  for (std::int64_t i = 0; is_exact(node) && i < input.size(); ++i) {
    if (is_float(input.dtype()) ? std::abs(input.real(i)) > 0x1p24
                                : outputs[0].real(i) >= 0x1p63 || outputs[0].integer(i) != input.integer(i))
      fail(ErrorKind::Input, "{}", ocl::inexact_integer_message);
  }
}

KernelFamily exact_kernel() {
  return {
      .name = "exact",
      .fits = [](const NodeView& node, const ocl::DeviceInfo& /*device*/) { return is_exact(node); },
      .prepare =
          [](const NodeView& node, Setup& setup) {
            const Program program =
                job_program(kernels::exact_cast, setup).define("FROM_FLOAT", is_float(node.input(0).dtype));
            return single_job(node, setup, program, {Walk::over_output(node, setup).order}, copy_input);
          }};
}

std::vector<TensorType> infer_cast(const NodeView& node) {
  const auto [from, to] = std::pair{node.input(0).dtype, node.attributes<schema::CastDef>().to};
  node.expect(0, !is_exact(node) || (is_float(from) ? !is_float(to) : to == DType::F32),
              "a cast between integers and f32, as it is exact");
  return {{to, node.input(0).shape}};
}

std::optional<Dims> cast_elements(const NodeView& node) {
  const DType to = node.output().dtype;
  return to == DType::I64 || to == DType::I32 ? node.input(0).elements : std::nullopt;
}

LayoutRequest reorder_layouts(const NodeView& node) {
  return {.output =
              Arrangement::of(node.attributes<schema::ReorderDef>().format, node.input(0).shape.size())};
}

std::vector<TensorType> infer_reorder(const NodeView& node) {
  const Format format = node.attributes<schema::ReorderDef>().format;
  node.expect(0, format == Format::Bfyx || node.input(0).rank() == 4, "rank 4 for {}", to_string(format));
  return {node.input(0)};
}

std::vector<TensorType> infer_expand(const NodeView& node) {
  return {{node.input(0).dtype, broadcast(node.input(0).shape, node.input(1).sizes())}};
}

void expand_reference(const NodeView& node, std::span<Tensor> outputs) {
  copy_by_coordinate(data_of(node, 0), outputs[0], [](const Shape& at) { return at; });
}

/// The axis along which the source's elements are adjacent, if the walk's vectors would have to gather them.
std::optional<int> transposed_axis(const Layout& source, const Walk& walk) {
  const Dim& lane_pitch = source.pitches[walk.lane_axis()];
  if (walk.lanes < 4 || lane_pitch == 0 || lane_pitch == 1) return std::nullopt;
  for (const int axis : walk.order) {
    if (source.pitches[axis] == 1 && !below(source.shape[axis], walk.lanes)) return axis;
  }
  return std::nullopt;
}

}  // namespace

Kernel prepare_copy(const std::function<Job(const NodeView&)>& describe, const NodeView& node, Setup& setup) {
  Walk walk = Walk::over_output(node, setup);
  const Layout source = describe(node).inputs[0].second.layout;
  const std::optional<int> axis = source.shape.empty() ? std::nullopt : transposed_axis(source, walk);
  if (!axis) return single_job(node, setup, job_program(kernels::copy, setup), walk, describe);
  Program program = job_program(kernels::transpose, setup);
  program.define("COOPERATE", 1)
      .define("SRC_INNER_AXIS", *axis)
      .define("SRC_INNER_ACCESS",
              source.has_rows_along(*axis, walk.lanes) ? "ACCESS_ALIGNED" : "ACCESS_ADJACENT")
      .define("SRC_INNER_RAGGED", !source.shape[*axis].multiple_of(walk.lanes));
  std::erase(walk.order, *axis);
  walk.order.insert(walk.order.begin() + 1, *axis);
  const int partition = std::min(4, program.group_size());
  return single_job(node, setup, program, walk, [=, inner = *axis](const NodeView& planned) {
    Job job = describe(planned);
    job.domain = job.epilogue.shape();
    job.domain[inner] = ceil_div(job.domain[inner], std::int64_t{partition} * walk.lanes);
    job.partition_work = job.partition_size = partition;
    job.partition_work_adjacent = true;
    return job;
  });
}

KernelFamily copy_kernel(Job (*describe)(const NodeView&)) {
  return {.name = "copy", .prepare = std::bind_front(prepare_copy, describe)};
}

DEFINE_OPERATOR(Cast) {
  return {.semantics = {infer_cast, checked_cast_reference},
          .takes_epilogue = true,
          .kernels = {exact_kernel(), copy_kernel(copy_input)},
          .elements = cast_elements,
          .rows_read = rows_of_first_input};
}

DEFINE_OPERATOR(Reorder) {
  return {
      .semantics = {infer_reorder, cast_reference},
      .flow = Flow::Copies,
      .takes_epilogue = true,
      .kernels = {{.name = "copy", .layouts = reorder_layouts, .prepare = copy_kernel(copy_input).prepare}},
      .rows_read = rows_of_first_input};
}

DEFINE_OPERATOR(Expand) {
  return {.inputs = {.fewest = 2, .most = 2, .host = {0b10}, .data = {0b01}},
          .semantics = {infer_expand, expand_reference},
          .flow = Flow::Copies,
          .takes_epilogue = true,
          .kernels = {copy_kernel(copy_input)}};
}

}  // namespace clarinet::ops
