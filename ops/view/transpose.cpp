#include <algorithm>

#include "ops/core/op.hpp"

namespace clarinet::ops {
namespace {

std::vector<int> order_of(const NodeView& node) {
  std::vector<int> order = node.attributes<schema::TransposeDef>().order;
  const std::vector<int> axes = axis_order(Format::Bfyx, node.input(0).shape.size());
  if (order.empty()) return {axes.rbegin(), axes.rend()};
  if (!std::ranges::is_permutation(order, axes)) {
    fail(ErrorKind::Model, "the order is {} and {}, expected each of its axes once",
         clarinet::to_string(Shape{order.begin(), order.end()}), node.input(0).describe());
  }
  return order;
}

std::vector<TensorType> infer(const NodeView& node) {
  Dims shape;
  for (const int axis : order_of(node)) shape.push_back(node.input(0).shape[axis]);
  return {{node.input(0).dtype, shape}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const std::vector<int> order = order_of(node);
  Shape source(order.size());
  copy_by_coordinate(data_of(node, 0), outputs[0], [&](const Shape& at) -> const Shape& {
    for (std::size_t axis = 0; axis < order.size(); ++axis) source[order[axis]] = at[axis];
    return source;
  });
}

std::optional<Layout> view(const NodeView& node, const Layout& input) { return input.picked(order_of(node)); }

ValueId rows_read(const NodeView& node, int /*input*/, ValueId output_rows) {
  return order_of(node)[0] == 0 ? output_rows : no_value;
}

}  // namespace

DEFINE_OPERATOR(Transpose) {
  return {.semantics = {infer, reference}, .flow = Flow::Copies, .view = view, .rows_read = rows_read};
}

}  // namespace clarinet::ops
