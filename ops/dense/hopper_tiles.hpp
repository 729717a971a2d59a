#pragma once

#include <span>

#include "ops/dense/convolution.hpp"

namespace clarinet::ops::hopper {

/// One variant of hopper.cl.
struct Tile {
  int warpgroups;
  int filters;
  /// Work-groups that share a compute unit, so that one's epilogue overlaps another's products.
  int resident;

  int rows() const { return 64 * warpgroups; }
  int group_size() const { return 128 * warpgroups + 32; }
  int stages(int chunk) const;
  int registers() const;
};

std::span<const Tile> tiles();

/// The output pixels of a tile: a box, since that is what the copy engine moves.
struct Patch {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t n = 1;
  /// How many cover the output.
  std::int64_t count = 0;
};

/// The copy engine's limit on the step between elements. Past it, a patch is one pixel along that axis.
inline constexpr std::int64_t largest_step = 8;

/// The patch of at most `rows` pixels that covers the output in the fewest tiles.
Patch best_patch(const Convolution& problem, int rows);

/// The variant among `allowed` that a cost model expects to be fastest.
int fastest_tile(const Convolution& problem, std::int64_t steps, int chunk, const std::vector<int>& allowed,
                 int compute_units);

}  // namespace clarinet::ops::hopper
