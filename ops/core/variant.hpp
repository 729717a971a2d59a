#pragma once

#include <algorithm>
#include <cmath>

#include "ops/core/launch.hpp"

namespace clarinet::ops {

/// Thrown when the device admits no variant of a family, which then gives way to the next.
struct NoVariant {};

/// Each different task adds half a second to a chain's build, so it must be this much faster than the others.
inline constexpr double new_task_charge = 1.05;

inline Fit fit_if(bool works, bool is_useful = true) {
  return !works ? Fit::No : is_useful ? Fit::Well : Fit::Poorly;
}

/// A row of a kernel family's table: one kernel with one shape of tile.
template <class Problem>
struct Variant {
  std::string name;
  ocl::Capability needs = nullptr;
  /// From what holds at every size. Empty means well.
  std::function<Fit(const Problem&, const ocl::DeviceInfo&)> fit;
  /// The problem with the packing of weights that it is fastest with. It can read the table's others too.
  std::function<Problem(Problem)> packed = std::identity{};
  /// In any unit that the table shares. Infinite if these sizes rule it out.
  std::function<double(const Problem&, const ocl::DeviceInfo&)> cost;
  std::function<Run<Problem>(const Problem&, Setup&)> prepare;
  /// Whether it must pass a trial first even on a device of a known kind, as all must on others.
  bool is_untried = false;
};

template <class Problem, class Tiles, class Row>
std::vector<Variant<Problem>> table_of(const Tiles& tiles, const Row& row_for) {
  std::vector<Variant<Problem>> table(tiles.size());
  std::ranges::transform(tiles, table.begin(), row_for);
  return table;
}

/// Builds the cheapest variant that the device admits if the example's sizes are fixed. Otherwise it builds
/// all that fit as well, and each plan takes the cheapest. `example` gets the packing of the first. The table
/// must outlast the model.
template <class Problem>
Run<Problem> choose(const std::vector<Variant<Problem>>& table, Problem& example, bool is_sized,
                    Setup& setup) {
  const ocl::DeviceInfo& device = setup.device();
  const std::string forced = setup.forced_variant();
  std::multimap<std::pair<int, double>, const Variant<Problem>*> ranked;
  for (const Variant<Problem>& variant : table) {
    Fit fit = !device.has(variant.needs) ? Fit::No : variant.fit ? variant.fit(example, device) : Fit::Well;
    const double cost = fit != Fit::No && is_sized ? variant.cost(variant.packed(example), device) : 0;
    if (!std::isfinite(cost)) fit = Fit::No;
    setup.offer(
        [&] { return Offer{variant.name, fit, cost, is_sized ? variant.packed(example) : std::any{}}; });
    const bool is_new_task = setup.is_chained() && !setup.has_task(variant.name);
    if (fit != Fit::No && (forced.empty() || variant.name == forced))
      ranked.emplace(std::pair{-static_cast<int>(fit), cost * (is_new_task ? new_task_charge : 1)}, &variant);
  }
  require(forced.empty() || !ranked.empty(), "the variant '{}' is forced, expected one that fits", forced);
  std::vector<std::pair<const Variant<Problem>*, Run<Problem>>> built;
  for (const auto& [rank, variant] : ranked) {
    if (!built.empty() && (is_sized || rank.first != -static_cast<int>(Fit::Well))) break;
    if (setup.admits(variant->name, variant->is_untried)) built.emplace_back(variant, nullptr);
  }
  if (built.empty()) throw NoVariant{};
  example = built[0].first->packed(example);
  for (auto& [variant, run] : built) {
    setup.take(variant->name);
    run = variant->prepare(example, setup);
  }
  if (is_sized) return built[0].second;
  return [built, device](const Problem& problem, PlanRecorder& recorder) {
    std::vector<double> costs(built.size());
    std::ranges::transform(built, costs.begin(),
                           [&](const auto& each) { return each.first->cost(problem, device); });
    const auto best = std::ranges::min_element(costs);
    require(std::isfinite(*best), "the variant '{}' is forced, expected one that fits", built[0].first->name);
    built[best - costs.begin()].second(problem, recorder);
  };
}

}  // namespace clarinet::ops
