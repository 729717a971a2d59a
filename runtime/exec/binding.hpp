#pragma once

#include "cl/device.hpp"
#include "cl/fault.hpp"
#include "clarinet/session.hpp"
#include "runtime/plan/plan.hpp"

namespace clarinet::runtime {

class Compiled;

/// A place in a buffer.
struct Address {
  cl::Buffer buffer;
  std::size_t bytes = 0;
};

using Locate = std::function<Address(ops::MemoryId)>;

/// Hands over a launch's arguments in order. `take_buffer` gives the byte that the offsets into it start
/// from.
void give_arguments(const NodeLaunch& node_launch, const Compiled& model, const Locate& locate,
                    const cl::Buffer& status, const std::function<cl_long(const cl::Buffer&)>& take_buffer,
                    const std::function<void(const std::vector<std::int32_t>&)>& take_words);

/// A launch with its arguments set, so that running it is one call.
class BoundLaunch {
 public:
  /// A buffer for which `bypass` gives an address becomes a null pointer, with that address in its offset.
  BoundLaunch(const NodeLaunch& launch, const Compiled& model, const Locate& locate, const cl::Buffer& status,
              const std::function<cl_long(const cl::Buffer&)>& bypass = nullptr);
  /// A chain.
  BoundLaunch(std::span<const NodeLaunch> launches, const Dependencies& waits, const Compiled& model,
              const Locate& locate, const cl::Buffer& status, const cl::CommandQueue& queue, bool is_timed);

  void enqueue(const cl::CommandQueue& queue, std::span<const cl_event> waits = {},
               cl_event* event = nullptr) const;
  /// Each layer's in the last run, given the launch's own in microseconds.
  std::vector<LaunchTime> times(double start, double end, const cl::CommandQueue& queue) const;

 private:
  struct Layer {
    const Node* node;
    std::string_view kernel;
    double operations;
    double bytes;
  };
  static Layer layer_of(const NodeLaunch& launch, const Compiled& model);

  std::vector<Layer> layers_;
  cl::Kernel kernel_;
  std::size_t groups_ = 0;
  bool groups_in_depth_ = false;
  std::size_t group_size_;
  /// A chain's own.
  cl::Buffer table_;
  cl::Buffer state_;
  cl::Buffer times_;
};

/// One for each of the plan's dispatches. NVIDIA's driver spends 0.3 us on each buffer among a launch's
/// arguments. So in a model without chains, only the first and the last launch on each queue name a buffer,
/// which keeps it alive and on the device, and the others get its address.
std::vector<BoundLaunch> bind_launches(const Plan& plan, const Schedule& schedule, const Compiled& model,
                                       const Locate& locate, const cl::Buffer& status,
                                       const cl::CommandQueue& queue, bool is_timed);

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
