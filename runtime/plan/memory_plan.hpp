#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace clarinet::runtime {

/// A block of memory that is in use from one launch to another, both included.
struct Lifetime {
  std::size_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct MemoryPlan {
  std::vector<std::size_t> offsets;
  /// For each block, the earlier ones whose bytes it takes over. Its writers must wait for their users.
  std::vector<std::vector<int>> reused;
  std::size_t bytes = 0;
};

/// Places the largest blocks first, each in the tightest gap among the blocks that are alive with it. None
/// crosses a multiple of `part_bytes`, unless that is 0 or less than the block, so each part can be a buffer.
MemoryPlan plan_memory(std::span<const Lifetime> blocks, std::size_t alignment, std::size_t part_bytes = 0);

}  // namespace clarinet::runtime
