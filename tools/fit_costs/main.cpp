// Times each layer of some models under every variant that fits it, and prints the times as CSV.
// With --refit it also fits the tensor cores' cost models to them.
#include <CLI/CLI.hpp>
#include <regex>

#include "base/files.hpp"
#include "clarinet/onnx.hpp"
#include "ops/dense/nvidia/tensor_cores.hpp"
#include "runtime/exec/executor.hpp"

namespace {

using namespace clarinet;
using ops::tensor_cores::Costs;
using ops::tensor_cores::Gemm;
using Constants = std::array<double, sizeof(Costs) / sizeof(double)>;

struct Sample {
  ops::Offer offer;
  double nanoseconds = 0;
};

/// A node's samples, one for each variant.
using Layer = std::vector<Sample>;

/// The least time of each node's launches, but for those that prepare any variant's input.
std::map<std::string, double> time_nodes(const std::shared_ptr<const runtime::Compiled>& model) {
  TensorMap inputs;
  for (const runtime::Input& input : model->prepared.graph.inputs()) {
    Tensor& noise = inputs[input.info.name] = {input.info.dtype,
                                               to_shape(model->prepared.graph.value(input.value).shape)};
    for (std::int64_t i = 0; i < noise.size(); ++i)
      noise.set_real(i, static_cast<double>(i * 2654435761 % 1024) / 1024);
  }
  runtime::Executor executor{model, {.queues = 1, .profile = true}};
  executor.upload(inputs);
  std::map<std::string, double> least;
  for (int run = 0; run < 9; ++run) {
    executor.enqueue();
    std::map<std::string, double> times;
    for (const LaunchTime& launch : executor.launch_times()) {
      const bool counts =
          launch.operations > 0 || launch.kernel.starts_with("winograd") || times.contains(launch.node);
      if (counts) times[launch.node] += 1000 * launch.microseconds;
    }
    for (const auto& [node, time] : times) least[node] = run == 0 ? time : std::min(least[node], time);
  }
  return least;
}

void measure(const std::string& path, const Device& device, const CompileOptions& options,
             std::vector<Layer>& layers) {
  const Model model = open_model(path);
  runtime::Settings settings{.options = options, .keeps_offers = true};
  const auto compiled = [&] {
    return std::make_shared<const runtime::Compiled>(model, device.internal(), settings);
  };
  std::map<std::string, std::map<std::string, ops::Offer>> by_variant;
  for (const auto first = compiled(); const auto& running : first->prepared.nodes) {
    for (const ops::Offer& offer : running.offers) {
      // A node of several problems, such as a transposed convolution, has no one time.
      if (offer.fit != ops::Fit::No &&
          std::ranges::count(running.offers, offer.variant, &ops::Offer::variant) == 1)
        by_variant[offer.variant][running.node->name] = offer;
    }
  }
  std::map<std::string, Layer> by_node;
  for (const auto& [variant, offers] : by_variant) {
    settings.forced_variants.clear();
    for (const auto& [node, offer] : offers) settings.forced_variants[node] = variant;
    const std::map<std::string, double> times = time_nodes(compiled());
    for (const auto& [node, offer] : offers) {
      fmt::print("\"{}\",\"{}\",{},{:.2f}\n", path, node, variant, times.at(node) / 1000);
      if (offer.problem.type() == typeid(Gemm)) by_node[node].push_back({offer, times.at(node)});
    }
  }
  for (const auto& [node, layer] : by_node) layers.push_back(layer);
}

double predicted(const Sample& sample, const Constants& constants, const ocl::DeviceInfo& device) {
  auto gemm = std::any_cast<Gemm>(sample.offer.problem);
  gemm.costs = std::bit_cast<Costs>(constants);
  return std::ranges::find(ops::tensor_cores::variants(), sample.offer.variant, &ops::Variant<Gemm>::name)
      ->cost(gemm, device);
}

/// The time of the variants that these constants choose, over that of the fastest.
double regret(const std::vector<Layer>& layers, const Constants& constants, const ocl::DeviceInfo& device) {
  double chosen = 0;
  double best = 0;
  for (const Layer& layer : layers) {
    chosen += std::ranges::min(layer, {}, [&](const Sample& each) {
                return predicted(each, constants, device);
              }).nanoseconds;
    best += std::ranges::min(layer, {}, &Sample::nanoseconds).nanoseconds;
  }
  return chosen / best;
}

/// Coordinate descent on the squared log error of the variants near a layer's best, and on the regret.
Constants fitted(const std::vector<Layer>& layers, const ocl::DeviceInfo& device) {
  const auto error = [&](const Constants& constants) {
    double sum = 0;
    for (const Layer& layer : layers) {
      const double best = std::ranges::min(layer, {}, &Sample::nanoseconds).nanoseconds;
      for (const Sample& sample : layer) {
        if (sample.nanoseconds < 1.5 * best)
          sum += std::pow(std::log(predicted(sample, constants, device) / sample.nanoseconds), 2);
      }
    }
    return sum * std::pow(regret(layers, constants, device), 20);
  };
  auto constants = std::bit_cast<Constants>(Costs{});
  double least = error(constants);
  for (const double step : {2.0, 1.4, 1.4, 1.2, 1.2, 1.1, 1.05, 1.02}) {
    for (std::size_t i = 0; i < 2 * constants.size(); ++i) {
      Constants trial = constants;
      trial[i / 2] *= i % 2 == 0 ? step : 1 / step;
      if (const double found = error(trial); found < least)
        std::tie(least, constants) = std::pair{found, trial};
    }
  }
  return constants;
}

void refit(const std::string& header, const std::vector<Layer>& layers, const ocl::DeviceInfo& device) {
  require(!layers.empty(), "found no layer of fixed size on tensor cores, expected some to fit the costs to");
  const Constants constants = fitted(layers, device);
  std::string rest{read_file(header).text()};
  std::string text;
  std::smatch number;
  for (const double constant : constants) {
    require(std::regex_search(rest, number, std::regex{"= [0-9.e+-]+;"}),
            "{}: found too few numbers, expected costs.hpp", header);
    text += fmt::format("{}= {:.4g};", number.prefix().str(), constant);
    rest = number.suffix();
  }
  write_file(header, {text, rest});
  fmt::print(stderr,
             "Over {} layers, the chosen variants took {:.3f} times the best's time, and now take {:.3f}.\n",
             layers.size(), regret(layers, std::bit_cast<Constants>(Costs{}), device),
             regret(layers, constants, device));
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"Times each layer under every kernel variant, in microseconds."};
  std::vector<std::string> models;
  std::string header;
  app.add_option("models", models, "Models whose inputs have fixed sizes")->required();
  app.add_option("--refit", header, "Writes new constants into this copy of costs.hpp")
      ->check(CLI::ExistingFile);
  CompileOptions options{.precision = Precision::F16};
  app.add_flag_callback("--f32", [&] { options.precision = Precision::F32; }, "In f32, and not f16");
  app.add_flag("--portable", options.portable, "Allow no vendor's kernel");
  CLI11_PARSE(app, argc, argv);
  const Device device = Device::best();
  std::vector<Layer> layers;
  for (const std::string& path : models) measure(path, device, options, layers);
  if (!header.empty()) refit(header, layers, device.internal()->info());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
