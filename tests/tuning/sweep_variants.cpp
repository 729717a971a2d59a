// Times every launch of a model under each variant of one candidate, to fit and check the cost models.
// Usage: sweep_variants MODEL.onnx f16|f32 CANDIDATE [SIZE...], with one size for each named axis of the
// input. Prints CSV in microseconds. "chosen" is what the cost model picks.
#include <algorithm>

#include "clarinet/onnx.hpp"
#include "runtime/exec/executor.hpp"

namespace {

using namespace clarinet;

Tensor noise(const TensorInfo& input, std::span<char*> named_sizes) {
  Shape shape;
  for (std::size_t next = 0; const Axis& axis : input.shape) {
    require(axis.name.empty() || next < named_sizes.size(), "'{}' has no size", axis.name);
    shape.push_back(axis.name.empty() ? axis.size : std::stoll(named_sizes[next++]));
  }
  Tensor tensor{input.dtype, shape};
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    tensor.set_real(i, static_cast<double>(i * 2654435761 % 1024) / 1024);
  return tensor;
}

std::vector<double> median_times(runtime::Executor& executor) {
  constexpr int repeats = 9;
  std::vector<std::vector<LaunchTime>> runs(repeats);
  std::ranges::generate(runs, [&] {
    executor.enqueue();
    return executor.launch_times();
  });
  std::vector<double> medians;
  for (std::size_t launch = 0; launch < runs[0].size(); ++launch) {
    std::vector<double> times(repeats);
    std::ranges::transform(runs, times.begin(), [&](const auto& run) { return run[launch].microseconds; });
    std::ranges::sort(times);
    medians.push_back(times[repeats / 2]);
  }
  return medians;
}

void sweep(std::span<char*> arguments) {
  const std::filesystem::path path = arguments[0];
  const Model model = path.extension() == ".onnx" ? import_onnx(path) : Model::load(path);
  const TensorMap inputs{{model.inputs().at(0).name, noise(model.inputs()[0], arguments.subspan(3))}};
  const Device device = Device::best();
  runtime::Settings settings{
      {.precision = std::string{arguments[1]} == "f16" ? Precision::F16 : Precision::F32}};
  std::vector<std::string> rows;
  std::string header = "node,kernel,input,weights,output,chosen";
  int variants = 0;
  for (int variant = -1; variant < variants; ++variant) {
    if (variant >= 0) settings.forced_variant = variant;
    if (variant >= 0) header += fmt::format(",{}", variant);
    const auto compiled = std::make_shared<const runtime::Compiled>(model, device.internal(), settings);
    runtime::Executor executor{compiled, {.queues = 1, .profile = true}};
    executor.upload(inputs);
    const std::vector<double> times = median_times(executor);
    for (std::size_t i = 0; i < times.size(); ++i) {
      const runtime::Node& node = *compiled->prepared.nodes[executor.runner().plan().launches[i].node].node;
      const auto shape = [&](ops::ValueId id) {
        return id < 0 ? "" : ops::to_string(executor.runner().value(id).shape);
      };
      if (node.candidate->name == arguments[2]) variants = node.candidate->variants;
      if (variant < 0) {
        rows.push_back(fmt::format(R"("{}",{},"{}","{}","{}")", node.name, node.candidate->name,
                                   shape(node.inputs[0]), shape(node.inputs.size() > 1 ? node.inputs[1] : -1),
                                   shape(node.outputs[0])));
      }
      rows.at(i) += fmt::format(",{:.1f}", times[i]);
    }
  }
  fmt::print("{}\n", header);
  for (const std::string& row : rows) fmt::print("{}\n", row);
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc >= 4, "usage: sweep_variants MODEL f16|f32 CANDIDATE [SIZE...]");
  sweep({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
