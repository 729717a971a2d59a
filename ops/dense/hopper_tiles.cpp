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
  static constexpr std::array<Tile, 14> all{{{1, 1, 32, 1},
                                             {1, 1, 32, 3},
                                             {1, 1, 64, 1},
                                             {1, 1, 64, 3},
                                             {1, 1, 128, 2},
                                             {1, 1, 128, 3},
                                             {2, 1, 32, 2},
                                             {2, 1, 64, 1},
                                             {2, 1, 64, 2},
                                             {2, 1, 128, 1},
                                             {2, 1, 128, 2},
                                             {2, 1, 256, 1},
                                             {1, 2, 64, 3},
                                             {2, 2, 128, 1}}};
  return all;
}

Patch best_patch(const Convolution& problem, int rows) {
  const Shape output = to_shape(problem.target.shape());
  // Pixels that use different sets of filters cannot share a tile.
  const bool one_set = problem.sets() == 1;
  Patch best;
  for (std::int64_t x = std::min<std::int64_t>(widest_patch(problem.window[1], output[3]), rows); x >= 1; --x) {
    for (std::int64_t y = one_set ? std::min(widest_patch(problem.window[0], output[2]), rows / x) : 1; y >= 1; --y) {
      const std::int64_t n = one_set ? std::min(output[0], rows / (x * y)) : 1;
      const std::int64_t count = pieces(output[3], x) * pieces(output[2], y) * pieces(output[0], n);
      if (best.count == 0 || count < best.count) best = {x, y, n, count};
    }
  }
  return best;
}

int fastest_tile(const Convolution& problem, std::int64_t steps, int chunk, const std::vector<int>& allowed,
                 int compute_units) {
  return std::ranges::min(allowed, {}, [&](int variant) {
    const Tile& tile = tiles()[variant];
    const std::int64_t count = best_patch(problem, tile.rows()).count * pieces(problem.target.shape()[1].value(), tile.filters);
    const auto rounds = static_cast<double>(pieces(count, compute_units));
    const double multiplying = tile.rows() * tile.filters * chunk / 4096.0;
    const double copying = (tile.rows() + tile.filters) * chunk * 2 / 48.0;
    const double main_loop = static_cast<double>(steps) * std::max(multiplying, copying);
    const double epilogue = 800 + tile.rows() * tile.filters / 8.0;
    return rounds * std::max((main_loop + epilogue) / tile.resident, main_loop) + epilogue;
  });
}

}  // namespace clarinet::ops::hopper
