#pragma once

#include "ops/dense/convolution.hpp"

namespace clarinet::ops {

/// The host's side of depthwise.clh.
class Depthwise {
 public:
  static bool fits(const Convolution& problem);

  Depthwise(const Convolution& problem, Setup& setup);

  /// Comes after Program::lanes().
  static Program& define(Program& program, const Convolution& problem, int pixels);
  DeviceTensor filters(const Convolution& problem, Recorder& recorder) const;

 private:
  PackedFilters packed_;
};

}  // namespace clarinet::ops
