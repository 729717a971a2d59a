#include "runtime/exec/chain_table.hpp"

#include <algorithm>
#include <cstring>

#include "ops/chain/chain_args.clh"
#include "runtime/exec/compiled.hpp"

namespace clarinet::runtime {

ChainTable::ChainTable(std::span<const NodeLaunch> launches, const Dependencies& waits, const Compiled& model,
                       const Locate& locate, const cl::Buffer& status) {
  std::vector<std::int64_t> layer_tasks;
  for (const NodeLaunch& node_launch : launches) {
    const ops::Launch& launch = node_launch.launch;
    const std::int64_t number = std::ssize(layer_tasks);
    const std::int64_t task_groups = ops::ceil_div(launch.groups, model.device->info().compute_units);
    tasks += static_cast<int>(layer_tasks.emplace_back(ops::ceil_div(launch.groups, task_groups)));
    ops::ChainLayer layer{.end_ticket = tasks,
                          .program = launch.program.task.value_or(0),
                          .groups = launch.groups,
                          .task_groups = task_groups,
                          .number = number,
                          .node = model.first_number + node_launch.node,
                          .wait_count = std::ssize(waits[number])};
    std::ranges::transform(waits[number], layer.waits,
                           [&](int earlier) { return ops::ChainWait{earlier, layer_tasks[earlier]}; });
    std::size_t used = 0;
    // Each argument starts at a multiple of 8 bytes.
    const auto add_words = [&](const std::vector<std::int32_t>& argument) {
      require(used + argument.size() <= std::size(layer.arguments),
              "a layer has more arguments than the {} bytes that a chain holds", sizeof(layer.arguments));
      std::memcpy(static_cast<void*>(layer.arguments + used), argument.data(),
                  sizeof(argument[0]) * argument.size());
      used += argument.size() + argument.size() % 2;
    };
    const auto add_buffer = [&](const cl::Buffer& buffer) {
      const auto place = std::ranges::find(buffers, buffer) - buffers.begin();
      if (place == std::ssize(buffers)) buffers.push_back(buffer);
      add_words({static_cast<std::int32_t>(place)});
      return cl_long{0};
    };
    give_arguments(node_launch, model, locate, status, add_buffer, add_words);
    words.append(layer);
  }
  if (buffers.size() > CHAIN_BUFFERS)
    fail(ErrorKind::Device, "a chain needs {} buffers, expected at most {}", buffers.size(), CHAIN_BUFFERS);
}

}  // namespace clarinet::runtime
