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
    return compare(executor, compiled->prepared.graph, values_on_host(plain, inputs));
  });
}

}  // namespace clarinet
