#include "runtime/plan/memory_plan.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace clarinet::runtime {

MemoryPlan plan_memory(std::span<const Lifetime> blocks, std::size_t alignment, std::size_t part_bytes) {
  MemoryPlan plan{std::vector<std::size_t>(blocks.size()), std::vector<std::vector<int>>(blocks.size())};
  const auto size = [&](int block) { return (blocks[block].bytes + alignment - 1) / alignment * alignment; };
  const auto end = [&](int block) { return plan.offsets[block] + size(block); };
  std::vector<int> by_size(blocks.size());
  std::ranges::iota(by_size, 0);
  std::ranges::stable_sort(by_size, std::greater{}, size);

  std::vector<int> by_offset;
  for (const int block : by_size) {
    std::size_t free_from = 0;
    std::size_t tightest = std::numeric_limits<std::size_t>::max();
    for (const int other : by_offset) {
      if (blocks[other].last < blocks[block].first || blocks[block].last < blocks[other].first) continue;
      const std::size_t gap = plan.offsets[other] - std::min(free_from, plan.offsets[other]);
      if (gap >= size(block) && gap < tightest) {
        tightest = gap;
        plan.offsets[block] = free_from;
      }
      free_from = std::max(free_from, end(other));
      if (part_bytes != 0 && free_from % part_bytes != 0 && free_from % part_bytes + size(block) > part_bytes)
        free_from += part_bytes - free_from % part_bytes;
    }
    if (tightest == std::numeric_limits<std::size_t>::max()) plan.offsets[block] = free_from;
    plan.bytes = std::max(plan.bytes, end(block));

    for (const int other : by_offset) {
      if (std::max(plan.offsets[block], plan.offsets[other]) >= std::min(end(block), end(other))) continue;
      const bool other_is_earlier = blocks[other].last < blocks[block].first;
      plan.reused[other_is_earlier ? block : other].push_back(other_is_earlier ? other : block);
    }
    by_offset.insert(
        std::ranges::upper_bound(by_offset, plan.offsets[block], {}, [&](int b) { return plan.offsets[b]; }),
        block);
  }
  return plan;
}

}  // namespace clarinet::runtime
