#pragma once

#include "ops/core/launch.hpp"

namespace clarinet::ops {

/// Where a kernel's results go, and what happens to them on the way: the host side of epilogue.clh.
struct Target {
  struct BoundStep {
    Step step;
    /// Broadcast to the output's shape.
    std::optional<DeviceTensor> operand;
  };

  DeviceTensor output;
  std::vector<BoundStep> steps;

  /// The node's output with its fused steps.
  static Target of(const NodeView& node);

  const Dims& shape() const { return output.shape(); }
  /// With one more step, before the others.
  Target after(const Step& step, const std::optional<DeviceTensor>& operand) const;
  /// With the output and every operand seen through the same change of layout.
  Target viewed(const std::function<Layout(const Layout&)>& change) const;
  Target picked(const std::vector<int>& axes) const;
  /// Adds the arguments for TARGET_PARAMS.
  void pass_to(Launch& launch) const;
};

}  // namespace clarinet::ops
