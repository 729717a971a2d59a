#include "ops/core/node.hpp"

#include <algorithm>

namespace clarinet::ops {

std::string Value::describe() const {
  return fmt::format("'{}' is {} {}", name, clarinet::to_string(dtype), to_string(shape));
}

Dims Value::sizes() const {
  if (rank() > 1 || is_float(dtype)) fail(ErrorKind::Model, "{}, expected a vector of integers", describe());
  require(elements.has_value(),
          "'{}' depends on tensor data, expected a constant, shape arithmetic or a Readback", name);
  return elements.value_or(Dims{});
}

const Value& NodeView::input(int index) const {
  require(has_input(index), "input {} is left out, expected a value", index);
  return values_[node_->inputs[index]];
}

std::optional<std::vector<int>> NodeView::axes(const std::vector<int>& attribute) const {
  if (!has_input(1)) return attribute;
  const Dims given = input(1).sizes();
  if (!all_fixed(given)) return std::nullopt;
  std::vector<int> result;
  for (const Dim& axis : given)
    result.push_back(static_cast<int>(std::clamp<std::int64_t>(axis.value(), -1000, 1000)));
  return result;
}

Dims NodeView::unknown_shape(std::int64_t rank) const {
  require(rank >= 0, "the result would have rank {}, expected fewer axes to remove", rank);
  Dims shape(rank);
  for (std::int64_t axis = 0; axis < rank; ++axis)
    shape[axis] = Dim::opaque("size", {node_->outputs.empty() ? 0 : node_->outputs[0], axis});
  return shape;
}

const Value& NodeView::float_input(int index, int lowest_rank, int highest_rank) const {
  const Value& value = input(index);
  expect(index, value.dtype == DType::F32 || value.dtype == DType::F16, "f32 or f16");
  if (lowest_rank == highest_rank) expect(index, value.rank() == lowest_rank, "rank {}", lowest_rank);
  expect(index, value.rank() >= lowest_rank && value.rank() <= highest_rank, "rank {} to {}", lowest_rank,
         highest_rank);
  return value;
}

}  // namespace clarinet::ops
