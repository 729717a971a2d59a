#include <fmt/format.h>

#include <algorithm>

#include "io/json.hpp"
#include "tools/run_model/run_model.hpp"

namespace clarinet::tools {

std::vector<LaunchTime> profile_of(const CompiledModel& model, SessionOptions options,
                                   const TensorMap& inputs) {
  options.profile = true;
  Session session{model, options};
  session.run(inputs);
  session.run(inputs);
  return session.launch_times();
}

void print_costliest(std::vector<LaunchTime> launches) {
  constexpr std::size_t shown = 20;
  double total = 0;
  for (const LaunchTime& launch : launches) total += launch.microseconds;
  fmt::print("{} launches take {:.1f} us on the device\n{:>10}{:>7}{:>9}{:>9}  {:<18}{}\n", launches.size(),
             total, "us", "share", "TFLOP/s", "GB/s", "kernel", "node");
  std::ranges::stable_sort(launches, std::greater{}, &LaunchTime::microseconds);
  launches.resize(std::min(launches.size(), shown));
  for (const LaunchTime& launch : launches) {
    fmt::print(
        "{:>10.1f}{:>6.1f}%{:>9}{:>9.1f}  {:<18}{}\n", launch.microseconds, 100 * launch.microseconds / total,
        launch.operations > 0 ? fmt::format("{:.3g}", 1e-6 * launch.operations / launch.microseconds) : "",
        1e-3 * launch.bytes / launch.microseconds, launch.kernel, launch.node);
  }
}

std::string trace_of(const std::vector<LaunchTime>& launches) {
  Json events = Json::array();
  for (const LaunchTime& launch : launches) {
    events.push_back({{"name", launch.node},
                      {"cat", launch.kernel},
                      {"ph", "X"},
                      {"ts", launch.start},
                      {"dur", launch.microseconds},
                      {"pid", 1},
                      {"tid", launch.queue + 1},
                      {"args", {{"operations", launch.operations}, {"bytes", launch.bytes}}}});
  }
  return to_text({{"traceEvents", events}}, -1) + "\n";
}

}  // namespace clarinet::tools
