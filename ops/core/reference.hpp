#pragma once

#include <cstring>

#include "ops/core/node.hpp"

// Helpers for the host references. They share no indexing with the kernels.
namespace clarinet::ops {

inline const Tensor& data_of(const NodeView& node, int input) {
  const std::optional<Tensor>& data = node.input(input).data;
  if (!data) fail(ErrorKind::Model, "'{}' is not known on the host", node.input(input).name);
  return *data;
}

/// Calls `visit(at, position)` for every coordinate of `shape`, in logical order.
template <class Visit>
void for_each_coordinate(const Shape& shape, const Visit& visit) {
  Shape at(shape.size());
  const std::int64_t count = element_count(shape);
  for (std::int64_t position = 0; position < count; ++position) {
    visit(std::as_const(at), position);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++at[axis] < shape[axis]) break;
      at[axis] = 0;
    }
  }
}

/// The logical position of a coordinate. `shape` broadcasts: it may lack leading axes or have sizes of 1.
inline std::int64_t position_of(const Shape& at, const Shape& shape) {
  const std::size_t extra = at.size() - shape.size();
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + (shape[axis] == 1 ? 0 : at[extra + axis]);
  }
  return position;
}

/// Calls `visit(positions)` for every row along one axis.
template <class Visit>
void for_each_row(const Shape& shape, int axis, const Visit& visit) {
  Shape rows = shape;
  rows[axis] = 1;
  for_each_coordinate(rows, [&](Shape at, std::int64_t /*position*/) {
    Shape row;
    for (; at[axis] < shape[axis]; ++at[axis]) row.push_back(position_of(at, shape));
    visit(std::as_const(row));
  });
}

inline void copy_element(const Tensor& from, std::int64_t from_position, Tensor& to,
                         std::int64_t to_position) {
  if (is_float(from.dtype())) {
    to.set_real(to_position, from.real(from_position));
  } else {
    to.set_integer(to_position, from.integer(from_position));
  }
}

/// Fills `output` with the element of `input` that `source` names for each coordinate.
template <class Source>
void copy_by_coordinate(const Tensor& input, Tensor& output, const Source& source) {
  for_each_coordinate(output.shape(), [&](const Shape& at, std::int64_t position) {
    copy_element(input, position_of(source(at), input.shape()), output, position);
  });
}

}  // namespace clarinet::ops
