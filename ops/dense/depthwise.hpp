#pragma once

#include "ops/dense/convolution.hpp"

namespace clarinet::ops {

/// The host's side of depthwise.clh.
class Depthwise {
 public:
  static bool fits(const Convolution& problem);
  static bool can_run_inside(const Convolution& pointwise, const Convolution& depthwise);
  /// For SOURCE_PARAMS of source.clh: a problem's input, or else the depthwise layer that makes it.
  static Program& define_source(Program& program, const Convolution& problem, int pixels);
  static void pass_source(Launch& launch, const Convolution& problem,
                          const std::optional<DeviceTensor>& filters);

  Depthwise(const Convolution& problem, Setup& setup);

  /// Comes after Program::lanes().
  static Program& define(Program& program, const Convolution& problem, int pixels);
  DeviceTensor filters(const Convolution& problem, Recorder& recorder) const;

 private:
  PackedFilters packed_;
};

}  // namespace clarinet::ops
