#pragma once

#include "ops/core/dim.hpp"

namespace clarinet::ops {

/// How one axis is resized.
struct ResizedAxis {
  int axis = 0;
  Dim input;
  Dim output;
  /// The scale as a fraction, so that a ratio of sizes stays exact. Known once the sizes are.
  double numerator = 1;
  double denominator = 1;
  /// For CropAndResize, as fractions of the input.
  double region_start = 0;
  double region_end = 1;
};

/// For each output index of one axis, the input indices that it reads and their weights.
struct Taps {
  struct Tap {
    /// -1 where the output takes the extrapolation value.
    std::int32_t index = 0;
    float weight = 0;
  };

  std::int64_t count = 1;
  /// `count` for each output index.
  std::vector<Tap> taps;

  Taps(const schema::ResizeDef& op, const ResizedAxis& axis);
};

/// The linear or cubic filter at a distance in pixels.
double filter_weight(const schema::ResizeDef& op, double distance);

/// Taps::count if it does not depend on the scale, else 0.
int fixed_tap_count(const schema::ResizeDef& op);

}  // namespace clarinet::ops
