#include "runtime/exec/transfers.hpp"

#include <atomic>
#include <bit>
#include <cstring>
#include <thread>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace clarinet::runtime {
namespace {

/// Pinned memory cannot be paged out, so a session takes little of it.
constexpr std::size_t most_pinned_bytes = std::size_t{128} << 20;
constexpr std::size_t alignment = 64;

/// `to` is aligned. Stores that pass by the host's cache are faster, and so is the device's read of them.
void stage(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __SSE2__
  for (; done + sizeof(__m128i) <= bytes; done += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

/// Stages the bytes in pieces, and sends each while others are staged, since the device takes them several
/// times as fast as one core gives them. Only this thread sends: NVIDIA's driver spins a core for a while
/// after calls from two.
void stage_and_send(std::byte* to, std::span<const std::byte> from,
                    const std::function<void(std::size_t start, std::size_t size)>& send) {
  constexpr std::size_t piece_bytes = std::size_t{1} << 20;
  constexpr std::size_t most_helpers = 7;
  const std::size_t pieces = (from.size() + piece_bytes - 1) / piece_bytes;
  const auto size_of_piece = [&](std::size_t piece) {
    return std::min(piece_bytes, from.size() - piece * piece_bytes);
  };
  std::vector<std::atomic_flag> is_staged(pieces);
  std::atomic<std::size_t> next = 0;
  const auto stage_one = [&] {
    const std::size_t piece = next++;
    if (piece >= pieces) return false;
    stage(to + piece * piece_bytes, from.data() + piece * piece_bytes, size_of_piece(piece));
    is_staged[piece].test_and_set();
    is_staged[piece].notify_one();
    return true;
  };
  static const std::size_t half_the_cores = std::thread::hardware_concurrency() / 2;
  std::vector<std::jthread> helpers(std::min({most_helpers, from.size() / piece_bytes / 2, half_the_cores}));
  for (std::jthread& helper : helpers)
    helper = std::jthread{[&] {
      while (stage_one()) {
      }
    }};
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    while (!is_staged[piece].test() && stage_one()) {
    }
    is_staged[piece].wait(false);
    send(piece * piece_bytes, size_of_piece(piece));
  }
}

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
    stage_and_send(pinned, {from.data(), bytes}, [&](std::size_t start, std::size_t size) {
      queue_.enqueueWriteBuffer(to.buffer, CL_FALSE, to.bytes + start, size, pinned + start);
      if (size < bytes) queue_.flush();
    });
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
