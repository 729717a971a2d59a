// The operators that are a plain copy: Cast, Reorder and Expand.
#include "ops/copy/copy.hpp"

#include "ops/core/reference.hpp"

namespace clarinet::ops {
namespace {

Job copy_input(const NodeView& node) { return copy_job(node.input(0).device, Target::of(node)); }

void cast_reference(const NodeView& node, std::span<Tensor> outputs) {
  outputs[0] = data_of(node, 0).cast(outputs[0].dtype());
}

std::vector<TensorType> infer_cast(const NodeView& node) {
  return {{node.attributes<schema::CastDef>().to, node.input(0).shape}};
}

std::optional<Dims> cast_elements(const NodeView& node) {
  const DType to = node.output().dtype;
  return to == DType::I64 || to == DType::I32 ? node.input(0).elements : std::nullopt;
}

Wishes reorder_wishes(const NodeView& node) {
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

}  // namespace

Candidate copy_candidate(Job (*describe)(const NodeView&)) {
  return {.name = "copy", .prepare = [describe](const NodeView& node, Setup& setup) {
            return single_job(node, setup, job_program(kernels::copy, setup), Walk::over_output(node, setup),
                              describe);
          }};
}

const OpDef& cast_op() {
  static const OpDef op{.takes_epilogue = true,
                        .infer = infer_cast,
                        .reference = cast_reference,
                        .candidates = {copy_candidate(copy_input)},
                        .elements = cast_elements,
                        .rows_read = rows_of_first_input};
  return op;
}

const OpDef& reorder_op() {
  static const OpDef op{.flow = Flow::Copies,
                        .takes_epilogue = true,
                        .infer = infer_reorder,
                        .reference = cast_reference,
                        .candidates = {{.name = "copy",
                                        .wishes = reorder_wishes,
                                        .prepare = copy_candidate(copy_input).prepare}},
                        .rows_read = rows_of_first_input};
  return op;
}

const OpDef& expand_op() {
  static const OpDef op{.fewest_inputs = 2,
                        .most_inputs = 2,
                        .host_inputs = {0b10},
                        .data_inputs = {0b01},
                        .flow = Flow::Copies,
                        .takes_epilogue = true,
                        .infer = infer_expand,
                        .reference = expand_reference,
                        .candidates = {copy_candidate(copy_input)}};
  return op;
}

}  // namespace clarinet::ops
