#include "cl/opencl.hpp"

#include <pthread.h>

#include <atomic>

#include "base/fail.hpp"

namespace clarinet::ocl {
namespace {

std::atomic<bool> has_forked = false;

std::string describe_status(cl_int status) {
  switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
      return "CL_MEM_OBJECT_ALLOCATION_FAILURE: the device is out of memory";
    case CL_OUT_OF_HOST_MEMORY: return "CL_OUT_OF_HOST_MEMORY: the driver is out of memory";
    case CL_OUT_OF_RESOURCES: return "CL_OUT_OF_RESOURCES";
    case CL_DEVICE_NOT_AVAILABLE: return "CL_DEVICE_NOT_AVAILABLE";
    case CL_COMPILER_NOT_AVAILABLE: return "CL_COMPILER_NOT_AVAILABLE";
    case CL_BUILD_PROGRAM_FAILURE: return "CL_BUILD_PROGRAM_FAILURE";
    case CL_INVALID_BUILD_OPTIONS: return "CL_INVALID_BUILD_OPTIONS";
    case CL_INVALID_BINARY: return "CL_INVALID_BINARY";
    case CL_INVALID_BUFFER_SIZE: return "CL_INVALID_BUFFER_SIZE";
    case CL_INVALID_COMMAND_QUEUE: return "CL_INVALID_COMMAND_QUEUE";
    case CL_INVALID_WORK_GROUP_SIZE: return "CL_INVALID_WORK_GROUP_SIZE";
    case CL_INVALID_ARG_SIZE: return "CL_INVALID_ARG_SIZE";
    case CL_INVALID_KERNEL_ARGS: return "CL_INVALID_KERNEL_ARGS";
    default: return fmt::format("status {}", status);
  }
}

}  // namespace

bool is_forked_child() { return has_forked; }

void refuse_forked_child() {
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { has_forked = true; });
  if (has_forked) {
    throw Error{ErrorKind::Device,
                "found a forked child of a process that has used OpenCL, expected a fresh process: start "
                "workers with 'spawn', or fork before the first device is opened"};
  }
}

Error to_error(const cl::Error& error) {
  return {ErrorKind::Device, fmt::format("{} failed with {}", error.what(), describe_status(error.err()))};
}

}  // namespace clarinet::ocl
