#include <cmath>
#include <limits>

#include "ops/core/job.hpp"

namespace clarinet::ops {
namespace {

using schema::SoftmaxDef;

int axis_of(const NodeView& node) {
  return checked_axis(node.attributes<SoftmaxDef>().axis, node.input(0).shape.size());
}

std::vector<TensorType> infer(const NodeView& node) {
  axis_of(node);
  return {node.float_input(0, 1)};
}

/// The input's shape with one place for each row.
Dims rows_of(const NodeView& node) {
  Dims rows = node.input(0).shape;
  rows[axis_of(node)] = 1;
  return rows;
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor& input = data_of(node, 0);
  for_each_row(input.shape(), axis_of(node), [&](const Shape& row) {
    double largest = -std::numeric_limits<double>::infinity();
    double sum = 0;
    for (const std::int64_t i : row) largest = std::max(largest, input.real(i));
    for (const std::int64_t i : row) sum += std::exp(input.real(i) - largest);
    for (const std::int64_t i : row) {
      const double logarithm = input.real(i) - largest - std::log(sum);
      outputs[0].set_real(i, node.attributes<SoftmaxDef>().log ? logarithm : std::exp(logarithm));
    }
  });
}

Job job(const NodeView& node) {
  const DeviceTensor& input = node.input(0).device;
  return {.inputs = {{"SRC", input}},
          .epilogue = Epilogue::of(node),
          .domain = rows_of(node),
          .partition_work = input.shape()[axis_of(node)],
          .partition_work_adjacent = input.layout.pitches[axis_of(node)] == 1};
}

Kernel prepare(const NodeView& node, Setup& setup, Program& program) {
  program.define("AXIS", axis_of(node)).define("LOGARITHM", node.attributes<SoftmaxDef>().log);
  const std::vector<bool> along_row = axis_mask({axis_of(node)}, node.input(0).shape.size());
  return single_job(node, setup, program, Walk::over_output(node, setup, along_row), job);
}

ValueId rows_read(const NodeView& node, int /*input*/, ValueId output_rows) {
  return axis_of(node) != 0 ? output_rows : no_value;
}

}  // namespace

DEFINE_OPERATOR(Softmax) {
  return {.semantics = {infer, reference},
          .takes_epilogue = true,
          .kernels = reduction_kernels(prepare, kernels::softmax),
          .rows_read = rows_read};
}

}  // namespace clarinet::ops
