#pragma once

#include <optional>

#include "ops/core/dim.hpp"

namespace clarinet::ops {

/// How to lay out a tensor that has memory of its own.
struct Arrangement {
  /// The axes from slowest to fastest.
  std::vector<int> order;
  /// The fastest axis is padded to a multiple of this.
  int alignment = 1;

  static Arrangement of(Format format, std::size_t rank) { return {axis_order(format, rank)}; }
  /// Row-major, but for one axis that is the fastest.
  static Arrangement with_inner(int axis, std::size_t rank, int alignment = 1);

  bool operator==(const Arrangement&) const = default;
};

/// Where a tensor's elements lie, counted in elements. Formats, padding, crops, transposes, broadcasts and
/// in-place concatenation are all this one description.
struct Layout {
  /// In picked(), a new axis of size 1.
  static constexpr int unit_axis = -1;

  Dims shape;
  Dims pitches;
  Dim offset;

  static Layout dense(const Dims& shape, const Arrangement& arrangement);
  static Layout row_major(const Dims& shape) {
    return dense(shape, Arrangement::of(Format::Bfyx, shape.size()));
  }

  /// One of which nothing is known but the rank. A kernel built for it takes any other.
  static Layout unknown(std::size_t rank);

  /// The given axes in the given order. Those left out stay at index 0.
  Layout picked(const std::vector<int>& axes) const;
  Layout sliced(int axis, const Dim& start, const Dim& size, std::int64_t step = 1) const;
  /// One axis as two, the second of size `inner`. The last row may be partial.
  Layout split(int axis, const Dim& inner) const;
  Layout broadcast_to(const Dims& target) const;
  /// The same elements in logical order under another shape, if pitches can express that.
  std::optional<Layout> reshaped(const Dims& target) const;

  /// Whether `axis` is contiguous and each of its rows starts at a multiple of `alignment`.
  bool has_rows_along(int axis, int alignment) const;
  /// Whether both put every element at the same place.
  bool same_places(const Layout& other) const;
  /// The elements from the start of the memory to the last one used.
  std::int64_t extent() const;
};

}  // namespace clarinet::ops
