// For LD_PRELOAD: makes a CPU's driver pose as another device's. Each variable changes one thing.
//
// - POSE_GPU: its vendor's id, in decimal or hex. A second device, if any, is then a discrete one of
// NVIDIA's.
// - POSE_NAME, POSE_PLATFORM, POSE_DRIVER, POSE_LANGUAGE, POSE_EXTENSIONS (more of them),
// POSE_LEAST_SUBGROUP.
// - POSE_BUFFER_BYTES: the largest buffer.
// - POSE_STRICT: it gives no more than OpenCL promises, and refuses what asks for more.
// - POSE_PRELUDE: a file that is put before every program's source.
// - POSE_OLD, POSE_NEW: a text that is replaced in that source.
// - POSE_FILTER: a command that rewrites the file that it is given. NVIDIA's options are then dropped.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <format>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

constexpr std::size_t strict_group = 64;
constexpr std::size_t strict_argument_bytes = 1024;

const char* pose(const std::string& what) { return std::getenv(("POSE_" + what).c_str()); }

struct Reply {
  std::size_t room;
  void* value;
  std::size_t* size;

  cl_int bytes(const void* from, std::size_t count) const {
    if (size != nullptr) *size = count;
    if (value != nullptr && room < count) return CL_INVALID_VALUE;
    if (value != nullptr) std::memcpy(value, from, count);
    return CL_SUCCESS;
  }
  cl_int text(const std::string& from) const { return bytes(from.c_str(), from.size() + 1); }
  template <class T>
  cl_int number(T from) const {
    return bytes(&from, sizeof(from));
  }
};

