#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.hpp"
#include "cl/device.hpp"

namespace clarinet::ocl {
namespace {

constexpr cl_uint amd = 0x1002;
constexpr cl_uint intel = 0x8086;
constexpr cl_uint nvidia = 0x10de;

class Query {
 public:
  explicit Query(const cl::Device& device)
      : device_{device}, extensions_{" " + device.getInfo<CL_DEVICE_EXTENSIONS>() + " "} {}

  bool has(const std::string& extension) const { return extensions_.contains(" " + extension + " "); }

  /// An extension's own property, or nothing.
  template <class T>
  std::optional<T> get(const std::string& extension, cl_device_info name) const {
    T value{};
    const bool answers =
        has(extension) && clGetDeviceInfo(device_(), name, sizeof(value), &value, nullptr) == CL_SUCCESS;
    return answers ? std::optional{value} : std::nullopt;
  }

  std::string uuid() const {
    const auto bytes = get<std::array<cl_uchar, CL_UUID_SIZE_KHR>>("cl_khr_device_uuid", CL_DEVICE_UUID_KHR);
    std::string text = bytes ? fmt::format("{:02x}", fmt::join(*bytes, "")) : "";
    for (std::size_t dash = 20; bytes && dash >= 8; dash -= 4) text.insert(dash, "-");
    return text;
  }

  std::string pci_address() const {
    using Address = std::array<cl_uint, 4>;
    std::optional<Address> address = get<Address>("cl_khr_pci_bus_info", CL_DEVICE_PCI_BUS_INFO_KHR);
    // The last three bytes of AMD's own answer are the bus, the device and the function.
    constexpr cl_device_info topology_amd = 0x4037;
    if (const auto own = get<std::array<cl_uchar, 24>>("cl_amd_device_attribute_query", topology_amd);
        own && !address)
      address = {0, (*own)[21], (*own)[22], (*own)[23]};
    if (!address) return "";
    const auto [domain, bus, slot, function] = *address;
    return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function);
  }

  std::string shortcoming() const {
    const std::string language = device_.getInfo<CL_DEVICE_OPENCL_C_VERSION>();
    if (language.starts_with("OpenCL C 1.0") || language.starts_with("OpenCL C 1.1"))
      return fmt::format("found {}, expected 1.2 or later", language);
    if (device_.getInfo<CL_DEVICE_PROFILE>() != "FULL_PROFILE" && !has("cles_khr_int64"))
      return "found the embedded profile without cles_khr_int64, expected 64-bit integers";
    if (device_.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() == CL_FALSE)
      return "found no compiler, expected one for OpenCL C";
    return "";
  }

  void add_nvidia(DeviceInfo& info) const {
    const std::string extension = "cl_nv_device_attribute_query";
    // Inline PTX needs NVIDIA's own compiler, and PoCL's CUDA driver lists the same extension.
    if (!info.platform.starts_with("NVIDIA") || !has(extension)) return;
    const cl_uint sm = 10 * get<cl_uint>(extension, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV).value_or(0) +
                       get<cl_uint>(extension, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV).value_or(0);
    // The Hopper kernels are written in PTX 8.3, and the others in 7.4.
    const long driver = std::strtol(info.driver.c_str(), nullptr, 10);
    info.can.mma_sync = sm >= 80 && driver >= 470;
    info.can.chains = info.can.wgmma = sm == 90 && driver >= 545;
    info.can.dp4a = sm >= 61;
    // The driver compiles half without listing the extension. Before sm_70 it may be 64 times slower.
    info.can.half_math = sm >= 70;
    info.can.keep_addresses = info.can.fill_groups = info.is_known = true;
  }

  void add_intel(DeviceInfo& info) const {
    const auto sizes =
        get<std::array<std::size_t, 16>>("cl_intel_required_subgroup_size", CL_DEVICE_SUB_GROUP_SIZES_INTEL);
    const auto allows = [&](std::size_t size) { return sizes && std::ranges::contains(*sizes, size); };
    info.can.block_reads = has("cl_intel_subgroups") && has("cl_intel_subgroups_short") && allows(16);
    // The subgroup kernel indexes a buffer of halves with 32 bits.
    info.max_buffer_bytes =
        std::min(info.max_buffer_bytes, info.can.block_reads ? std::size_t{8} << 30 : SIZE_MAX);
    // The instruction works on the smallest subgroup that the device has.
    if (has("cl_intel_subgroup_matrix_multiply_accumulate"))
      (allows(8) ? info.can.dpas8 : info.can.dpas16) = true;
  }

