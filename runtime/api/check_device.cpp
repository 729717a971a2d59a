#include "clarinet/check_device.hpp"

#include <algorithm>

#include "clarinet/kernel_sources.hpp"
#include "runtime/tune/layer.hpp"

namespace clarinet {
namespace {

using runtime::Layer;

std::map<std::string, std::string> facts_of(const ocl::Device& device) {
  const ocl::DeviceInfo& info = device.info();
  return {{"name", info.name},
          {"platform", info.platform},
          {"driver", info.driver},
          {"version", device.handle().getInfo<CL_DEVICE_VERSION>()},
          {"extensions", device.handle().getInfo<CL_DEVICE_EXTENSIONS>()},
          {"kind", !info.can.simt     ? "CPU"
                   : info.is_discrete ? "discrete GPU"
                                      : "integrated GPU"},
          {"compute_units", std::to_string(info.compute_units)},
          {"work_group_size", std::to_string(info.max_group_size)},
          {"local_bytes", std::to_string(info.local_bytes)},
          {"global_bytes", std::to_string(info.global_bytes)},
          {"buffer_bytes", std::to_string(info.max_buffer_bytes)},
          {"kernel_sources", std::string{kernels::digest}}};
}

/// Those that the layer could get, and not only if forced.
std::vector<std::string> kernels_for(const Layer& layer, const runtime::LayerBench& bench, bool is_gpu,
                                     ops::Fit least) {
  std::vector<std::string> names;
  for (const ops::KernelFamily& family : ops::definition_of(layer.op.type).kernels) {
    if (family.tuned_for == (is_gpu ? ops::Processor::Cpu : ops::Processor::Gpu)) continue;
    for (const ops::Offer& offer : bench.offers(layer, family.name)) {
      if (offer.fit >= least)
        names.push_back(family.name + (offer.variant.empty() ? "" : "/" + offer.variant));
    }
  }
  return names;
}

/// A ResNet's 3x3 layer, and a MobileNet's pointwise and depthwise ones.
std::vector<std::pair<std::string, Layer>> typical_layers(DType dtype) {
  const auto layer = [&](std::int64_t channels, std::int64_t side, const Shape& filters) {
    Layer made{{}, {{1, channels, side, side}, filters}, dtype};
    made.op.Set(schema::ConvDef{.pads = std::vector(4, static_cast<int>(filters[2] / 2)),
                                .groups = static_cast<int>(channels / filters[1])});
    return made;
  };
  return {{"3x3, 128 channels, 28x28", layer(128, 28, {128, 128, 3, 3})},
          {"1x1, 96 to 384 channels, 56x56", layer(96, 56, {384, 96, 1, 1})},
          {"depthwise 3x3, 144 channels, 56x56", layer(144, 56, {144, 1, 3, 3})}};
}

}  // namespace

DeviceReport check_device(const Device& device, const CompileOptions& options) {
  constexpr std::array types{DType::F32, DType::F16, DType::I8};
  runtime::LayerBench bench{device.internal(), {options}};
  DeviceReport report{ocl::checked([&] { return facts_of(*device.internal()); })};
  const auto find = [&](const std::string& kernel, DType dtype) {
    return std::ranges::find_if(report.checks, [&](const KernelCheck& check) {
      return check.kernel == kernel && check.dtype == dtype;
    });
  };
  for (const DType dtype : types) {
    for (const Layer& probe : runtime::probes(dtype)) {
      for (const std::string& kernel : kernels_for(probe, bench, device.is_gpu(), ops::Fit::Poorly)) {
        if (find(kernel, dtype) == report.checks.end()) report.checks.push_back({kernel, dtype});
      }
    }
  }
  for (int done = 0; KernelCheck& check : report.checks) {
    try {
      check.fault = bench.fault_of(check.kernel, check.dtype);
    } catch (const Error& error) {
      check.fault = error.what();
    }
    if (options.progress) options.progress(++done, static_cast<int>(report.checks.size()));
  }
  for (const DType dtype : types) {
    for (const auto& [title, layer] : typical_layers(dtype)) {
      const Shape& map = layer.shapes[0];
      const auto operations = static_cast<double>(2 * map[2] * map[3] * element_count(layer.shapes[1]));
      for (const std::string& kernel : kernels_for(layer, bench, device.is_gpu(), ops::Fit::IfMeasured)) {
        const auto check = find(kernel, dtype);
        // Only the first family that fits is ever chosen, unless it fails.
        const bool is_rival = !report.times.empty() && report.times.back().layer == title &&
                              report.times.back().dtype == dtype &&
                              !report.times.back().kernel.starts_with(kernel.substr(0, kernel.find('/')));
        if (is_rival || check == report.checks.end() || !check->fault.empty()) continue;
        try {
          report.times.push_back({title, dtype, kernel, bench.microseconds(layer, kernel), operations});
        } catch (const Error& error) {
          check->fault = error.what();
        }
      }
    }
  }
  return report;
}

}  // namespace clarinet
