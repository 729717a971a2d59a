#include "runtime/plan/chains.hpp"

#include <algorithm>
#include <bitset>
#include <numeric>

#include "ops/chain/chain_args.clh"
#include "ops/core/program.hpp"

namespace clarinet::runtime {
namespace {

/// A task has a quarter of a launch's work-items, and smaller tiles. Past these sizes, which are estimates,
/// that costs more than a launch does.
bool is_small(const Graph& graph, const Node& node) {
  constexpr double most_bytes = 24e6;
  constexpr double most_products = 4e9;
  std::vector<ValueId> tensors = node.reads();
  tensors.append_range(node.outputs);
  double bytes = 0;
  for (const ValueId id : tensors) {
    const ops::Value& value = graph.value(id);
    if (!all_fixed(value.shape)) return false;
    bytes += count_of(value.shape) * static_cast<double>(size_of(value.device.dtype));
  }
  return bytes <= most_bytes && (node.def->flow != ops::Flow::Dense || node.def->semantics.work == nullptr ||
                                 node.def->semantics.work(graph.view(node)) <= most_products);
}

/// Whether a launch and the one before it are tasks of one program.
bool can_follow(const std::vector<NodeLaunch>& launches, std::size_t i) {
  return i > 0 && launches[i].launch.program.task &&
         launches[i].launch.program.index == launches[i - 1].launch.program.index;
}

/// The layers of a chain that a further launch would wait for, and all those that it would follow.
struct Predecessors {
  std::vector<int> waits;
  std::bitset<CHAIN_MOST_LAYERS> ended;

  Predecessors(const std::vector<int>& after, int first, const std::vector<Predecessors>& layers) {
    for (auto launch = after.rbegin(); launch != after.rend() && *launch >= first; ++launch) {
      const int earlier = *launch - first;
      if (ended[earlier]) continue;
      waits.push_back(earlier);
      ended.set(earlier) |= layers[earlier].ended;
    }
  }
};

}  // namespace

std::set<const Node*> nodes_to_chain(const Graph& graph, int shortest) {
  std::set<const Node*> chained;
  std::vector<const Node*> stretch;
  const auto end_stretch = [&] {
    if (std::ssize(stretch) >= shortest) chained.insert(stretch.begin(), stretch.end());
    stretch.clear();
  };
  for (const Node& node : graph.nodes()) {
    // Each value that outlasts a segment has a buffer, and a chain can name only a few.
    if (node.def->ends_segment) return {};
    if (node.family != nullptr) is_small(graph, node) ? stretch.push_back(&node) : end_stretch();
  }
  end_stretch();
  return chained;
}

std::vector<ocl::ProgramSpec> chain_units(std::span<const ocl::ProgramSpec> tasks) {
  std::vector<ocl::ProgramSpec> units{
      {&kernels::chain, {{"GROUP", "CHAIN_ITEMS"}, {"INLINE_PTX", "1"}, {"ROUGH_DIVISION", "0"}}, "-w"}};
  for (std::size_t number = 0; number < tasks.size(); ++number) {
    units[0].defines["PROGRAMS(EACH)"] += fmt::format("EACH({}) ", number);
    units.emplace_back(tasks[number]).defines["TASK_NUMBER"] = std::to_string(number);
  }
  return units;
}

std::vector<int> interleaved_order(const std::vector<NodeLaunch>& launches,
                                   const Dependencies& dependencies) {
  // A launch's depth is the longest way to it. None leaves its stretch of one program's tasks.
  std::vector<int> depths(launches.size());
  int least = 0;
  int deepest = 0;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    if (!can_follow(launches, i)) least = deepest + 1;
    depths[i] = least;
    for (const int earlier : dependencies[i]) depths[i] = std::max(depths[i], depths[earlier] + 1);
    deepest = std::max(deepest, depths[i]);
  }
  std::vector<int> order(launches.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](int launch) { return depths[launch]; });
  return order;
}

std::vector<Dispatch> dispatches_of(const std::vector<NodeLaunch>& launches,
                                    const Dependencies& dependencies) {
  std::vector<Dispatch> dispatches;
  // Of the chain that is still open.
  std::vector<Predecessors> layers;
  for (int i = 0; i < std::ssize(launches); ++i) {
    const auto predecessors = [&] {
      return Predecessors{dependencies[i], i - static_cast<int>(layers.size()), layers};
    };
    if (!can_follow(launches, i) || layers.size() == CHAIN_MOST_LAYERS ||
        predecessors().waits.size() > CHAIN_MOST_WAITS)
      layers.clear();
    if (layers.empty()) dispatches.push_back({i});
    dispatches.back().end = i + 1;
    if (launches[i].launch.program.task)
      dispatches.back().waits.push_back(layers.emplace_back(predecessors()).waits);
  }
  return dispatches;
}

Dependencies between(const std::vector<Dispatch>& dispatches, const Dependencies& dependencies) {
  std::vector<int> dispatch_of;
  Dependencies result;
  for (const Dispatch& dispatch : dispatches) {
    std::set<int> after;
    for (int launch = dispatch.first; launch < dispatch.end; ++launch) {
      for (const int earlier : dependencies[launch]) {
        if (earlier < dispatch.first) after.insert(dispatch_of[earlier]);
      }
    }
    dispatch_of.resize(dispatch.end, static_cast<int>(result.size()));
    result.emplace_back(after.begin(), after.end());
  }
  return result;
}

}  // namespace clarinet::runtime
