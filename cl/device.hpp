#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "cl/device_info.hpp"
#include "cl/opencl.hpp"
#include "cl/program_cache.hpp"
#include "cl/tuning_cache.hpp"

namespace clarinet::ocl {

/// A device with its context and the programs built for it. Threads may share it.
class Device {
 public:
  explicit Device(cl::Device handle, cl::Context context = {});

  const DeviceInfo& info() const { return info_; }
  const cl::Device& handle() const { return handle_; }
  /// Unless one was given, it is created on first use, since listing devices should not cost a context each.
  const cl::Context& context();
  ProgramCache& programs() { return programs_; }
  TuningCache& answers() { return answers_; }

  cl::CommandQueue make_queue(cl_command_queue_properties properties = 0);
  /// Memory that the device really has: drivers otherwise put off allocating, and failing, until first use.
  cl::Buffer allocate(std::size_t bytes, const cl::CommandQueue& queue);
  /// Host memory that the device reads and writes by itself, once it is mapped.
  cl::Buffer allocate_pinned(std::size_t bytes);

 private:
  cl::Device handle_;
  DeviceInfo info_;
  std::mutex mutex_;
  cl::Context context_;
  ProgramCache programs_{*this};
  TuningCache answers_{info_.identity()};
};

DeviceInfo query_device(const cl::Device& device);

/// Every available device of every platform.
std::vector<std::shared_ptr<Device>> find_devices();

}  // namespace clarinet::ocl
