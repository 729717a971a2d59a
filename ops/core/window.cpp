#include "ops/core/window.hpp"

#include "base/fail.hpp"

namespace clarinet::ops {

std::vector<int> per_axis(const char* name, const std::vector<int>& values, std::size_t count, int lowest) {
  if (values.empty()) return std::vector<int>(count, lowest);
  require(values.size() == count, "{} has {} values, expected {}", name, values.size(), count);
  for (const int value : values)
    require(value >= lowest, "{} holds {}, expected at least {}", name, value, lowest);
  return values;
}

void share_padding(WindowAxis& axis, const Dim& total, bool odd_at_end) {
  axis.pad_start = odd_at_end ? floor_div(total, 2) : ceil_div(total, 2);
  axis.pad_end = total - axis.pad_start;
}

Window slide(Window window, const Dims& input, schema::Padding padding, bool ceil_mode) {
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const Dim& size = input[input.size() - window.size() + i];
    require(axis.taps >= 1, "the window has {} taps on spatial axis {}, expected at least 1", axis.taps, i);
    if (padding != schema::Padding::Explicit) {
      axis.positions = ceil_div(size, axis.stride);
      const Dim total = max((axis.positions - 1) * axis.stride + axis.span() - size, 0);
      share_padding(axis, total, padding == schema::Padding::SameUpper);
      continue;
    }
    const Dim padded = size + axis.pad_start + axis.pad_end;
    require(below(padded, std::int64_t{1} << 31) || !padded.fixed(), "spatial axis {} is padded past 2^31",
            i);
    axis.positions = floor_div(padded - axis.span(), axis.stride) + 1;
    if (ceil_mode) {
      // A last window that would start in the padding is dropped.
      axis.positions =
          min(ceil_div(padded - axis.span(), axis.stride) + 1, ceil_div(size + axis.pad_start, axis.stride));
    }
    if (below(axis.positions, 1)) {
      fail(ErrorKind::Model,
           "the input is {}, so spatial axis {} has {} with padding, expected at least the window's {}",
           to_string(input), i, to_string(padded), axis.span());
    }
  }
  return window;
}

Dims windowed_shape(const Dim& batch, const Dim& channels, const Window& window) {
  Dims shape{batch, channels};
  for (const WindowAxis& axis : window) shape.push_back(axis.positions);
  return shape;
}

}  // namespace clarinet::ops
