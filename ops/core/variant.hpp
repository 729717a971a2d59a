#pragma once

#include <algorithm>
#include <cmath>

#include "ops/core/launch.hpp"

namespace clarinet::ops {

enum class Fit : std::uint8_t {
  No,
  Poorly,  ///< not worth a program, unless it is forced
  Well,
};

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
};

template <class Problem, class Tiles, class Row>
std::vector<Variant<Problem>> table_of(const Tiles& tiles, const Row& row_for) {
  std::vector<Variant<Problem>> table(tiles.size());
  std::ranges::transform(tiles, table.begin(), row_for);
  return table;
}

/// Builds the cheapest variant if the example's sizes are fixed. Otherwise it builds all that fit, and each
/// plan takes the cheapest. `example` gets the packing of the first. The table must outlast the model.
template <class Problem>
Run<Problem> choose(const std::vector<Variant<Problem>>& table, Problem& example, bool is_sized,
                    Setup& setup) {
  const ocl::DeviceInfo& device = setup.device();
  const std::string forced = setup.forced_variant();
  std::vector<std::pair<const Variant<Problem>*, Run<Problem>>> built;
  double least = INFINITY;
  for (const Variant<Problem>& variant : table) {
    const Fit fit = !device.has(variant.needs) ? Fit::No
                    : variant.fit              ? variant.fit(example, device)
                                               : Fit::Well;
    const double cost = fit == Fit::No ? INFINITY
                        : is_sized     ? variant.cost(variant.packed(example), device)
                                       : 0;
    setup.offer([&] {
      return Offer{variant.name, std::isfinite(cost), is_sized ? variant.packed(example) : std::any{}};
    });
    if ((forced.empty() ? fit != Fit::Well : variant.name != forced) || cost >= least) continue;
    if (is_sized) least = cost, built.clear();
    built.emplace_back(&variant, nullptr);
  }
  require(!built.empty(), "the variant '{}' is forced, expected one that fits", forced);
  example = built[0].first->packed(example);
  for (auto& [variant, run] : built) run = variant->prepare(example, setup);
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
