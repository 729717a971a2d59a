#include <algorithm>

#include "base/text.hpp"
#include "ops/core/job.hpp"

namespace clarinet::ops {
namespace {

using schema::PadMode;

PadMode mode_of(const NodeView& node) { return node.attributes<schema::PadDef>().mode; }

std::vector<TensorType> infer(const NodeView& node) {
  const Value& input = node.input(0);
  const Dims pads = node.input(1).sizes();
  node.expect(0, input.rank() > 0, "at least one axis");
  node.expect(1, std::ssize(pads) == std::ptrdiff_t{2} * input.rank(), "two values for each of the {} axes",
              input.rank());
  if (node.has_input(2)) {
    node.expect(2, node.input(2).dtype == input.dtype && product(node.input(2).shape) == 1, "one {} value",
                to_string(input.dtype));
  }
  TensorType result = input;
  for (int axis = 0; axis < input.rank(); ++axis) {
    result.shape[axis] = input.shape[axis] + pads[axis] + pads[input.rank() + axis];
    node.expect(0, !below(result.shape[axis], 0), "more on axis {} than the negative pads remove", axis);
    node.expect(
        0, mode_of(node) == PadMode::Constant || input.shape[axis] != 0 || !differ(result.shape[axis], 0),
        "values to repeat on axis {}", axis);
  }
  return {result};
}

std::int64_t source_index(PadMode mode, std::int64_t index, std::int64_t size) {
  if (mode == PadMode::Edge || (size == 1 && mode != PadMode::Constant))
    return std::clamp<std::int64_t>(index, 0, size - 1);
  if (mode != PadMode::Constant) index %= mode == PadMode::Wrap ? size : 2 * (size - 1);
  while (mode != PadMode::Constant && (index < 0 || index >= size)) {
    if (mode == PadMode::Wrap) {
      index += index < 0 ? size : -size;
    } else {
      index = index < 0 ? -index : 2 * (size - 1) - index;
    }
  }
  return index;
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor& input = data_of(node, 0);
  const Shape pads = to_shape(node.input(1).sizes());
  for_each_coordinate(outputs[0].shape(), [&](Shape at, std::int64_t position) {
    bool inside = true;
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      at[axis] = source_index(mode_of(node), at[axis] - pads[axis], input.shape()[axis]);
      inside = inside && at[axis] >= 0 && at[axis] < input.shape()[axis];
    }
    if (inside) {
      copy_element(input, position_of(at, input.shape()), outputs[0], position);
    } else if (node.has_input(2)) {
      copy_element(data_of(node, 2), 0, outputs[0], position);
    }
  });
}

Job job(const NodeView& node) {
  Job job{.inputs = {{"SRC", node.input(0).device}}, .epilogue = Epilogue::of(node)};
  for (int axis = 0; axis < node.input(0).rank(); ++axis)
    job.parameters.append(Int{node.input(1).sizes()[axis]});
  if (node.has_input(2))
    job.inputs.emplace_back("FILL", node.input(2).device.picked({}).broadcast_to(job.epilogue.shape()));
  return job;
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const Dims pads = node.input(1).sizes();
  std::vector<bool> padded(node.input(0).shape.size());
  for (std::size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] != 0) padded[i % padded.size()] = true;
  }
  const Program program =
      job_program(kernels::pad, setup)
          .define("SOURCE_INDEX", "source_" + snake_case(schema::EnumNamePadMode(mode_of(node))))
          .define("HAS_FILL", node.has_input(2));
  return single_job(node, setup, program, Walk::over_output(node, setup, padded), job);
}

ValueId rows_read(const NodeView& node, int input, ValueId output_rows) {
  return node.input(1).sizes()[0] == 0 ? rows_of_first_input(node, input, output_rows) : no_value;
}

}  // namespace

DEFINE_OPERATOR(Pad) {
  return {.inputs = {.fewest = 2, .most = 3, .host = {0b010}, .data = {0b101}},
          .semantics = {infer, reference},
          .flow = Flow::Copies,
          .takes_epilogue = true,
          .kernels = {{.name = "pad", .prepare = prepare}},
          .rows_read = rows_read};
}

}  // namespace clarinet::ops
