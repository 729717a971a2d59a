#pragma once

#include "cl/device.hpp"
#include "cl/fault.hpp"
#include "runtime/plan/prepared.hpp"

namespace clarinet::runtime {

class Compiled;

/// A place in a buffer.
struct Address {
  cl::Buffer buffer;
  std::size_t bytes = 0;
};

/// Asks the device where buffers lie, each once.
class AddressFinder {
 public:
  AddressFinder(const Compiled& model, const cl::CommandQueue& queue) : model_{model}, queue_{queue} {}

  cl_long address_of(const cl::Buffer& buffer);

 private:
  const Compiled& model_;
  const cl::CommandQueue& queue_;
  std::map<cl_mem, cl_long> found_;
};

/// A launch with its arguments set, so that running it is one call.
class BoundLaunch {
 public:
  /// NVIDIA's driver spends time on each buffer argument, even a repeated one. Given `addresses`, a repeat
  /// becomes a null pointer with the buffer's address in its offset.
  BoundLaunch(const NodeLaunch& launch, const Compiled& model,
              const std::function<Address(ops::MemoryId)>& locate, const cl::Buffer& status,
              AddressFinder* addresses = nullptr);

  void enqueue(const cl::CommandQueue& queue, std::span<const cl_event> waits = {},
               cl_event* event = nullptr) const;

 private:
  const Node* node_;
  cl::Kernel kernel_;
  std::size_t items_;
  std::size_t group_size_;
};

/// The word in which kernels report faults.
class Status {
 public:
  Status(ocl::Device& device, const cl::CommandQueue& queue);

  const cl::Buffer& buffer() const { return buffer_; }
  void clear(const cl::CommandQueue& queue) const;
  /// Waits for the queue, and throws the fault that was reported, if any. `subject` says what the kernels
  /// wrote.
  void check(const cl::CommandQueue& queue, const Compiled& model, std::string_view subject) const;

 private:
  cl::Buffer buffer_;
};

/// A buffer that holds a copy of dense host memory.
cl::Buffer upload(ocl::Device& device, const cl::CommandQueue& queue, const Tensor& tensor);

}  // namespace clarinet::runtime
