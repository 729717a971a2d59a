// It has no kernel: it is shape arithmetic, in double as torchvision's is.
#include <algorithm>
#include <cmath>

#include "ops/core/op.hpp"

namespace clarinet::ops {
namespace {

std::vector<TensorType> infer(const NodeView& node) {
  const auto& op = node.attributes<schema::ScaledSizeDef>();
  require(op.min_size >= 1 && op.max_size >= 1, "the sizes are {} and {}, expected at least 1", op.min_size,
          op.max_size);
  node.expect(0, node.input(0).sizes().size() == 2, "a height and a width");
  return {{DType::I64, {2}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto& op = node.attributes<schema::ScaledSizeDef>();
  const double height = data_of(node, 0).real(0);
  const double width = data_of(node, 0).real(1);
  const double scale = std::min(op.min_size / std::min(height, width), op.max_size / std::max(height, width));
  require(height * scale >= 1 && width * scale >= 1,
          "the image is {}x{}, expected one that keeps a pixel on each side when scaled", height, width);
  outputs[0].set_real(0, std::floor(height * scale));
  outputs[0].set_real(1, std::floor(width * scale));
}

}  // namespace

DEFINE_OPERATOR(ScaledSize) {
  return {.inputs = {.host = {0b1}, .data = {}}, .semantics = {infer, reference}};
}

}  // namespace clarinet::ops
