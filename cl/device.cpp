#include "cl/device.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace clarinet::ocl {

Device::Device(cl::Device handle, cl::Context context)
    : handle_{std::move(handle)}, info_{query_device(handle_)}, context_{std::move(context)} {}

const cl::Context& Device::context() {
  const std::scoped_lock lock{mutex_};
  if (context_() == nullptr) context_ = cl::Context{handle_};
  return context_;
}

cl::CommandQueue Device::make_queue(cl_command_queue_properties properties) {
  return {context(), handle_, properties};
}

cl::Buffer Device::allocate(std::size_t bytes, const cl::CommandQueue& queue) {
  if (bytes > info_.max_buffer_bytes) {
    fail(ErrorKind::Device, "out of device memory: {} bytes are needed in one buffer, and {} allows {}",
         bytes, info_.name, info_.max_buffer_bytes);
  }
  return with_context(fmt::format("allocating {} bytes on {}", bytes, info_.name), [&] {
    return checked([&] {
      // PoCL allocates any other buffer on a thread of its own, where a failure aborts the process.
      const cl_mem_flags at_once = info_.can.simt ? 0 : CL_MEM_ALLOC_HOST_PTR;
      cl::Buffer buffer{context(), CL_MEM_READ_WRITE | at_once, std::max<std::size_t>(bytes, 1)};
      queue.enqueueMigrateMemObjects({buffer}, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED);
      // On a queue that promises no order, it might otherwise discard what a later command has written.
      queue.enqueueBarrierWithWaitList();
      return buffer;
    });
  });
}

cl::Buffer Device::allocate_pinned(std::size_t bytes) {
  return with_context(fmt::format("allocating {} pinned bytes for {}", bytes, info_.name), [&] {
    return checked([&] { return cl::Buffer{context(), CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes}; });
  });
}

std::vector<std::shared_ptr<Device>> find_devices() {
  return checked([] {
    std::vector<std::shared_ptr<Device>> devices;
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(0, nullptr, &platform_count) != CL_SUCCESS || platform_count == 0) return devices;
    std::vector<cl::Platform> platforms;
    cl::Platform::get(&platforms);
    for (const cl::Platform& platform : platforms) {
      cl_uint device_count = 0;
      if (clGetDeviceIDs(platform(), CL_DEVICE_TYPE_ALL, 0, nullptr, &device_count) != CL_SUCCESS) continue;
      std::vector<cl::Device> handles;
      platform.getDevices(CL_DEVICE_TYPE_ALL, &handles);
      for (const cl::Device& handle : handles) {
        if (handle.getInfo<CL_DEVICE_AVAILABLE>() == CL_TRUE) devices.push_back(make_shared<Device>(handle));
      }
    }
    return devices;
  });
}

}  // namespace clarinet::ocl
