// With LIST_LAUNCHES=1, prints each kernel's name as it is launched, for scripts/test_oclgrind.
#include <dlfcn.h>

#include "cl/opencl.hpp"
#include "tests/harness/harness.hpp"

// The library finds this before the driver's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offsets,
                              const size_t* sizes, const size_t* group_sizes, cl_uint wait_count,
                              const cl_event* waits, cl_event* event) {
  static auto* const real =
      reinterpret_cast<decltype(&clEnqueueNDRangeKernel)>(dlsym(RTLD_NEXT, "clEnqueueNDRangeKernel"));
  static const bool lists = clarinet::tests::setting("LIST_LAUNCHES", 0) != 0;
  if (lists) fmt::print(stderr, "launched {}\n", cl::Kernel{kernel, true}.getInfo<CL_KERNEL_FUNCTION_NAME>());
  return real(queue, kernel, rank, offsets, sizes, group_sizes, wait_count, waits, event);
}
