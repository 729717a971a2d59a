#include "ops/core/job.hpp"

namespace clarinet::ops {
namespace {

std::vector<TensorType> infer(const NodeView& node) {
  const Value& first = node.input(1);
  node.expect(0, node.input(0).dtype == DType::Bool, "bool");
  node.expect(2, node.input(2).dtype == first.dtype, "{}, the type of '{}'", to_string(first.dtype),
              first.name);
  return {{first.dtype, broadcast(node.input(0).shape, broadcast(first.shape, node.input(2).shape))}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    const Tensor& chosen =
        data_of(node, data_of(node, 0).integer(position_of(at, data_of(node, 0).shape())) != 0 ? 1 : 2);
    copy_element(chosen, position_of(at, chosen.shape()), outputs[0], position);
  });
}

std::optional<Dims> elements(const NodeView& node) {
  if (!node.input(0).data || !node.input(1).elements || !node.input(2).elements) return std::nullopt;
  Dims result;
  for_each_coordinate(to_shape(node.output().shape), [&](const Shape& at, std::int64_t /*position*/) {
    const Value& chosen =
        node.input(data_of(node, 0).integer(position_of(at, data_of(node, 0).shape())) != 0 ? 1 : 2);
    result.push_back((*chosen.elements)[position_of(at, to_shape(chosen.shape))]);
  });
  return result;
}

Job job(const NodeView& node) {
  const auto whole = [&](int input) { return node.input(input).device.broadcast_to(node.output().shape); };
  return {.inputs = {{"IF_SO", whole(1)}, {"IF_NOT", whole(2)}, {"CONDITION", whole(0)}},
          .epilogue = Epilogue::of(node)};
}

Kernel prepare(const NodeView& node, Setup& setup) {
  return single_job(node, setup, job_program(kernels::where, setup), Walk::over_output(node, setup), job);
}

}  // namespace

DEFINE_OPERATOR(Where) {
  return {.inputs = {.fewest = 3, .most = 3, .data = {0b110}},
          .semantics = {infer, reference},
          .flow = Flow::Arithmetic,
          .takes_epilogue = true,
          .kernels = {{.name = "where", .prepare = prepare}},
          .elements = elements};
}

}  // namespace clarinet::ops
