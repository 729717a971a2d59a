#include "clarinet/check_device.hpp"
#include "io/json.hpp"
#include "tools/run_model/progress.hpp"
#include "tools/run_model/run_model.hpp"

namespace clarinet::tools {
namespace {

Json to_json(const DeviceReport& report) {
  Json json{{"device", report.facts}};
  for (const auto& [kernel, dtype, fault] : report.checks)
    json["checks"].push_back({{"kernel", kernel}, {"type", to_string(dtype)}, {"fault", fault}});
  for (const LayerTime& time : report.times) {
    json["times"].push_back({{"layer", time.layer},
                             {"type", to_string(time.dtype)},
                             {"kernel", time.kernel},
                             {"microseconds", time.microseconds}});
  }
  return json;
}

void print_fastest(const std::vector<LayerTime>& times) {
  std::map<std::pair<std::string, DType>, LayerTime> fastest;
  for (const LayerTime& time : times) {
    LayerTime& best = fastest.try_emplace({time.layer, time.dtype}, time).first->second;
    if (time.microseconds < best.microseconds) best = time;
  }
  fmt::print("{:<36}{:<6}{:>10}{:>10}  fastest kernel\n", "layer", "type", "us", "GFLOP/s");
  for (const auto& [key, time] : fastest) {
    fmt::print("{:<36}{:<6}{:>10.1f}{:>10.0f}  {}\n", time.layer, to_string(time.dtype), time.microseconds,
               time.operations / time.microseconds / 1000, time.kernel);
  }
}

}  // namespace

void report_device(const Device& device, CompileOptions options, const std::filesystem::path& file) {
  FileUses{}.try_writing(file);
  Progress progress{"checking kernels"};
  options.progress = [&](int done, int total) { progress.update(done, total); };
  const DeviceReport report = check_device(device, options);
  progress.erase();
  write_file(file, {to_text(to_json(report)), "\n"});
  fmt::print("device: {} ({})\n", device.name(), device.platform());
  print_fastest(report.times);
  std::size_t failed = 0;
  for (const auto& [kernel, dtype, fault] : report.checks) {
    if (fault.empty()) continue;
    fmt::print("{} fails in {}: {}\n", kernel, to_string(dtype), fault.substr(0, fault.find('\n')));
    ++failed;
  }
  fmt::print("{} of {} checks pass; the report is in {}\n", report.checks.size() - failed,
             report.checks.size(), file.string());
  if (failed > 0)
    fail(ErrorKind::Device, "found {} kernels that fail, expected none; please send us the report", failed);
}

}  // namespace clarinet::tools
