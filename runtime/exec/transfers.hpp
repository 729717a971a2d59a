#pragma once

#include "runtime/exec/binding.hpp"

namespace clarinet::runtime {

/// Copies between the host and the device that do not block. They pass through pinned memory, so the device
/// can compute meanwhile. That memory grows to what was needed between two waits, and what does not fit yet
/// goes through ordinary memory.
class Transfers {
 public:
  Transfers(ocl::Device& device, cl::CommandQueue queue) : device_{device}, queue_{std::move(queue)} {}
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers();

  /// Stores the tensor densely in `format`. Its own memory is free again at once.
  void write(const Tensor& from, Format format, const Address& to);
  /// The tensor is dense, and has its contents after finish().
  void read(const Address& from, const Tensor& to);

  bool is_idle() const { return needed_ == 0; }
  /// To be called once the queue has passed every transfer.
  void finish() noexcept;

 private:
  struct Arrival {
    const std::byte* pinned;
    Tensor tensor;
  };

  /// Null if there is no room.
  std::byte* take(std::size_t bytes);
  void grow();
  void unmap() noexcept;

  ocl::Device& device_;
  cl::CommandQueue queue_;
  cl::Buffer buffer_;
  std::byte* pinned_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
  /// Since the last wait, and the most before it.
  std::size_t needed_ = 0;
  std::size_t most_needed_ = 4096;
  std::vector<Arrival> arrivals_;
  std::vector<Tensor> in_use_;
};

}  // namespace clarinet::runtime
