#include "runtime/plan/plan.hpp"

#include <algorithm>

#include "runtime/graph/inference.hpp"
#include "runtime/passes/passes.hpp"
#include "runtime/plan/memory_plan.hpp"

namespace clarinet::runtime {
namespace {

using ops::DeviceTensor;
using Kind = ops::MemoryId::Kind;
using Space = Location::Space;

/// Enough for any vector, descriptor or cache line.
constexpr std::size_t alignment = 256;

/// Keeps launches, and the sizes of the memory that they ask for.
template <class Base>
class Collector : public Base {
 public:
  Collector(Kind kind, std::vector<NodeLaunch>& launches) : kind_{kind}, launches_{launches} {}

  DeviceTensor scratch(DType dtype, const ops::Dims& shape) override {
    DeviceTensor tensor{{kind_, static_cast<int>(sizes.size())}, dtype, ops::Layout::row_major(shape)};
    sizes.push_back(bytes_for(tensor));
    return tensor;
  }

  void launch(ops::Launch launch) override {
    if (launch.groups > 0) launches_.push_back({std::move(launch), node});
  }

  int node = 0;
  std::vector<std::size_t> sizes;

 private:
  Kind kind_;
  std::vector<NodeLaunch>& launches_;
};

struct RunCollector final : Collector<ops::PlanRecorder> {
  explicit RunCollector(Plan& plan) : Collector{Kind::Scratch, plan.launches}, own{Kind::Plan, plan.once} {}

  ops::Recorder& once() override {
    own.node = node;
    return own;
  }

  DeviceTensor table(const Tensor& contents) override {
    tables.emplace_back(own.sizes.size(), contents);
    return own.scratch(contents.dtype(), ops::to_dims(contents.shape()));
  }

  Collector<ops::Recorder> own;
  std::vector<std::pair<std::size_t, Tensor>> tables;
};

/// A stretch of the arena: a value that is no view, or a node's scratch.
struct Block {
  std::size_t bytes = 0;
  /// Inputs and outputs last the whole run, so that it can be repeated and they can be read.
  bool lasts = false;
  std::vector<int> users;
  std::vector<int> writers;
};

class Planner {
 public:
  Planner(const Prepared& model, const std::vector<Shape>& input_shapes)
      : model_{model}, graph_{model.graph} {
    plan_.values = graph_.values();
    bind_inputs(graph_, input_shapes, plan_.values);
  }

  Plan run() {
    infer_sizes();
    resolve_layouts(graph_, plan_.values);
    RunCollector collector{plan_};
    for (const auto& [node, kernel] : model_.nodes) {
      with_node_context(
          *node, [&, running = node, &record = kernel] { record({*running, plan_.values}, collector); });
      ++collector.node;
    }
    for (const std::size_t bytes : collector.own.sizes) plan_.own_offsets.push_back(take_own(bytes));
    for (const auto& [index, contents] : collector.tables)
      plan_.uploads.emplace_back(plan_.own_offsets[index], contents);
    list_blocks(collector.sizes);
    follow_data();
    place_blocks();
    return std::move(plan_);
  }

 private:
  void infer_sizes() {
    for (const Node& node : graph_.nodes()) {
      const Origin origin = graph_.origin(node.outputs[0]);
      if (origin == Origin::Constant) continue;
      with_node_context(node, [&] {
        infer_types(node, plan_.values);
        if (origin == Origin::Host) evaluate(node, plan_.values);
      });
    }
  }

  std::size_t take_own(std::size_t bytes) {
    return std::exchange(plan_.own_bytes, plan_.own_bytes + (bytes + alignment - 1) / alignment * alignment);
  }

  /// Blocks are numbered as the values are, with scratch after them.
  void list_blocks(const std::vector<std::size_t>& scratch_sizes) {
    blocks_.resize(plan_.values.size());
    for (const std::size_t bytes : scratch_sizes) blocks_.push_back({bytes});
    for (const Input& input : graph_.inputs()) blocks_[input.value].lasts = true;
    for (const Output& output : graph_.outputs()) {
      blocks_[model_.roots[output.value]].lasts = true;
      if (output.count != no_value) blocks_[model_.roots[output.count]].lasts = true;
    }
  }

