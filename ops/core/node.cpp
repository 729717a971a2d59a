#include "ops/core/node.hpp"

namespace clarinet::ops {

std::string Value::describe() const {
  return fmt::format("'{}' is {} {}", name, clarinet::to_string(dtype), to_string(shape));
}

Dims Value::sizes() const {
  if (rank() > 1 || is_float(dtype)) fail(ErrorKind::Model, "{}, expected a vector of integers", describe());
  require(elements.has_value(), "'{}' depends on tensor data, expected a constant or shape arithmetic", name);
  return elements.value_or(Dims{});
}

const Value& NodeView::input(int index) const {
  require(has_input(index), "input {} is left out, expected a value", index);
  return values_[node_.inputs[index]];
}

const Value& NodeView::float_input(int index, int lowest_rank, int highest_rank) const {
  const Value& value = input(index);
  expect(index, is_float(value.dtype), "f32 or f16");
  if (lowest_rank == highest_rank) expect(index, value.rank() == lowest_rank, "rank {}", lowest_rank);
  expect(index, value.rank() >= lowest_rank && value.rank() <= highest_rank, "rank {} to {}", lowest_rank,
         highest_rank);
  return value;
}

}  // namespace clarinet::ops
