#pragma once

#include "ops/core/launch.hpp"

namespace clarinet::ops {

/// Where a kernel's results go, and what happens to them on the way: the host side of epilogue.clh.
struct Epilogue {
  struct BoundStep {
    Step step;
    /// Broadcast to the output's shape, unless the step doubles it. Of a table, its first entry.
    std::optional<DeviceTensor> operand;
  };

  /// Only the first `count * scale` entries of the output's `axis` need to be computed.
  struct Live {
    DeviceTensor count;
    int axis = 0;
    Dim scale = 1;
  };

  /// One or several steps as a kernel has them: a macro of epilogue.clh, with a function of functions.clh.
  struct Call {
    std::string macro;
    std::string function;
    /// The one that has the operand, if any has.
    const BoundStep* bound;
    /// Each quantised layer has its own, so they are arguments.
    std::vector<float> scales = {};
  };

  DeviceTensor output;
  std::vector<BoundStep> steps;
  std::optional<Live> live;

  /// The node's output with its fused steps.
  static Epilogue of(const NodeView& node);

  const Dims& shape() const { return output.shape(); }
  std::vector<Call> calls() const;
  bool has_scales() const;
  /// Whether a kernel that reads this type must compute in integers, to be exact.
  bool needs_integers(DType read) const {
    return !is_float(read) && !is_float(output.dtype) && !has_scales();
  }
  /// With one more step, before the others.
  Epilogue after(const Step& step, const std::optional<DeviceTensor>& operand) const;
  /// With the output and every operand seen through the same change of layout.
  Epilogue viewed(const std::function<Layout(const Layout&)>& change) const;
  Epilogue picked(const std::vector<int>& axes) const;
  /// Adds the arguments for EPILOGUE_PARAMS.
  Launch&& pass_to(Launch& launch) const;
  void pass_operands_to(Launch& launch) const;
};

}  // namespace clarinet::ops