  /// Each byte of a block is written once, so a launch need only wait for the writers of what it reads.
  void follow_data() {
    plan_.dependencies.resize(plan_.launches.size());
    for (int i = 0; i < std::ssize(plan_.launches); ++i) {
      std::vector<int> written;
      for (const ops::Launch::Argument& argument : plan_.launches[i].launch.arguments) {
        const auto* buffer = std::get_if<ops::Launch::Buffer>(&argument);
        if (buffer == nullptr) continue;
        const auto [kind, index] = buffer->tensor.memory;
        if (kind != Kind::Value && kind != Kind::Scratch) continue;
        const int block =
            kind == Kind::Value ? model_.roots[index] : static_cast<int>(plan_.values.size()) + index;
        blocks_[block].users.push_back(i);
        if (buffer->written) written.push_back(block);
        if (!buffer->written || kind == Kind::Scratch) {
          std::ranges::copy(blocks_[block].writers, std::back_inserter(plan_.dependencies[i]));
        }
      }
      for (const int block : written) blocks_[block].writers.push_back(i);
    }
  }

  void place_blocks() {
    std::vector<Location> locations(blocks_.size());
    std::vector<int> in_arena;
    std::vector<Lifetime> lifetimes;
    for (int index = 0; index < std::ssize(blocks_); ++index) {
      Block& block = blocks_[index];
      if (block.users.empty() && !block.lasts) continue;
      const bool is_value = index < std::ssize(plan_.values);
      if (is_value) block.bytes = bytes_for(plan_.values[index].device);
      if (is_value && graph_.origin(index) == Origin::Constant) {
        locations[index] = {Space::Constant, static_cast<std::size_t>(index)};
      } else if (is_value && graph_.origin(index) == Origin::Host) {
        locations[index] = {Space::Plan, take_own(block.bytes)};
        plan_.uploads.emplace_back(locations[index].place, plan_.values[index].data.value_or(Tensor{}));
      } else {
        in_arena.push_back(index);
        lifetimes.push_back({block.bytes + model_.guard_bytes, block.lasts ? 0 : block.users.front(),
                             block.lasts ? static_cast<int>(plan_.launches.size()) : block.users.back()});
      }
    }
    const MemoryPlan memory = plan_memory(lifetimes, alignment);
    plan_.arena_bytes = memory.bytes;
    for (std::size_t i = 0; i < in_arena.size(); ++i) {
      locations[in_arena[i]].place = memory.offsets[i];
      for (const int earlier : memory.reused[i])
        wait_for_users(blocks_[in_arena[i]], blocks_[in_arena[earlier]]);
    }
    for (std::vector<int>& after : plan_.dependencies) {
      std::ranges::sort(after);
      after.erase(std::ranges::unique(after).begin(), after.end());
    }
    for (const ValueId root : model_.roots) plan_.value_locations.push_back(locations[root]);
    for (std::size_t i = plan_.values.size(); i < locations.size(); ++i)
      plan_.scratch_offsets.push_back(locations[i].place);
    const auto largest =
        std::ranges::max_element(blocks_, {}, [](const Block& b) { return b.writers.empty() ? 0 : b.bytes; });
    if (!largest->writers.empty()) plan_.hungriest_node = plan_.launches[largest->writers[0]].node;
  }

  void wait_for_users(const Block& block, const Block& earlier) {
    for (const int writer : block.writers)
      std::ranges::copy(earlier.users, std::back_inserter(plan_.dependencies[writer]));
  }

  const Prepared& model_;
  const Graph& graph_;
  Plan plan_;
  std::vector<Block> blocks_;
};

}  // namespace

Location Plan::locate(ops::MemoryId memory) const {
  switch (memory.kind) {
    case Kind::Value: return value_locations[memory.index];
    case Kind::Model: return {Space::Block, static_cast<std::size_t>(memory.index)};
    case Kind::Plan: return {Space::Plan, own_offsets[memory.index]};
    default: return {Space::Arena, scratch_offsets[memory.index]};
  }
}

Plan make_plan(const Prepared& model, const std::vector<Shape>& input_shapes) {
  try {
    return Planner{model, input_shapes}.run();
  } catch (const Error& error) {
    // The model was valid for names, so the fault lies with these sizes.
    throw Error{ErrorKind::Input, error.what(), error.node()};
  }
}

}  // namespace clarinet::runtime
