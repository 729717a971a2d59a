#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "clarinet/opencl.hpp"

namespace clarinet::ocl {
class Device;
}

namespace CLARINET_API clarinet {

/// An OpenCL device. Copies share its context and the programs built for it, and threads may share them.
class Device {
 public:
  static std::vector<Device> all();
  /// A discrete GPU before an integrated one, and that before a CPU. Among equals, the one with the highest
  /// peak rate. Throws if there is no device.
  static Device best();
  /// By index in all(), by UUID or PCI address, or by part of its name or its platform's name, in any case.
  static Device find(std::string_view text);
  /// A device in the program's own context, which it retains.
  static Device in_context(cl_context context, cl_device_id device);

  const std::string& name() const;
  const std::string& platform() const;
  bool is_gpu() const;
  /// Whether it is a GPU with memory of its own.
  bool is_discrete() const;
  /// As in "0000:65:00.0", and as 8-4-4-4-12 digits. Empty if the driver does not say.
  const std::string& pci_address() const;
  const std::string& uuid() const;
  std::size_t memory_bytes() const;
  /// They last as long as a copy of this does.
  cl_context context() const;
  cl_device_id id() const;

  const std::shared_ptr<ocl::Device>& internal() const { return device_; }

 private:
  explicit Device(std::shared_ptr<ocl::Device> device) : device_{std::move(device)} {}

  std::shared_ptr<ocl::Device> device_;
};

}  // namespace CLARINET_API clarinet
