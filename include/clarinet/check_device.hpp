#pragma once

#include "clarinet/compile.hpp"

namespace CLARINET_API clarinet {

struct KernelCheck {
  /// A kernel family, or "family/variant".
  std::string kernel;
  DType dtype = DType::F32;
  /// Empty if it matches the reference.
  std::string fault;
};

struct LayerTime {
  std::string layer;
  DType dtype = DType::F32;
  std::string kernel;
  double microseconds = 0;
  /// Its multiplications and additions.
  double operations = 0;
};

struct DeviceReport {
  /// What the driver says of itself and of the device.
  std::map<std::string, std::string> facts;
  std::vector<KernelCheck> checks;
  std::vector<LayerTime> times;
};

/// Runs every variant that the device can have against the reference, and times a few typical layers with
/// those that match. Of the options it reads `portable`, `hopper`, `cache_dir` and `progress`.
DeviceReport check_device(const Device& device, const CompileOptions& options = {});

}  // namespace CLARINET_API clarinet
