#include "clarinet/device.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "cl/device.hpp"

namespace clarinet {
namespace {

std::vector<Device> at_least_one() {
  std::vector<Device> devices = Device::all();
  if (devices.empty()) {
    fail(ErrorKind::Device,
         "found no OpenCL device, expected at least one: install your GPU's OpenCL driver (intel-opencl-icd "
         "for Intel, "
         "mesa-opencl-icd or ROCm for AMD, NVIDIA's own), or pocl-opencl-icd for the CPU");
  }
  return devices;
}

}  // namespace

std::vector<Device> Device::all() {
  std::vector<Device> devices;
  for (auto& device : ocl::find_devices()) devices.push_back(Device{std::move(device)});
  return devices;
}

Device Device::best() {
  return std::ranges::max(at_least_one(), {}, [](const Device& device) {
    const ocl::DeviceInfo& info = device.device_->info();
    return std::tuple{info.shortcoming.empty(), info.can.simt, info.is_discrete, info.peak};
  });
}

Device Device::find(std::string_view text) {
  const std::vector<Device> devices = at_least_one();
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const std::string wanted = lower_case(std::string{text});
    // nvidia-smi writes a UUID after "GPU-", and a longer domain. lspci leaves the domain out.
    const auto& [uuid, address] = std::tie(devices[i].uuid(), devices[i].pci_address());
    if (text == std::to_string(i) || (!uuid.empty() && (wanted == uuid || wanted == "gpu-" + uuid)) ||
        (!address.empty() &&
         (wanted == address || wanted == "0000" + address || "0000:" + wanted == address)))
      return devices[i];
  }
  // A short number is an index, and must not match a digit of some name.
  const bool is_index = text.size() <= 2 && text.find_first_not_of("0123456789") == std::string_view::npos;
  std::string names;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const std::string full_name = fmt::format("{} ({})", devices[i].name(), devices[i].platform());
    if (!is_index && lower_case(full_name).contains(lower_case(std::string{text}))) return devices[i];
    names += fmt::format("{}{}: {}", i == 0 ? "" : "; ", i, full_name);
  }
  fail(ErrorKind::Device, "found no device '{}', expected an index or part of a name among {}", text, names);
}

Device Device::in_context(cl_context context, cl_device_id device) {
  return ocl::checked([&] {
    const cl::Context retained{context, true};
    for (const cl::Device& member : retained.getInfo<CL_CONTEXT_DEVICES>()) {
      if (member() == device) return Device{ocl::make_shared<ocl::Device>(member, retained)};
    }
    fail(ErrorKind::Device, "found a device outside the context, expected one of its own");
  });
}

const std::string& Device::name() const { return device_->info().name; }
const std::string& Device::platform() const { return device_->info().platform; }
bool Device::is_gpu() const { return device_->info().can.simt; }
bool Device::is_discrete() const { return device_->info().is_discrete; }
const std::string& Device::pci_address() const { return device_->info().pci_address; }
const std::string& Device::uuid() const { return device_->info().uuid; }
std::size_t Device::memory_bytes() const { return device_->info().global_bytes; }
cl_device_id Device::id() const { return device_->handle()(); }

cl_context Device::context() const {
  return ocl::checked([&] { return device_->context()(); });
}

}  // namespace clarinet
