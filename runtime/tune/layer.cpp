#include "runtime/tune/layer.hpp"

#include <algorithm>
#include <random>

#include "base/log.hpp"
#include "runtime/exec/executor.hpp"
#include "runtime/format/reflection.hpp"
#include "runtime/graph/host_run.hpp"

namespace clarinet::runtime {
namespace {

using namespace schema;

constexpr const char* node_name = "layer";

Tensor noise(DType dtype, const Shape& shape) {
  Tensor tensor{dtype, shape};
  std::minstd_rand random{static_cast<unsigned>(tensor.size())};
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    tensor.set_real(i, (static_cast<double>(random() % 256) - 128) / (is_float(dtype) ? 128 : 1));
  return tensor;
}

/// A layer's graph, with its inputs. Values matter only to a check.
struct Example {
  Graph graph;
  TensorMap inputs;

  Example(const Layer& layer, bool has_values) {
    const bool has_channels =
        ops::definition_of(layer.op.type).filter_axis != nullptr && layer.shapes[0].size() == 4;
    const Format format = has_channels ? Format::Byxf : Format::Bfyx;
    std::vector<ValueId> operands;
    for (const Shape& shape : layer.shapes) {
      const std::string name = std::to_string(operands.size());
      const Tensor values = has_values ? noise(layer.dtype, shape) : Tensor{layer.dtype, shape};
      if (layer.has_weights && !operands.empty()) {
        operands.push_back(graph.add_constant(name, values));
        continue;
      }
      inputs[name] = values;
      operands.push_back(graph.add_input(
          {name, layer.dtype, {shape.begin(), shape.end()}, operands.empty() ? format : Format::Bfyx}));
    }
    ValueId result = graph.add(make_node(node_name, layer.op, operands))[0];
    if (!is_float(layer.dtype))
      result = graph.add(
          make_node("sums", ElementwiseDef{.function = Function::Dequantise, .alpha = 1}, {result}))[0];
    graph.add_output({"y", result, format});
  }
};

std::pair<std::string, std::string> family_and_variant(const std::string& kernel) {
  const std::size_t slash = std::min(kernel.find('/'), kernel.size());
  return {kernel.substr(0, slash), kernel.substr(std::min(slash + 1, kernel.size()))};
}

}  // namespace

std::string Layer::description() const {
  std::string text = fmt::format("{} {} {}", EnumNameOp(op.type), attributes_to_json(op), to_string(dtype));
  for (const Shape& shape : shapes) text += " " + to_string(shape);
  std::erase(text, '\n');
  text.erase(std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; }).begin(),
             text.end());
  return text + (has_weights ? "" : " fed");
}

std::vector<Layer> probes(DType dtype) {
  const auto layer = [&](auto op, std::vector<Shape> shapes, bool has_weights = true) {
    Layer made{{}, std::move(shapes), dtype, has_weights};
    made.op.Set(std::move(op));
    return made;
  };
  const std::vector<int> ones{1, 1, 1, 1};
  const std::int8_t padding = is_float(dtype) ? 0 : -7;
  std::vector layers{
      layer(ConvDef{.pads = ones, .pad_value = padding}, {{2, 48, 10, 11}, {80, 48, 3, 3}}),
      layer(ConvDef{.strides = {2, 2}}, {{2, 160, 9, 13}, {144, 160, 1, 1}}),
      layer(ConvDef{.pads = ones, .pad_value = padding}, {{2, 19, 9, 11}, {37, 19, 3, 3}}),
      layer(ConvDef{.strides = {2, 2}, .pads = ones, .pad_value = padding}, {{2, 3, 9, 11}, {16, 3, 3, 3}}),
      layer(ConvDef{.pads = ones, .groups = 40, .pad_value = padding}, {{2, 40, 7, 9}, {40, 1, 3, 3}})};
  if (size_of(dtype) > 1) {
    for (const int queries : {40, 70})
      layers.push_back(
          layer(AttentionDef{.scale = 0.25F}, {{2, queries, 32}, {2, 70, 32}, {2, 70, 32}}, false));
    layers.push_back(layer(SoftmaxDef{}, {{7, 300}}));
    layers.push_back(layer(NormalizeDef{}, {{9, 96}}));
  }
  return layers;
}

LayerBench::LayerBench(std::shared_ptr<ocl::Device> device, const Settings& settings)
    : device_{std::move(device)},
      settings_{.options = {.portable = settings.options.portable,
                            .cache_dir = settings.options.cache_dir,
                            .hopper = settings.options.hopper,
                            .chains = false},
                .adjust_device = settings.adjust_device} {}

Settings LayerBench::naming(const std::string& kernel) const {
  const auto [family, variant] = family_and_variant(kernel);
  Settings settings = settings_;
  settings.preferred_family = family;
  if (!variant.empty()) settings.forced_variants[node_name] = variant;
  return settings;
}

std::vector<ops::Offer> LayerBench::offers(const Layer& layer, const std::string& family) const {
  Settings settings = naming(family);
  settings.keeps_offers = true;
  try {
    const Prepared prepared = prepare(std::move(Example{layer, false}.graph), device_->info(), settings);
    for (const Prepared::RunningNode& running : prepared.nodes) {
      if (running.node->op.type != layer.op.type || running.node->family->name != family) continue;
      if (running.offers.empty()) return {{.fit = ops::Fit::Well}};
      return offers_of(running);
    }
  } catch (const BarredFamily&) {
    log_debug(fmt::format("no variant of {} fits {}", family, layer.description()));
  }
  return {};
}

std::shared_ptr<const Compiled> LayerBench::compile(const Graph& graph, const std::string& kernel) {
  auto compiled = ocl::make_shared<const Compiled>([&] { return Graph{graph}; }, device_, naming(kernel));
  build_time += compiled->build_time;
  return compiled;
}

std::string LayerBench::fault_of(const std::string& kernel, DType dtype) {
  const auto [family, variant] = family_and_variant(kernel);
  int checked = 0;
  for (const Layer& probe : probes(dtype)) {
    if (!std::ranges::contains(offers(probe, family), variant, &ops::Offer::variant)) continue;
    const Example example{probe, true};
    const Tensor found = ocl::checked([&] {
      Executor executor{compile(example.graph, kernel), {}};
      executor.upload(example.inputs);
      executor.enqueue();
      return executor.download().at("y");
    });
    const Tensor expected = run_in_order(example.graph, ordered_inputs(example.graph, example.inputs))[0];
    if (const std::string detail = mismatch(found, expected, dtype == DType::F16 ? 2e-2 : 1e-3);
        !detail.empty())
      return fmt::format("its result for {} {}", probe.description(), detail);
    ++checked;
  }
  return checked > 0 ? "" : "there is no layer to check it on";
}

double LayerBench::microseconds(const Layer& layer, const std::string& kernel) {
  const Example example{layer, false};
  return ocl::checked([&] {
    Executor executor{compile(example.graph, kernel), {.queues = 1, .profile = true}};
    executor.upload(example.inputs);
    // The first run may include the driver's own set-up. A slow one is not worth many more.
    constexpr double enough = 20'000;
    double least = INFINITY;
    for (int run = 0; run < 2 || (run < 6 && run * least < enough); ++run) {
      executor.enqueue();
      double end = 0;
      for (const LaunchTime& launch : executor.launch_times())
        end = std::max(end, launch.start + launch.microseconds);
      least = std::min(least, end);
    }
    return least;
  });
}

}  // namespace clarinet::runtime
