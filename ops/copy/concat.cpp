#include "ops/copy/copy.hpp"

namespace clarinet::ops {
namespace {

int axis_of(const NodeView& node) {
  return checked_axis(node.attributes<schema::ConcatDef>().axis, node.input(0).shape.size());
}

std::vector<TensorType> infer(const NodeView& node) {
  const int axis = axis_of(node);
  TensorType result = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) {
    const Value& input = node.input(i);
    bool matches = input.dtype == result.dtype && input.rank() == result.rank();
    for (int other = 0; matches && other < result.rank(); ++other) {
      matches = other == axis || !differ(input.shape[other], result.shape[other]);
    }
    if (!matches) node.expect(i, false, "the same on all but axis {}, as {}", axis, node.input(0).describe());
    result.shape[axis] = result.shape[axis] + input.shape[axis];
  }
  return {result};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const int axis = axis_of(node);
  std::int64_t start = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    const Tensor& input = data_of(node, i);
    for_each_coordinate(input.shape(), [&](Shape at, std::int64_t position) {
      at[axis] += start;
      copy_element(input, position, outputs[0], position_of(at, outputs[0].shape()));
    });
    start += input.shape()[axis];
  }
}

Layout place_input(const NodeView& node, int input, const Layout& output) {
  const int axis = axis_of(node);
  Dim start = 0;
  for (int i = 0; i < input; ++i) start = start + node.input(i).shape[axis];
  Layout place = output.sliced(axis, start, node.input(input).shape[axis]);
  place.shape = node.input(input).shape;
  return place;
}

Job job_for(const NodeView& node, int input) {
  const Epilogue place =
      Epilogue::of(node).viewed([&](const Layout& whole) { return place_input(node, input, whole); });
  return copy_job(node.input(input).device, place);
}

Kernel prepare(const NodeView& node, Setup& setup) {
  std::vector<Kernel> copies;
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.input(i).written_within != node.node().outputs[0])
      copies.push_back(prepare_copy(std::bind_back(job_for, i), node, setup));
  }
  return [copies](const NodeView& planned, PlanRecorder& recorder) {
    for (const Kernel& copy : copies) copy(planned, recorder);
  };
}

ValueId rows_read(const NodeView& node, int /*input*/, ValueId output_rows) {
  return axis_of(node) != 0 ? output_rows : no_value;
}

}  // namespace

DEFINE_OPERATOR(Concat) {
  return {.inputs = {.most = any_number},
          .semantics = {infer, reference},
          .flow = Flow::Copies,
          .kernels = {{.name = "copy", .prepare = prepare}},
          .place_input = place_input,
          .rows_read = rows_read};
}

}  // namespace clarinet::ops