std::string real_text(cl_device_id device, cl_device_info name) {
  std::string text(1 << 14, '\0');
  REAL(clGetDeviceInfo)(device, name, text.size(), text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

void replace_all(std::string& text, const std::string& old, const std::string& replacement) {
  for (std::size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size()))
    text.replace(at, old.size(), replacement);
}

std::string filtered(const std::string& source) {
  const auto file = std::filesystem::temp_directory_path() / std::format("posing-{}.cl", gettid());
  std::ofstream{file} << source;
  // NOLINTNEXTLINE(bugprone-command-processor): the test names the command.
  if (std::system(std::format("{} '{}'", pose("FILTER"), file.string()).c_str()) != 0) std::abort();
  std::ostringstream result;
  result << std::ifstream{file}.rdbuf();
  std::filesystem::remove(file);
  return result.str();
}

std::mutex mutex;
std::map<cl_kernel, std::map<cl_uint, std::size_t>> argument_bytes;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t room, void* value,
                         size_t* size) {
  if (name == CL_PLATFORM_NAME && pose("PLATFORM") != nullptr)
    return Reply{room, value, size}.text(pose("PLATFORM"));
  return REAL(clGetPlatformInfo)(platform, name, room, value, size);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value, size_t* size) {
  const Reply reply{room, value, size};
  for (const auto& [text, what] : {std::pair<cl_device_info, const char*>{CL_DEVICE_NAME, "NAME"},
                                   {CL_DRIVER_VERSION, "DRIVER"},
                                   {CL_DEVICE_OPENCL_C_VERSION, "LANGUAGE"}}) {
    if (name == text && pose(what) != nullptr) return reply.text(pose(what));
  }
  if (name == CL_DEVICE_EXTENSIONS) {
    std::string extensions = real_text(device, name);
    if (pose("GPU") != nullptr && std::stoul(pose("GPU"), nullptr, 0) != 0x8086)
      replace_all(extensions, "cl_intel", "hidden");
    return reply.text(extensions + " " + (pose("EXTENSIONS") != nullptr ? pose("EXTENSIONS") : ""));
  }
  if (name == CL_DEVICE_SUB_GROUP_SIZES_INTEL && pose("LEAST_SUBGROUP") != nullptr)
    return reply.number(std::array<std::size_t, 3>{std::stoul(pose("LEAST_SUBGROUP")), 16, 32});
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && pose("BUFFER_BYTES") != nullptr)
    return reply.number<cl_ulong>(std::stoul(pose("BUFFER_BYTES")));
  if (name == CL_DEVICE_SINGLE_FP_CONFIG && pose("STRICT") != nullptr)
    return reply.number<cl_device_fp_config>(CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST);
  if (pose("GPU") == nullptr) return REAL(clGetDeviceInfo)(device, name, room, value, size);
  const bool is_second =
      real_text(device, CL_DEVICE_NAME).starts_with("pthread") && std::getenv("POCL_DEVICES") != nullptr;
  switch (name) {
    case CL_DEVICE_TYPE: return reply.number<cl_device_type>(CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_VENDOR_ID:
      return reply.number<cl_uint>(is_second ? 0x10de : std::stoul(pose("GPU"), nullptr, 0));
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return reply.number<cl_bool>(is_second ? CL_FALSE : CL_TRUE);
    case CL_DEVICE_MAX_COMPUTE_UNITS: return reply.number<cl_uint>(is_second ? 2 : 96);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return reply.number<std::size_t>(512);
    case CL_DEVICE_LOCAL_MEM_SIZE: return reply.number<cl_ulong>(32 << 10);
    case CL_DEVICE_PCI_BUS_INFO_KHR:
      return reply.number(std::array<cl_uint, 4>{0, is_second ? 0x65U : 0, 2, 0});
    case CL_DEVICE_UUID_KHR: return reply.number(std::array<cl_uchar, CL_UUID_SIZE_KHR>{0xab, is_second});
    case CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: return reply.number<cl_uint>(9);
    case CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV: return reply.number<cl_uint>(0);
    default: return REAL(clGetDeviceInfo)(device, name, room, value, size);
  }
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint /*count*/, const char** texts,
                                     const size_t* lengths, cl_int* status) {
  std::ostringstream prelude;
  if (pose("PRELUDE") != nullptr) prelude << std::ifstream{pose("PRELUDE")}.rdbuf();
  std::string source = prelude.str().append(texts[0], lengths[0]);
  if (pose("OLD") != nullptr) replace_all(source, pose("OLD"), pose("NEW"));
  if (pose("STRICT") != nullptr) replace_all(source, "rough = x / y;", "rough = x / y * (1 - 0x1p-23f);");
  if (pose("FILTER") != nullptr) source = filtered(source);
  const char* text = source.c_str();
  return REAL(clCreateProgramWithSource)(context, 1, &text, nullptr, status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                      void (*notify)(cl_program, void*), void* user) {
  return REAL(clBuildProgram)(program, count, devices, pose("FILTER") != nullptr ? "-w" : options, notify,
                              user);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                                size_t room, void* value, size_t* size) {
  if (name == CL_KERNEL_WORK_GROUP_SIZE && pose("STRICT") != nullptr)
    return Reply{room, value, size}.number(strict_group);
  return REAL(clGetKernelWorkGroupInfo)(kernel, device, name, room, value, size);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host, cl_int* status) {
  const bool is_pinned = (flags & CL_MEM_ALLOC_HOST_PTR) != 0;
  const bool is_refused =
      pose("BUFFER_BYTES") != nullptr && bytes > std::stoul(pose("BUFFER_BYTES")) && !is_pinned;
  return REAL(clCreateBuffer)(context, flags, is_refused ? 0 : bytes, host, status);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t bytes, const void* value) {
  if (pose("STRICT") != nullptr) {
    const std::scoped_lock lock{mutex};
    if (index == 0) argument_bytes[kernel].clear();
    argument_bytes[kernel][index] = bytes;
    std::size_t total = 0;
    for (const auto& [number, each] : argument_bytes[kernel]) total += each;
    if (total > strict_argument_bytes) return CL_OUT_OF_RESOURCES;
  }
  return REAL(clSetKernelArg)(kernel, index, bytes, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offsets,
                              const size_t* sizes, const size_t* group, cl_uint wait_count,
                              const cl_event* waits, cl_event* event) {
  if (pose("STRICT") != nullptr && group[0] > strict_group) return CL_INVALID_WORK_GROUP_SIZE;
  // Only a second queue's launches wait for events, and those write the same buffers as the first's.
  if (pose("STRICT") != nullptr && wait_count > 0) return CL_INVALID_COMMAND_QUEUE;
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offsets, sizes, group, wait_count, waits, event);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
