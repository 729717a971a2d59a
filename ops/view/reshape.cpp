// The operators that change only a shape, and the one that reads it.
#include <algorithm>

#include "ops/core/op.hpp"

namespace clarinet::ops {
namespace {

/// The size that makes `known` hold as many elements as `whole`. Equal factors cancel first, so that
/// named sizes leave no trace.
Dim remaining_size(Dims whole, const Dims& known) {
  Dim divisor = 1;
  for (const Dim& size : known) {
    if (const auto same = std::ranges::find(whole, size); same != whole.end()) {
      whole.erase(same);
    } else {
      divisor = divisor * size;
    }
  }
  return divisor == 0 ? 0 : floor_div(product(whole), divisor);
}

std::vector<TensorType> infer_reshape(const NodeView& node) {
  const Value& input = node.input(0);
  const Dims wanted = node.input(1).sizes();
  const auto expect = [&](bool holds) {
    if (!holds) node.expect(0, false, "a shape that can become {}", to_string(wanted));
  };
  Dims shape;
  std::optional<std::ptrdiff_t> open_axis;
  for (std::ptrdiff_t axis = 0; axis < std::ssize(wanted); ++axis) {
    if (wanted[axis] == -1) {
      expect(!open_axis);
      open_axis = axis;
    } else if (wanted[axis] == 0 && !node.attributes<schema::ReshapeDef>().allow_zero) {
      expect(axis < input.rank());
      shape.push_back(input.shape[axis]);
    } else {
      expect(!below(wanted[axis], 0));
      shape.push_back(wanted[axis]);
    }
  }
  if (open_axis) shape.insert(shape.begin() + *open_axis, remaining_size(input.shape, shape));
  expect(!differ(product(shape), product(input.shape)));
  return {{input.dtype, shape}};
}

std::vector<TensorType> infer_flatten(const NodeView& node) {
  const Dims& shape = node.input(0).shape;
  const int axis = node.attributes<schema::FlattenDef>().axis;
  const auto middle = shape.begin() + (axis == std::ssize(shape) ? axis : checked_axis(axis, shape.size()));
  return {{node.input(0).dtype, {product({shape.begin(), middle}), product({middle, shape.end()})}}};
}

std::vector<TensorType> infer_squeeze(const NodeView& node) {
  const Value& input = node.input(0);
  const std::optional<std::vector<int>> known = node.axes(node.attributes<schema::SqueezeDef>().axes);
  if (!known) return {{input.dtype, node.unknown_shape(input.rank() - std::ssize(node.input(1).sizes()))}};
  const std::vector<int>& axes = *known;
  node.expect(0, !axes.empty() || all_fixed(input.shape), "fixed sizes, as no axes are given");
  const std::vector<bool> listed = axis_mask(axes, input.shape.size());
  Dims shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    node.expect(0, !listed[axis] || !differ(input.shape[axis], 1), "size 1 on axis {}", axis);
    if (axes.empty() ? input.shape[axis] != 1 : !listed[axis]) shape.push_back(input.shape[axis]);
  }
  return {{input.dtype, shape}};
}

std::vector<TensorType> infer_unsqueeze(const NodeView& node) {
  const Value& input = node.input(0);
  const std::optional<std::vector<int>> known = node.axes(node.attributes<schema::UnsqueezeDef>().axes);
  if (!known) return {{input.dtype, node.unknown_shape(input.rank() + std::ssize(node.input(1).sizes()))}};
  const std::vector<int>& axes = *known;
  Dims shape;
  auto next = input.shape.begin();
  for (const bool added : axis_mask(axes, input.shape.size() + axes.size()))
    shape.push_back(added ? 1 : *next++);
  return {{input.dtype, shape}};
}

OpDef reshaping_op(std::vector<TensorType> (*infer)(const NodeView&), int fewest_inputs, int most_inputs) {
  return {
      .inputs = {.fewest = fewest_inputs, .most = most_inputs, .host = {0b10}, .data = {0b01}},
      .semantics = {infer,
                    [](const NodeView& node, std::span<Tensor> outputs) {
                      outputs[0] = data_of(node, 0).reshaped(outputs[0].shape());
                    }},
      .flow = Flow::Copies,
      .view = [](const NodeView& node, const Layout& input) { return input.reshaped(node.output().shape); },
      .rows_read = rows_of_first_input};
}

std::vector<TensorType> infer_shape_of(const NodeView& node) {
  return {{DType::I64, {node.input(0).rank()}}};
}

std::optional<Dims> shape_elements(const NodeView& node) {
  Dims sizes;
  for (const Dim& size : node.input(0).shape) sizes.push_back(size.as_size());
  return sizes;
}

void shape_of_reference(const NodeView& node, std::span<Tensor> outputs) {
  outputs[0] = Tensor::of(outputs[0].shape(), to_shape(node.input(0).shape));
}

}  // namespace

DEFINE_OPERATOR(Reshape) { return reshaping_op(infer_reshape, 2, 2); }

DEFINE_OPERATOR(Flatten) { return reshaping_op(infer_flatten, 1, 1); }

DEFINE_OPERATOR(Squeeze) { return reshaping_op(infer_squeeze, 1, 2); }

DEFINE_OPERATOR(Unsqueeze) { return reshaping_op(infer_unsqueeze, 1, 2); }

DEFINE_OPERATOR(ShapeOf) {
  return {.inputs = {.data = {}},
          .semantics = {infer_shape_of, shape_of_reference},
          .elements = shape_elements,
          .reads_shapes_only = true};
}

}  // namespace clarinet::ops
