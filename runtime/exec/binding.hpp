#pragma once

#include "cl/device.hpp"
#include "cl/fault.hpp"
#include "clarinet/session.hpp"
#include "runtime/plan/prepared.hpp"
#include "runtime/plan/schedule.hpp"

namespace clarinet::runtime {

class Compiled;

/// A place in a buffer.
struct Address {
  cl::Buffer buffer;
  std::size_t bytes = 0;
};

using Locate = std::function<Address(ops::MemoryId)>;

/// A launch with its arguments set, so that running it is one call.
class BoundLaunch {
 public:
  /// A buffer for which `bypass` gives an address becomes a null pointer, with that address in its offset.
  BoundLaunch(const NodeLaunch& launch, const Compiled& model, const Locate& locate, const cl::Buffer& status,
              const std::function<cl_long(const cl::Buffer&)>& bypass = nullptr);

  void enqueue(const cl::CommandQueue& queue, std::span<const cl_event> waits = {},
               cl_event* event = nullptr) const;
  /// With no times yet.
  LaunchTime description() const {
    return {.node = node_->name, .kernel = std::string{name_}, .operations = operations_, .bytes = bytes_};
  }

 private:
  const Node* node_;
  std::string_view name_;
  double operations_;
  double bytes_;
  cl::Kernel kernel_;
  std::size_t groups_;
  bool groups_in_depth_;
  std::size_t group_size_;
};

/// NVIDIA's driver spends 0.3 us on each buffer among a launch's arguments. There only the first and the last
/// launch on each queue name a buffer, which keeps it alive and on the device, and the others get its
/// address.
std::vector<BoundLaunch> bind_launches(std::span<const NodeLaunch> launches, const Schedule& schedule,
                                       const Compiled& model, const Locate& locate, const cl::Buffer& status,
                                       const cl::CommandQueue& queue);

/// The word in which kernels report faults.
class Status {
 public:
  Status(ocl::Device& device, const cl::CommandQueue& queue);

  const cl::Buffer& buffer() const { return buffer_; }
  void clear(const cl::CommandQueue& queue) const;

 private:
  cl::Buffer buffer_;
};

/// `subject` says what the kernels wrote.
void throw_if_faulty(ocl::StatusWord word, const Compiled& model, std::string_view subject);

/// A buffer that holds a copy of dense host memory.
cl::Buffer upload(ocl::Device& device, const cl::CommandQueue& queue, const Tensor& tensor);

}  // namespace clarinet::runtime
