#pragma once

#include <cstddef>
#include <string>

namespace clarinet::ocl {

/// What a device is and what it can do.
struct DeviceInfo {
  std::string name;
  std::string platform;
  std::string driver;
  bool is_gpu = false;
  int compute_units = 1;
  int max_group_size = 1;
  /// Floats in one of a CPU's vector registers.
  int float_lanes = 1;
  std::size_t local_bytes = 0;
  std::size_t global_bytes = 0;
  std::size_t max_buffer_bytes = 0;
  /// Whether it can round a quotient correctly when asked to.
  bool divides_exactly = false;
  /// NVIDIA's compute capability, such as 90 for Hopper. 0 for other vendors, and where only portable
  /// kernels are allowed.
  int nvidia_sm = 0;
  /// PoCL loads a kernel again whenever its grid is wider than before, and aborts if the narrower one is
  /// still running. It does not count a grid's depth, so there the work-groups lie along the third axis.
  bool groups_in_depth = false;
};

}  // namespace clarinet::ocl
