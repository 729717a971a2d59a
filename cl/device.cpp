#include "cl/device.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace clarinet::ocl {
namespace {

DeviceInfo query(const cl::Device& device) {
  const cl::Platform platform{device.getInfo<CL_DEVICE_PLATFORM>()};
  DeviceInfo info{
      .name = device.getInfo<CL_DEVICE_NAME>(),
      .platform = platform.getInfo<CL_PLATFORM_NAME>(),
      .driver = device.getInfo<CL_DRIVER_VERSION>() + " " + platform.getInfo<CL_PLATFORM_VERSION>(),
      .can = {.simt = (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0,
              .divide_exactly =
                  (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0},
      .compute_units = static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>()),
      .max_group_size = static_cast<int>(std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                                  device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>().front())),
      .float_lanes = static_cast<int>(device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>()),
      .local_bytes = device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>(),
      .global_bytes = device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>(),
      .max_buffer_bytes = device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()};
  // Inline PTX needs NVIDIA's own compiler, and PoCL's CUDA driver lists the same extension.
  if (info.platform.starts_with("NVIDIA") &&
      device.getInfo<CL_DEVICE_EXTENSIONS>().find("cl_nv_device_attribute_query") != std::string::npos) {
    const cl_uint sm = 10 * device.getInfo<CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV>() +
                       device.getInfo<CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV>();
    info.can.mma_sync = sm >= 80;
    info.can.wgmma = sm == 90;
    info.can.keep_addresses = info.can.fill_groups = info.can.build_in_parallel = true;
  }
  info.builds_collide = info.platform == "Portable Computing Language";
  info.groups_in_depth = info.builds_collide && !info.can.simt;
  return info;
}

}  // namespace

Device::Device(cl::Device handle, cl::Context context)
    : handle_{std::move(handle)}, info_{query(handle_)}, context_{std::move(context)} {}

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
