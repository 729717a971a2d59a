#include "ops/core/job.hpp"
#include "ops/core/reference.hpp"

namespace clarinet::ops {
namespace {

int axis_of(const NodeView& node) {
  return checked_axis(node.attributes<schema::GatherDef>().axis, node.input(0).shape.size());
}

/// `outer` with its entry at `axis` replaced by all of `inner`.
template <class T>
std::vector<T> spliced(std::vector<T> outer, int axis, const std::vector<T>& inner) {
  outer.insert(outer.erase(outer.begin() + axis), inner.begin(), inner.end());
  return outer;
}

std::vector<TensorType> infer(const NodeView& node) {
  const Value& indices = node.input(1);
  node.expect(1, indices.dtype == DType::I64 || indices.dtype == DType::I32, "i64 or i32 indices");
  return {{node.input(0).dtype, spliced(node.input(0).shape, axis_of(node), indices.shape)}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const int axis = axis_of(node);
  const Tensor& indices = data_of(node, 1);
  const std::int64_t size = data_of(node, 0).shape()[axis];
  copy_by_coordinate(data_of(node, 0), outputs[0], [&](Shape at) {
    const auto first = at.begin() + axis;
    const auto last = first + std::ssize(indices.shape());
    const std::int64_t index = indices.integer(position_of({first, last}, indices.shape()));
    require(index >= -size && index < size, "found the index {}, expected {} to {}", index, -size, size - 1);
    at.insert(at.erase(first, last), index < 0 ? index + size : index);
    return at;
  });
}

Job job(const NodeView& node) {
  const int axis = axis_of(node);
  const DeviceTensor& source = node.input(0).device;
  const DeviceTensor& indices = node.input(1).device;
  const auto all_axes = [](const DeviceTensor& tensor) {
    return axis_order(Format::Bfyx, tensor.shape().size());
  };
  const auto no_axes = [](const DeviceTensor& tensor) {
    return std::vector(tensor.shape().size(), Layout::unit_axis);
  };
  const Dims& shape = node.output().shape;
  return {.inputs = {{"SRC",
                      source.picked(spliced(all_axes(source), axis, no_axes(indices))).broadcast_to(shape)},
                     {"INDICES",
                      indices.picked(spliced(no_axes(source), axis, all_axes(indices))).broadcast_to(shape)}},
          .target = Target::of(node),
          .parameters = {source.shape()[axis], source.layout.pitches[axis]}};
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const std::vector<bool> index_axes =
      spliced(std::vector<bool>(node.input(0).shape.size(), false), axis_of(node),
              std::vector<bool>(node.input(1).shape.size(), true));
  return single_job(node, setup, job_program(kernels::gather, setup),
                    Walk::over_output(node, setup, index_axes), job);
}

}  // namespace

const OpDef& gather_op() {
  static const OpDef op{.fewest_inputs = 2,
                        .most_inputs = 2,
                        .data_inputs = {0b01},
                        .flow = Flow::Copies,
                        .takes_epilogue = true,
                        .infer = infer,
                        .reference = reference,
                        .candidates = {{.name = "gather", .prepare = prepare}}};
  return op;
}

}  // namespace clarinet::ops
