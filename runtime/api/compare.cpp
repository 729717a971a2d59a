#include "clarinet/compare.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/exec/executor.hpp"
#include "runtime/format/contents.hpp"
#include "runtime/graph/host_run.hpp"
#include "runtime/passes/passes.hpp"

namespace clarinet {
namespace {

using namespace runtime;

Tensor read_value(Executor& executor, ValueId id) {
  const ops::DeviceTensor& stored = executor.runner().value(id).device;
  const Bytes bytes = Bytes::with_room(bytes_for(stored));
  const Address address = executor.runner().locate(id).device;
  if (bytes.size > 0)
    executor.main_queue().enqueueReadBuffer(address.buffer, CL_TRUE, address.bytes, bytes.size,
                                            bytes.data.get());
  return {stored.dtype, ops::to_shape(stored.shape()), ops::to_shape(stored.layout.pitches),
          stored.layout.offset.value(), bytes.data};
}

/// How far apart two levels are: by a fixed step, or by a share of their size. Both are 0 for other values.
struct Spacing {
  double step = 0;
  double share = 0;
};

Spacing spacing_of(const Graph& graph, ValueId id) {
  const DType dtype = graph.value(id).dtype;
  if (dtype == DType::I8 || dtype == DType::F8) return dtype == DType::I8 ? Spacing{1, 0} : Spacing{0, 0.125};
  const Node* node = graph.producer(id);
  if (node == nullptr) return {};
  const schema::ElementwiseDef* op = node->op.AsElementwise();
  const bool dequantises = op != nullptr && op->function == schema::Function::Dequantise;
  if (!dequantises && node->op.type != schema::Op::Cast) return {};
  Spacing spacing = spacing_of(graph, node->inputs[0]);
  if (dequantises) spacing.step *= std::abs(op->alpha);
  return spacing;
}

/// The host's levels, but the device's where those are near. One that rounds the other way would otherwise
/// move all after it.
Tensor with_near_levels(const Tensor& on_host, const Tensor& found, const Spacing& spacing) {
  if (found.shape() != on_host.shape()) return on_host;
  Tensor levels = on_host.clone();
  const double least = 0.1 * deviation_of(levels);
  for (std::int64_t i = 0; i < levels.size(); ++i) {
    // A layer's epilogue may round twice.
    const double allowed = 2 * (spacing.step + spacing.share * std::abs(levels.real(i)));
    if (std::abs(found.real(i) - levels.real(i)) <= std::max(allowed, least))
      levels.set_real(i, found.real(i));
  }
  return levels;
}

std::optional<Difference> compare(Executor& executor, const Graph& graph, const Values& on_host) {
  const auto is_half = [](const ops::Value& value) { return value.dtype == DType::F16; };
  const bool uses_halves =
      std::ranges::any_of(on_host, is_half) ||
      std::ranges::any_of(graph.nodes(), [](const Node& node) { return node.numerics != ops::Numerics{}; });
  for (const Node& node : graph.nodes()) {
    if (node.family == nullptr && node.bodies.empty()) continue;
    for (const ValueId id : node.outputs) {
      // The passes keep a value's meaning, and number their own after the model's.
      if (id >= std::ssize(on_host)) continue;
      Tensor found = read_value(executor, id);
      Tensor expected = on_host[id].data.value_or(Tensor{});
      if (const ValueId count = graph.value(id).live_rows; count != no_value) {
        for (Tensor* each : {&found, &expected})
          *each = trimmed(*each, on_host.at(count).data.value_or(Tensor{}));
      }
      const std::string detail = mismatch(found, expected, uses_halves ? 0.1 : 1e-3);
      if (!detail.empty()) return Difference{node.name, fmt::format("'{}' {}", on_host[id].name, detail)};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Difference> first_difference(const Model& model, const Device& device,
                                           const CompileOptions& options, const TensorMap& inputs) {
  const auto compiled = ocl::make_shared<const Compiled>(
      model, device.internal(), Settings{.options = options, .keeps_all_values = true});
  return ocl::checked([&] {
    Executor executor{compiled, {}};
    executor.upload(inputs);
    executor.enqueue();
    executor.download();
    Graph plain = model.internal().graph;
    set_thresholds(plain, options.detection);
    const Graph& graph = compiled->prepared.graph;
    const auto revise = [&](ValueId id, const Tensor& on_host) {
      const Spacing spacing = spacing_of(plain, id);
      const Node* node = graph.producer(id);
      const bool has_levels = spacing.step + spacing.share > 0 && node != nullptr && node->family != nullptr;
      return has_levels ? with_near_levels(on_host, read_value(executor, id), spacing) : on_host;
    };
    return compare(executor, graph, values_on_host(plain, inputs, revise));
  });
}

}  // namespace clarinet
