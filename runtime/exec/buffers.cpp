#include "runtime/exec/buffers.hpp"

namespace clarinet::runtime {
namespace {

/// The entries of a tensor's slowest axis.
struct Rows {
  std::int64_t count = 1;
  std::int64_t bytes;
  std::int64_t stride;

  explicit Rows(const BufferTensor& tensor)
      : bytes{checked_mul(element_count(tensor.shape), static_cast<std::int64_t>(size_of(tensor.dtype)))},
        stride{bytes} {
    if (tensor.stride == 0 || tensor.shape.empty() || bytes == 0) return;
    count = tensor.shape[axis_order(tensor.format, tensor.shape.size())[0]];
    bytes /= count;
    stride = static_cast<std::int64_t>(tensor.stride);
  }
};

}  // namespace

void check_buffer(const BufferTensor& tensor, Format wanted, const cl::Context& context) {
  if (tensor.format != wanted) {
    fail(ErrorKind::Input, "it is in {}, expected {}: name its format in CompileOptions::formats",
         to_string(tensor.format), to_string(wanted));
  }
  const Rows rows{tensor};
  if (rows.bytes == 0) return;
  const cl::Buffer buffer{tensor.buffer, true};
  if (tensor.buffer == nullptr || buffer.getInfo<CL_MEM_CONTEXT>()() != context())
    fail(ErrorKind::Input, "found {}, expected a buffer of the device's context",
         tensor.buffer == nullptr ? "no buffer" : "another context's");
  if (rows.stride < rows.bytes)
    fail(ErrorKind::Input, "its stride is {} bytes, expected at least {}", tensor.stride, rows.bytes);
  const auto extent =
      static_cast<std::size_t>(checked_add(checked_mul(rows.count - 1, rows.stride), rows.bytes));
  if (const std::size_t size = buffer.getInfo<CL_MEM_SIZE>();
      tensor.offset > size || extent > size - tensor.offset) {
    fail(ErrorKind::Input, "its buffer has {} bytes, expected {} after the offset {} for {} {}", size, extent,
         tensor.offset, to_string(tensor.dtype), to_string(tensor.shape));
  }
}

void copy_buffer(const cl::CommandQueue& queue, const BufferTensor& tensor, const Address& dense,
                 Direction direction) {
  const Rows rows{tensor};
  if (rows.bytes == 0) return;
  const auto bytes = static_cast<std::size_t>(rows.bytes);
  std::pair from{Address{cl::Buffer{tensor.buffer, true}, tensor.offset},
                 static_cast<std::size_t>(rows.stride)};
  std::pair to{dense, bytes};
  if (direction == Direction::ToBuffer) std::swap(from, to);
  // NVIDIA's driver refuses a rectangle unless its last row has room for a whole stride.
  const auto spaced = static_cast<std::size_t>(rows.stride == rows.bytes ? 0 : rows.count - 1);
  if (spaced > 0) {
    queue.enqueueCopyBufferRect(from.first.buffer, to.first.buffer, {from.first.bytes, 0, 0},
                                {to.first.bytes, 0, 0}, {bytes, spaced, 1}, from.second, 0, to.second, 0);
  }
  queue.enqueueCopyBuffer(from.first.buffer, to.first.buffer, from.first.bytes + spaced * from.second,
                          to.first.bytes + spaced * to.second, bytes * (rows.count - spaced));
}

}  // namespace clarinet::runtime
