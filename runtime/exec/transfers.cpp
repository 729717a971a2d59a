#include "runtime/exec/transfers.hpp"

#include <bit>
#include <cstring>

namespace clarinet::runtime {
namespace {

/// Pinned memory cannot be paged out, so a session takes little of it.
constexpr std::size_t most_pinned_bytes = std::size_t{128} << 20;
/// The device takes one piece while the host copies the next.
constexpr std::size_t piece_bytes = std::size_t{2} << 20;
constexpr std::size_t alignment = 64;

}  // namespace

Transfers::~Transfers() {
  unmap();
  clFinish(queue_());
}

std::byte* Transfers::take(std::size_t bytes) {
  if (is_idle() && capacity_ < most_needed_) grow();
  const std::size_t room = (bytes + alignment - 1) / alignment * alignment;
  needed_ += room <= most_pinned_bytes ? room : alignment;
  return room <= capacity_ - used_ ? pinned_ + std::exchange(used_, used_ + room) : nullptr;
}

// Mapping has a queue of its own, so that it does not wait for a run.
void Transfers::grow() {
  unmap();
  const std::size_t size = std::bit_ceil(most_needed_);
  buffer_ = device_.allocate_pinned(size);
  pinned_ = static_cast<std::byte*>(
      device_.make_queue().enqueueMapBuffer(buffer_, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size));
  capacity_ = size;
}

void Transfers::unmap() noexcept {
  if (pinned_ == nullptr) return;
  clEnqueueUnmapMemObject(queue_(), buffer_(), std::exchange(pinned_, nullptr), 0, nullptr, nullptr);
  capacity_ = 0;
}

void Transfers::write(const Tensor& from, Format format, const Address& to) {
  const std::size_t bytes = from.byte_size();
  std::byte* pinned = take(bytes);
  if (pinned != nullptr && from.is_dense(format)) {
    for (std::size_t done = 0; done < bytes; done += piece_bytes) {
      const std::size_t size = std::min(piece_bytes, bytes - done);
      std::memcpy(pinned + done, from.data() + done, size);
      queue_.enqueueWriteBuffer(to.buffer, CL_FALSE, to.bytes + done, size, pinned + done);
      if (done + size < bytes) queue_.flush();
    }
    return;
  }
  Tensor dense = pinned != nullptr
                     ? Tensor{from.dtype(), from.shape(), format, {std::shared_ptr<void>{}, pinned}}
                     : in_use_.emplace_back(from.dtype(), from.shape(), format);
  dense.copy_from(from);
  queue_.enqueueWriteBuffer(to.buffer, CL_FALSE, to.bytes, bytes, dense.data());
}

void Transfers::read(const Address& from, const Tensor& to) {
  std::byte* pinned = take(to.byte_size());
  queue_.enqueueReadBuffer(from.buffer, CL_FALSE, from.bytes, to.byte_size(),
                           pinned != nullptr ? pinned : in_use_.emplace_back(to).data());
  if (pinned != nullptr) arrivals_.push_back({pinned, to});
}

void Transfers::finish() noexcept {
  for (const auto& [pinned, tensor] : arrivals_) std::memcpy(tensor.data(), pinned, tensor.byte_size());
  arrivals_.clear();
  in_use_.clear();
  most_needed_ = std::min(std::max(most_needed_, needed_), most_pinned_bytes);
  used_ = 0;
  needed_ = 0;
}

}  // namespace clarinet::runtime
