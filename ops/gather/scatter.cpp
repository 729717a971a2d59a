// ScatterElements and ScatterNd.
#include "base/text.hpp"
#include "ops/copy/copy.hpp"
#include "ops/gather/indexing.hpp"

namespace clarinet::ops {
namespace {

using schema::Update;

Indexing indexing_of(const NodeView& node) {
  const auto* elements = node.node().op.AsScatterElements();
  return elements != nullptr ? Indexing::by_element(node, elements->axis) : Indexing::by_tuple(node, 0);
}

Update update_of(const NodeView& node) {
  const auto* elements = node.node().op.AsScatterElements();
  return elements != nullptr ? elements->update : node.attributes<schema::ScatterNdDef>().update;
}

std::vector<TensorType> infer(const NodeView& node) {
  const Dims shape = indexing_of(node).shape;
  const Value& updates = node.input(2);
  if (updates.dtype != node.input(0).dtype ||
      !std::ranges::equal(updates.shape, shape, std::not_fn(differ))) {
    node.expect(2, false, "{} {}", to_string(node.input(0).dtype), to_string(shape));
  }
  return {node.input(0)};
}

template <class T>
T updated(Update update, T old, T given) {
  switch (update) {
    case Update::Add: return old + given;
    case Update::Mul: return old * given;
    case Update::Max: return std::max(old, given);
    case Update::Min: return std::min(old, given);
    default: return given;
  }
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Indexing indexing = indexing_of(node);
  const Tensor& updates = data_of(node, 2);
  Tensor& result = outputs[0] = data_of(node, 0).clone();
  for_each_coordinate(updates.shape(), [&](const Shape& at, std::int64_t position) {
    const std::int64_t place = indexing.source_of(node, at);
    if (is_float(result.dtype())) {
      result.set_real(place, updated(update_of(node), result.real(place), updates.real(position)));
    } else {
      result.set_integer(place, updated(update_of(node), result.integer(place), updates.integer(position)));
    }
  });
}

/// The axes along which updates that combine may meet.
std::int64_t serial_axes(const NodeView& node, const Indexing& indexing) {
  std::int64_t mask = 0;
  for (std::size_t axis = 0; update_of(node) != Update::Replace && axis < indexing.shape.size(); ++axis) {
    mask |= indexing.data_axes[axis] == Layout::unit_axis ? 1 << axis : 0;
  }
  return mask;
}

Job copying_job(const NodeView& node) { return copy_job(node.input(0).device, {node.output().device}); }

Job updating_job(const NodeView& node) {
  const Indexing indexing = indexing_of(node);
  const DeviceTensor& whole = node.output().device;
  Job job{.inputs = {{"UPDATES", node.input(2).device}, {"INDICES", indexing.index_view(node)}},
          .flat_inputs = {whole},
          .epilogue = {indexing.data_view(whole)},
          .parameters = indexing.parameters(node, whole.layout),
          .domain = indexing.shape};
  const std::int64_t serial = serial_axes(node, indexing);
  for (std::size_t axis = 0; axis < job.domain.size(); ++axis) {
    if ((serial >> axis & 1) != 0) job.domain[axis] = 1;
  }
  return job;
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const Indexing indexing = indexing_of(node);
  Program program = job_program(kernels::scatter, setup)
                        .define("COMPONENTS", std::ssize(indexing.addressed))
                        .define("SERIAL_AXES", serial_axes(node, indexing));
  if (update_of(node) != Update::Replace)
    program.define("COMBINE", "apply_" + snake_case(schema::EnumNameUpdate(update_of(node))));
  return [copy = JobKernel{job_program(kernels::copy, setup), copying_job(node),
                           Walk::over_output(node, setup), setup},
          update = JobKernel{program, updating_job(node), Walk::in_logical_order(indexing.shape.size()),
                             setup}](const NodeView& planned, PlanRecorder& recorder) {
    copy.record(copying_job(planned), recorder);
    update.record(updating_job(planned), recorder);
  };
}

}  // namespace

DEFINE_OPERATOR(ScatterElements) {
  return {.inputs = {.fewest = 3, .most = 3},
          .semantics = {infer, reference},
          .kernels = {{.name = "scatter", .prepare = prepare}}};
}

DEFINE_OPERATOR(ScatterNd) { return define<schema::Op::ScatterElements>(); }

}  // namespace clarinet::ops
