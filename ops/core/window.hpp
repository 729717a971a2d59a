#pragma once

#include "ops/core/dim.hpp"

namespace clarinet::ops {

/// A sliding window along one spatial axis.
struct WindowAxis {
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Dim pad_start;
  Dim pad_end;
  /// How many places the window takes.
  Dim positions;

  std::int64_t span() const { return (taps - 1) * dilation + 1; }
};

using Window = std::vector<WindowAxis>;

/// An attribute with one value per axis, each at least `lowest`. Empty means `lowest` for all.
std::vector<int> per_axis(const char* name, const std::vector<int>& values, std::size_t count, int lowest);

/// The checked attributes of a convolution or pool, with no positions yet.
template <class Attributes>
Window window_of(const Attributes& op, const Shape& taps) {
  const auto strides = per_axis("strides", op.strides, taps.size(), 1);
  const auto dilations = per_axis("dilations", op.dilations, taps.size(), 1);
  const auto pads = per_axis("pads", op.pads, 2 * taps.size(), 0);
  Window window;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    window.push_back({taps[axis], strides[axis], dilations[axis], pads[axis], pads[taps.size() + axis]});
  }
  return window;
}

/// Shares `total` padding between the ends of an axis.
void share_padding(WindowAxis& axis, const Dim& total, bool odd_at_end);

/// Fills in the padding and positions of a window that slides over the last axes of `input`.
Window slide(Window window, const Dims& input, schema::Padding padding, bool ceil_mode = false);

/// Batch, channels, then the window's positions.
Dims windowed_shape(const Dim& batch, const Dim& channels, const Window& window);

}  // namespace clarinet::ops
