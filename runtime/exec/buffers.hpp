#pragma once

#include "runtime/exec/binding.hpp"

// Tensors in the program's own buffers.
namespace clarinet::runtime {

/// Throws unless the tensor has the wanted format and lies within a buffer of this context.
void check_buffer(const BufferTensor& tensor, Format wanted, const cl::Context& context);

enum class Direction : std::uint8_t { FromBuffer, ToBuffer };

/// Between a checked tensor and a dense one of the same shape and format.
void copy_buffer(const cl::CommandQueue& queue, const BufferTensor& tensor, const Address& dense,
                 Direction direction);

}  // namespace clarinet::runtime
