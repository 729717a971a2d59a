// Batch norm has no kernel: a pass spells it out as a product and a sum, which then fold or fuse.
#include <cmath>

#include "ops/core/op.hpp"

namespace clarinet::ops {
namespace {

std::vector<TensorType> infer(const NodeView& node) {
  const Value& x = node.float_input(0, 2);
  for (int i = 1; i < node.input_count(); ++i) {
    node.expect(i, !differ(node.float_input(i, 1, 1).shape[0], x.shape[1]),
                "one value for each of the {} channels", to_string(x.shape[1]));
  }
  return {x};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const double epsilon = node.attributes<schema::BatchNormDef>().epsilon;
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    const auto parameter = [&](int input) { return data_of(node, input).real(at[1]); };
    const double normalised =
        (data_of(node, 0).real(position) - parameter(3)) / std::sqrt(parameter(4) + epsilon);
    outputs[0].set_real(position, normalised * parameter(1) + parameter(2));
  });
}

}  // namespace

DEFINE_OPERATOR(BatchNorm) {
  return {
      .inputs = {.fewest = 5, .most = 5}, .semantics = {infer, reference}, .rows_read = rows_of_first_input};
}

}  // namespace clarinet::ops
