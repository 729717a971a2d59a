#pragma once

#include <array>
#include <cmath>

#include "ops/core/job.hpp"

// The host's side of boxes.clh.
namespace clarinet::ops {

/// x1, y1, x2, y2
using Box = std::array<float, 4>;

inline float float_at(const Tensor& tensor, std::int64_t position) {
  return static_cast<float>(tensor.real(position));
}

/// Four values, `step` apart in logical order.
inline Box box_at(const Tensor& tensor, std::int64_t first, std::int64_t step = 1) {
  return {float_at(tensor, first), float_at(tensor, first + step), float_at(tensor, first + 2 * step),
          float_at(tensor, first + 3 * step)};
}

inline void set_box(Tensor& tensor, std::int64_t first, const Box& box) {
  for (int corner = 0; corner < 4; ++corner) tensor.set_real(first + corner, box[corner]);
}

inline float overlap_of(const Box& a, const Box& b, float offset) {
  const float width = std::fmin(a[2], b[2]) - std::fmax(a[0], b[0]) + offset;
  const float height = std::fmin(a[3], b[3]) - std::fmax(a[1], b[1]) + offset;
  const auto area = [&](const Box& box) { return (box[2] - box[0] + offset) * (box[3] - box[1] + offset); };
  return width > 0 && height > 0 ? width * height / (area(a) + area(b) - width * height) : 0;
}

inline Box decode_center_size(const Box& box, const Box& deltas, float max_log_size, float offset) {
  Box result{};
  for (int axis = 0; axis < 2; ++axis) {
    const float side = box[2 + axis] - box[axis] + offset;
    const float centre = deltas[axis] * side + (box[axis] + 0.5F * side);
    const float half_side = 0.5F * (std::exp(std::min(deltas[2 + axis], max_log_size)) * side);
    result[axis] = centre - half_side;
    result[2 + axis] = centre + half_side;
  }
  return result;
}

inline Box clip_box(Box box, float width, float height) {
  for (int corner = 0; corner < 4; ++corner) {
    box[corner] = box[corner] < 0 ? 0 : std::min(box[corner], corner % 2 == 0 ? width : height);
  }
  return box;
}

/// The tensor with rank 4, by new axes of size 1 in front.
inline DeviceTensor at_rank_4(const DeviceTensor& tensor) {
  std::vector<int> axes = axis_order(Format::Bfyx, tensor.shape().size());
  axes.insert(axes.begin(), 4 - axes.size(), Layout::unit_axis);
  return tensor.picked(axes);
}

/// A tensor of any rank with only one axis that is not 1, as [1, 1, 1, size].
inline DeviceTensor as_list(const DeviceTensor& tensor) {
  int longest = Layout::unit_axis;
  for (int axis = 0; axis < std::ssize(tensor.shape()); ++axis)
    longest = tensor.shape()[axis] != 1 ? axis : longest;
  return at_rank_4(tensor.picked({longest}));
}

/// Checks that an input is such a tensor, and gives its size.
inline Dim list_size(const NodeView& node, int input) {
  const Dims& shape = node.input(input).shape;
  node.expect(input, std::ranges::count(shape, Dim{1}) + 1 >= std::ssize(shape), "one list of values");
  return product(shape);
}

inline void expect_indices(const NodeView& node, int input, const Dim& rows) {
  const DType dtype = node.input(input).dtype;
  node.expect(input, (dtype == DType::I32 || dtype == DType::I64) && !differ(list_size(node, input), rows),
              "i32 or i64, one for each of the {} rows", to_string(rows));
}

inline Program box_program(const ocl::KernelSource& source, const Setup& setup) {
  return job_program(source, setup).exact_division(setup.device());
}

/// One work-item for each place of a rank-4 domain, in logical order.
inline Walk plain_walk() { return Walk::in_logical_order(4); }

}  // namespace clarinet::ops
