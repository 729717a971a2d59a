#pragma once

#include <map>
#include <string>

#include "clarinet/types.hpp"

// OpenCL's handles as its own headers declare them, so that only a program that uses them needs those.
// NOLINTBEGIN(bugprone-reserved-identifier)
using cl_device_id = struct _cl_device_id*;
using cl_context = struct _cl_context*;
using cl_command_queue = struct _cl_command_queue*;
using cl_mem = struct _cl_mem*;
using cl_event = struct _cl_event*;
// NOLINTEND(bugprone-reserved-identifier)

namespace CLARINET_API clarinet {

/// A tensor in the program's own buffer.
struct BufferTensor {
  cl_mem buffer = nullptr;
  DType dtype = DType::F32;
  /// In logical order.
  Shape shape;
  Format format = Format::Bfyx;
  /// In bytes.
  std::size_t offset = 0;
  /// The bytes from one entry of the slowest axis to the next, such as a frame's rows. 0 means no gaps.
  std::size_t stride = 0;
  /// For an output whose rows depend on data: a buffer that takes their count, as one i32.
  cl_mem count = nullptr;
};

using BufferMap = std::map<std::string, BufferTensor>;

}  // namespace CLARINET_API clarinet
