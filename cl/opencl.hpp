#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include "clarinet/error.hpp"

namespace clarinet::ocl {

Error to_error(const cl::Error& error);

/// Notes that this process uses OpenCL. Throws in a forked child of one that did, where the driver's threads
/// are gone and any call may hang.
void refuse_forked_child();
bool is_forked_child();

/// A forked child leaves what it inherited of the driver's objects alone.
template <class T, class... Arguments>
std::shared_ptr<T> make_shared(Arguments&&... arguments) {
  refuse_forked_child();
  return {new T{std::forward<Arguments>(arguments)...}, [](T* object) {
            if (!is_forked_child()) delete object;
          }};
}

/// Runs `work`, and turns OpenCL's exceptions into ours.
template <class Work>
decltype(auto) checked(const Work& work) {
  refuse_forked_child();
  try {
    return work();
  } catch (const cl::Error& error) {
    throw to_error(error);
  }
}

}  // namespace clarinet::ocl
