#include "runtime/plan/chains.hpp"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/chain/chain_args.clh"
#include "ops/core/program.hpp"

namespace clarinet::runtime {
namespace {

// In nanoseconds on an H100. A task spares a launch, but has a quarter of the work-items and smaller tiles.
constexpr double launch_saving = 2500;
constexpr double slowdown = 0.25;
constexpr double chain_start = 7000;
/// Beside chains, a launch gets buffers and not their addresses, which costs the host more.
constexpr double buffer_arguments = 1500;
/// Less than this does not repay the seconds that a chain's program takes to build.
constexpr double least_saving = 25000;
/// With more work than this in the mean layer, the host keeps ahead of the device, and launches are faster.
constexpr double most_mean_work = 2650;

/// What a node would be as a task.
struct Estimate {
  /// The time of its tasks' traffic or of their arithmetic, with no latency.
  double work = 0;
  double saving = 0;
};

Estimate estimate_of(const Graph& graph, const Prepared::RunningNode& running) {
  // Less what the stage costs inside a launch.
  constexpr double hand_off = 700;
  constexpr double bytes_per_ns = 2000;
  constexpr double products_per_ns = 200e3;
  constexpr Estimate impossible{.saving = -std::numeric_limits<double>::infinity()};
  if (running.kernels == 0) return {};
  if (running.possible_tasks == 0) return impossible;
  const Node& node = *running.node;
  double hand_offs = 0;
  double prologue = 0;
  for (const Node* stage : node.stages()) {
    if (stage == &node) break;
    const ops::Dims& shape = graph.value(stage->outputs[0]).shape;
    if (!all_fixed(shape)) return impossible;
    // Each stage becomes a task of its own, whose halves are written and read.
    hand_offs += hand_off;
    prologue += 4 * count_of(shape) / bytes_per_ns;
  }
  std::vector<ValueId> tensors = node.reads();
  tensors.append_range(node.outputs);
  double bytes = 0;
  for (const ValueId id : tensors) {
    const ops::Value& value = graph.value(id);
    if (!all_fixed(value.shape)) return impossible;
    bytes += count_of(value.shape) * static_cast<double>(size_of(value.device.dtype));
  }
  const bool is_dense = node.def->flow == ops::Flow::Dense && node.def->semantics.work != nullptr;
  const double products =
      is_dense ? node.def->semantics.work(graph.view(node)) * node.numerics.input_bytes() / 2 : 0;
  const double work = std::max(bytes / bytes_per_ns, products / products_per_ns);
  return {prologue + work, launch_saving - hand_offs - prologue - slowdown * work};
}

/// Which nodes lie in the stretches that save most together, and that saving.
std::pair<std::vector<bool>, double> best_stretches(const std::vector<Estimate>& nodes) {
  // The most that the nodes so far can save, and the same if the last of them is in a chain.
  double best = 0;
  double within = -std::numeric_limits<double>::infinity();
  std::vector<bool> starts_chain;
  std::vector<bool> is_chained;
  for (const Estimate& node : nodes) {
    starts_chain.push_back(best - chain_start > within);
    within = std::max(within, best - chain_start) + node.saving;
    is_chained.push_back(within > best);
    best = std::max(best, within);
  }
  for (std::size_t i = nodes.size(); i-- > 1;) {
    if (is_chained[i] && !starts_chain[i]) is_chained[i - 1] = true;
  }
  return {is_chained, best};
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

std::set<ValueId> values_to_chain(const Prepared& model, bool takes_all) {
  // Each value that outlasts a segment has a buffer, and a chain can name only a few.
  if (!model.segments[0].boundary.empty()) return {};
  std::vector<Estimate> estimates;
  for (const Prepared::RunningNode& running : model.nodes) {
    Estimate& estimate = estimates.emplace_back(estimate_of(model.graph, running));
    if (takes_all && std::isfinite(estimate.saving)) estimate = {.saving = 2 * least_saving};
  }
  auto [is_chained, saving] = best_stretches(estimates);
  std::set<ValueId> chained;
  double work = 0;
  double layers = 0;
  for (std::size_t i = 0; i < estimates.size(); ++i) {
    if (!is_chained[i] && model.nodes[i].kernels > 0 && !takes_all) saving -= buffer_arguments;
    if (!is_chained[i]) continue;
    work += estimates[i].work;
    layers += model.nodes[i].kernels > 0 ? static_cast<double>(model.nodes[i].node->stages().size()) : 0;
    for (const Node* stage : model.nodes[i].node->stages()) chained.insert(stage->outputs[0]);
  }
  if (saving < least_saving || work > most_mean_work * layers) return {};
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
