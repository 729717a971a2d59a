#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include "clarinet/error.hpp"

namespace clarinet::ocl {

Error to_error(const cl::Error& error);

/// Runs `work`, and turns OpenCL's exceptions into ours.
template <class Work>
decltype(auto) checked(const Work& work) {
  try {
    return work();
  } catch (const cl::Error& error) {
    throw to_error(error);
  }
}

}  // namespace clarinet::ocl
