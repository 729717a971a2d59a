#include "ops/dense/hopper_tiles.hpp"

#include <algorithm>

namespace clarinet::ops::hopper {
namespace {

constexpr int local_bytes_per_unit = 228 * 1024;
/// The driver's own kilobyte, the barriers and alignment.
constexpr int local_overhead = 3 * 1024;
constexpr std::int64_t largest_box = 256;

std::int64_t widest_patch(const WindowAxis& axis, std::int64_t size) {
  return axis.stride > largest_step ? 1 : std::min(size, largest_box / axis.stride);
}

std::int64_t pieces(std::int64_t whole, std::int64_t piece) { return (whole + piece - 1) / piece; }

}  // namespace

int Tile::stages(int chunk) const {
  return std::min(12, (local_bytes_per_unit / resident - local_overhead) / ((rows() + filters) * 2 * chunk));
}

int Tile::registers() const {
  // A compute unit has four register files of 512 for each lane, and warps are dealt out among them.
  const auto warps_per_file = static_cast<int>(pieces(std::int64_t{resident} * group_size() / 32, 4));
  return std::min(248, 512 / warps_per_file / 8 * 8);
}

std::span<const Tile> tiles() {
  static constexpr std::array<Tile, 5> all{{{1, 32, 3}, {1, 64, 3}, {1, 128, 2}, {2, 64, 2}, {2, 256, 1}}};
  return all;
}

Patch best_patch(const Convolution& problem, int rows) {
  const Shape output = to_shape(problem.target.shape());
  // Pixels that use different sets of filters cannot share a tile.
  const bool one_set = problem.sets() == 1;
  Patch best;
  for (std::int64_t x = std::min<std::int64_t>(widest_patch(problem.window[1], output[3]), rows); x >= 1;
       --x) {
    for (std::int64_t y = one_set ? std::min(widest_patch(problem.window[0], output[2]), rows / x) : 1;
         y >= 1; --y) {
      const std::int64_t n = one_set ? std::min(output[0], rows / (x * y)) : 1;
      const std::int64_t count = pieces(output[3], x) * pieces(output[2], y) * pieces(output[0], n);
      if (best.count == 0 || count < best.count) best = {x, y, n, count};
    }
  }
  return best;
}

int fastest_tile(const Convolution& problem, std::int64_t steps, int chunk, const std::vector<int>& allowed,
                 int compute_units) {
  // In clock cycles, fitted to sweep_variants on ResNet-50.
  constexpr double tile_start = 1050;
  constexpr double shortest_step = 380;
  constexpr double step_overhead = 100;
  constexpr double bytes_per_cycle = 75;
  constexpr double products_per_cycle = 3700;
  constexpr double result_latency = 0.58;
  constexpr double result_cost = 0.24;
  constexpr double last_result_cost = 0.15;
  const std::map<int, std::int64_t> patches{{64, best_patch(problem, 64).count},
                                            {128, best_patch(problem, 128).count}};
  return std::ranges::min(allowed, {}, [&](int variant) {
    const Tile& tile = tiles()[variant];
    const std::int64_t count =
        patches.at(tile.rows()) * pieces(problem.target.shape()[1].value(), tile.filters);
    const std::int64_t per_unit = pieces(count, compute_units);
    const double results = tile.rows() * tile.filters;
    const double multiplying = results * chunk / products_per_cycle;
    const double copying = (tile.rows() + tile.filters) * chunk * 2 / bytes_per_cycle;
    // One tile from start to end, and its share of a compute unit that other tiles keep busy.
    const double alone = tile_start +
                         static_cast<double>(steps) * std::max(shortest_step, multiplying + step_overhead) +
                         result_latency * results / tile.warpgroups;
    const double shared = static_cast<double>(steps) * std::max(multiplying, copying) + result_cost * results;
    return std::max(static_cast<double>(pieces(per_unit, tile.resident)) * alone,
                    static_cast<double>(per_unit) * shared + last_result_cost * results / tile.warpgroups);
  });
}

}  // namespace clarinet::ops::hopper
