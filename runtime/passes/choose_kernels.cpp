#include <unordered_set>

#include "runtime/passes/passes.hpp"
#include "runtime/passes/rules.hpp"

namespace clarinet::runtime {
namespace {

const ops::KernelFamily& best_family(const Node& node, const ops::NodeView& view,
                                     const ocl::DeviceInfo& device, const std::string& preferred,
                                     const Admits& admits) {
  const auto other = device.can.simt ? ops::Processor::Cpu : ops::Processor::Gpu;
  for (const bool by_name : {true, false}) {
    for (const ops::KernelFamily& family : node.def->kernels) {
      if ((by_name ? family.name == preferred : family.tuned_for != other) && device.has(family.needs) &&
          (!family.fits || family.fits(view, device)) && admits(family))
        return family;
    }
  }
  fail(ErrorKind::Device, "found no kernel for {}, expected a general one", device.name);
}

}  // namespace

void choose_kernels(Graph& graph, const ocl::DeviceInfo& device, const std::string& preferred,
                    const Admits& admits) {
  const std::vector<const Node*> live =
      live_nodes(graph, [](const Node& node) { return !node.def->reads_shapes_only; });
  const std::unordered_set<const Node*> is_read{live.begin(), live.end()};
  for (Node& node : graph.nodes()) {
    if (graph.origin(node.outputs[0]) != Origin::Device || node.def->ends_segment || !is_read.contains(&node))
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
      // Tensor cores that lack e4m3 multiply it exactly as halves.
      if (node.numerics == ops::Numerics::fp8() && device.can.mma_sync && !device.can.wgmma)
        node.numerics = ops::Numerics::half();
      node.family = &best_family(node, view, device, preferred, admits);
      if (node.family->layouts) node.layouts = node.family->layouts(view);
    });
  }
}

}  // namespace clarinet::runtime

namespace clarinet::rules {

Edit fuse_prologue(Rewriter& out, const Use& root) {
  Node taker = *root.node();
  if (taker.family == nullptr || !taker.family->takes_producer) return {};
  const std::vector<const Node*> stages = taker.stages();
  const Node* producer = sole_producer(out.graph, stages[0]->inputs[0]);
  if (producer == nullptr || producer->family == nullptr || producer->segment != taker.segment ||
      !taker.family->takes_producer(out.graph.view(taker), out.graph.view(*producer)))
    return {};
  auto fused = std::make_shared<Node>(*producer);
  for (const Node* stage : stages) {
    Node later = *stage;
    later.prologue = fused;
    fused = std::make_shared<Node>(later);
  }
  fused->fused.push_back(producer->name);
  return out.add_all(*fused)[0];
}

}  // namespace clarinet::rules