  /// Only AMD's own compiler has the instructions, and its driver names a device by its architecture.
  static void add_amd(DeviceInfo& info) {
    const auto is = [&](auto... names) { return (info.name.starts_with(names) || ...); };
    if (!info.platform.starts_with("AMD")) return;
    info.can.wmma_rdna3 = is("gfx11");
    info.can.wmma_rdna4 = is("gfx120");
    info.can.mfma = is("gfx908", "gfx90a", "gfx94", "gfx95");
  }

 private:
  const cl::Device& device_;
  std::string extensions_;
};

}  // namespace

DeviceInfo query_device(const cl::Device& device) {
  const cl::Platform platform{device.getInfo<CL_DEVICE_PLATFORM>()};
  const Query query{device};
  const cl_device_type type = device.getInfo<CL_DEVICE_TYPE>();
  const bool is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
  // Oclgrind, an interpreter, calls itself both.
  const bool is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0;
  const cl_uint vendor = device.getInfo<CL_DEVICE_VENDOR_ID>();
  cl_bool shares_memory = CL_FALSE;
  clGetDeviceInfo(device(), CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof(shares_memory), &shares_memory, nullptr);
  DeviceInfo info{
      .name = device.getInfo<CL_DEVICE_NAME>(),
      .platform = platform.getInfo<CL_PLATFORM_NAME>(),
      .driver = device.getInfo<CL_DRIVER_VERSION>() + " " + platform.getInfo<CL_PLATFORM_VERSION>(),
      .uuid = query.uuid(),
      .pci_address = query.pci_address(),
      .shortcoming = query.shortcoming(),
      .can = {.simt = is_gpu,
              .divide_exactly =
                  (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
              .half_math = query.has("cl_khr_fp16"),
              .shuffles = query.has("cl_intel_subgroups") || query.has("cl_khr_subgroup_shuffle")},
      .is_known = is_cpu,
      .is_discrete = is_gpu && shares_memory == CL_FALSE,
      .compute_units = static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>()),
      .max_group_size = static_cast<int>(std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                                  device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>().front())),
      .item_registers = is_cpu || vendor == nvidia || vendor == amd ? 256
                        : vendor == intel                           ? 128
                                                                    : 64,
      .float_lanes = static_cast<int>(device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>()),
      .local_bytes = device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>(),
      .global_bytes = device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>(),
      .max_buffer_bytes = device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()};
  // Vendors mean different things by a compute unit.
  const double unit_lanes = vendor == nvidia ? 128 : vendor == intel ? 8 : 64;
  // PoCL prints a warning when it is asked for the clock of a CPU that does not tell it.
  info.peak = info.compute_units *
              (is_gpu ? unit_lanes * std::max(device.getInfo<CL_DEVICE_MAX_CLOCK_FREQUENCY>(), 1U) : 1);
  query.add_nvidia(info);
  query.add_intel(info);
  Query::add_amd(info);
  info.builds_collide = info.platform == "Portable Computing Language";
  info.groups_in_depth = info.builds_collide &&
                         (device.getInfo<CL_DEVICE_EXECUTION_CAPABILITIES>() & CL_EXEC_NATIVE_KERNEL) != 0;
  // The compiler of Intel's runtime for CPUs sometimes crashes when two threads call it.
  info.can.build_in_parallel = !info.builds_collide && !is_cpu && info.platform != "Intel(R) OpenCL";
  info.can.share_buffers = info.is_known;
  info.driver_inlines = info.platform == "rusticl";
  const std::string version = device.getInfo<CL_DEVICE_VERSION>();
  if (!info.is_known && (query.has("cl_khr_subgroup_shuffle") || query.has("cl_khr_integer_dot_product")))
    info.later_language = version.starts_with("OpenCL 2")   ? "-cl-std=CL2.0"
                          : version.starts_with("OpenCL 1") ? ""
                                                            : "-cl-std=CL3.0";
  return info;
}

}  // namespace clarinet::ocl
