#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

using ops::Tier;

bool can_run(Tier tier, const ocl::DeviceInfo& device) {
  return tier == Tier::Hopper ? device.nvidia_sm == 90 : tier != Tier::Ampere || device.nvidia_sm >= 80;
}

bool is_tuned_for(Tier tier, const ocl::DeviceInfo& device) {
  return tier != (device.is_gpu ? Tier::Cpu : Tier::Gpu);
}

const ops::Candidate& best_candidate(const Node& node, const ops::NodeView& view,
                                     const ocl::DeviceInfo& device, const std::string& forced) {
  const auto fits = [&](const ops::Candidate& candidate) {
    return can_run(candidate.tier, device) && (!candidate.fits || candidate.fits(view, device));
  };
  for (const ops::Candidate& candidate : node.def->candidates) {
    if (candidate.name == forced && fits(candidate)) return candidate;
  }
  for (const ops::Candidate& candidate : node.def->candidates) {
    if (is_tuned_for(candidate.tier, device) && fits(candidate)) return candidate;
  }
  fail(ErrorKind::Device, "found no kernel for {}, expected a general one", device.name);
}

/// For each value, whether a run needs more of it than its shape.
std::vector<bool> values_read(const Graph& graph) {
  std::vector<bool> is_read(graph.values().size());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const auto is_needed = [&](ValueId id) { return is_read[id] || graph.is_returned(id); };
    if (std::ranges::none_of(node.outputs, is_needed) && !node.def->ends_segment) continue;
    is_read[node.outputs[0]] = true;
    if (node.def->reads_shapes_only) continue;
    for (const ValueId id : node.reads()) is_read[id] = true;
  }
  return is_read;
}

}  // namespace

void choose_kernels(Graph& graph, const ocl::DeviceInfo& device, const std::string& forced) {
  const std::vector<bool> is_read = values_read(graph);
  for (Node& node : graph.nodes()) {
    if (graph.origin(node.outputs[0]) != Origin::Device || node.def->ends_segment ||
        !is_read[node.outputs[0]])
      continue;
    with_node_context(node, [&] {
      const ops::NodeView view = graph.view(node);
      const ops::DeviceTensor& input = view.input(0).device;
      node.is_view = node.def->view != nullptr && node.def->view(view, input.layout);
      if (node.is_view) {
        ops::DeviceTensor& output = graph.values()[node.outputs[0]].device;
        output.dtype = input.dtype;
        output.narrowed = input.narrowed;
        return;
      }
      node.candidate = &best_candidate(node, view, device, forced);
      if (node.candidate->wishes) node.wishes = node.candidate->wishes(view);
    });
  }
}

void inline_producers(Graph& graph) {
  std::unordered_map<const Node*, Node*> takers;
  for (Node& node : std::views::reverse(graph.nodes())) {
    Node& taker = *takers.try_emplace(&node, &node).first->second;
    if (&taker != &node) {
      node.candidate = nullptr;
      node.is_inlined = true;
    }
    const Node* producer = taker.candidate != nullptr && taker.candidate->takes_producer
                               ? sole_producer(graph, node.inputs[0])
                               : nullptr;
    if (producer != nullptr && producer->candidate != nullptr && producer->segment == node.segment &&
        taker.candidate->takes_producer(graph.view(taker), graph.view(*producer))) {
      node.inlined = producer;
      takers[producer] = &taker;
      taker.fused.push_back(producer->name);
    }
  }
}

}  // namespace clarinet::runtime
