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

 protected:
  /// Null if this node has none.
  ops::Launch* last_launch() {
    return !launches_.empty() && launches_.back().node == node ? &launches_.back().launch : nullptr;
  }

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

  void count_products(const ops::Dims& factors) override {
    double operations = 2;
    for (const ops::Dim& factor : factors) operations *= static_cast<double>(factor.value());
    if (ops::Launch* last = last_launch()) last->operations += operations;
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
  Planner(const Prepared& model, int segment, Values& values)
      : model_{model}, graph_{model.graph}, segment_{model.segments[segment]}, values_{values} {}

  Plan run() {
    infer_sizes();
    for (const Node* node : segment_.nodes) resolve_layouts(graph_, *node, values_);
    for (const ValueId id : segment_.exports) plan_.values.try_emplace(id, values_[id]);
    RunCollector collector{plan_};
    for (collector.node = segment_.first_running; collector.node < segment_.end_running; ++collector.node) {
      const Prepared::RunningNode& running = model_.nodes[collector.node];
      with_node_context(*running.node, [&] { running.kernel({*running.node, values_}, collector); });
    }
    for (const std::size_t bytes : collector.own.sizes) plan_.own_offsets.push_back(take_own(bytes));
    for (const auto& [index, contents] : collector.tables)
      plan_.uploads.emplace_back(plan_.own_offsets[index], contents);
    if (model_.has_chains) interleave_branches();
    list_blocks(collector.sizes);
    follow_data();
    place_blocks();
    plan_.dispatches = dispatches_of(plan_.launches, plan_.dependencies);
    plan_.dependencies = between(plan_.dispatches, plan_.dependencies);
    return std::move(plan_);
  }

 private:
  void infer_sizes() {
    for (const Node* node : segment_.nodes) {
      const Origin origin = graph_.origin(node->outputs[0]);
      if (origin == Origin::Constant) continue;
      with_node_context(*node, [&] {
        infer_types(*node, values_);
        if (origin == Origin::Host) evaluate(*node, values_);
      });
    }
  }

  std::size_t take_own(std::size_t bytes) {
    return std::exchange(plan_.own_bytes, plan_.own_bytes + (bytes + alignment - 1) / alignment * alignment);
  }

  /// Blocks are numbered as the values are, with scratch after them.
  void list_blocks(const std::vector<std::size_t>& scratch_sizes) {
    for (std::size_t i = 0; i < scratch_sizes.size(); ++i)
      blocks_[static_cast<int>(values_.size() + i)].bytes = scratch_sizes[i];
    plan_.scratch_offsets.resize(scratch_sizes.size());
    const auto make_last = [&](ValueId id) {
      if (id != no_value && !model_.is_kept[model_.roots[id]]) blocks_[model_.roots[id]].lasts = true;
    };
    for (const Input& input : graph_.inputs()) make_last(input.value);
    for (const Output& output : graph_.outputs()) {
      make_last(output.value);
      make_last(output.count);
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
            kind == Kind::Value ? model_.roots[index] : static_cast<int>(values_.size()) + index;
        if (kind == Kind::Value) plan_.values.try_emplace(index, values_[index]);
        blocks_[block].users.push_back(i);
        if (buffer->written) written.push_back(block);
        if (!buffer->written || kind == Kind::Scratch) {
          plan_.dependencies[i].append_range(blocks_[block].writers);
        }
      }
      for (const int block : written) blocks_[block].writers.push_back(i);
    }
  }

  void interleave_branches() {
    follow_data();
    std::vector<NodeLaunch> launches;
    for (const int launch : interleaved_order(plan_.launches, plan_.dependencies))
      launches.push_back(std::move(plan_.launches[launch]));
    plan_.launches = std::move(launches);
    plan_.dependencies.clear();
    blocks_.clear();
  }

  /// Tasks of neighbouring layers run at once, unless one takes over bytes that the other still reads.
  int last_use(const Block& block) const {
    constexpr int layers_in_flight = 6;
    if (block.lasts) return static_cast<int>(plan_.launches.size());
    return block.users.back() +
           (plan_.launches[block.users.back()].launch.program.task ? layers_in_flight : 0);
  }

  void place_blocks() {
    const auto value_count = static_cast<int>(values_.size());
    std::vector<int> in_arena;
    std::vector<Lifetime> lifetimes;
    std::size_t largest = 0;
    for (auto& [index, block] : blocks_) {
      if (block.users.empty() && !block.lasts) continue;
      const Origin origin = index < value_count ? graph_.origin(index) : Origin::Device;
      if (index < value_count)
        block.bytes = bytes_for(plan_.values.try_emplace(index, values_[index]).first->second.device);
      if (!block.writers.empty() && block.bytes >= largest) {
        largest = block.bytes;
        plan_.hungriest_node = plan_.launches[block.writers[0]].node;
      }
      if (origin == Origin::Host) {
        plan_.value_locations[index] = {Space::Plan, take_own(block.bytes)};
        plan_.uploads.emplace_back(plan_.value_locations[index].place,
                                   values_[index].data.value_or(Tensor{}));
      } else if (origin != Origin::Constant && (index >= value_count || !model_.is_kept[index])) {
        in_arena.push_back(index);
        lifetimes.push_back(
            {block.bytes + model_.guard_bytes, block.lasts ? 0 : block.users.front(), last_use(block)});
      }
    }
    plan_.part_bytes =
        (model_.most_buffer_bytes != 0 ? model_.most_buffer_bytes : SIZE_MAX) / alignment * alignment;
    const MemoryPlan memory = plan_memory(lifetimes, alignment, plan_.part_bytes);
    plan_.arena_bytes = memory.bytes;
    for (std::size_t i = 0; i < in_arena.size(); ++i) {
      const int index = in_arena[i];
      const std::size_t part = memory.offsets[i] / plan_.part_bytes;
      plan_.arena_parts.resize(std::max(plan_.arena_parts.size(), part + 1));
      plan_.arena_parts[part] =
          std::max(plan_.arena_parts[part], memory.offsets[i] % plan_.part_bytes +
                                                (lifetimes[i].bytes + alignment - 1) / alignment * alignment);
      (index < value_count ? plan_.value_locations[index].place
                           : plan_.scratch_offsets[index - value_count]) = memory.offsets[i];
      for (const int earlier : memory.reused[i]) wait_for_users(blocks_[index], blocks_[in_arena[earlier]]);
    }
    for (std::vector<int>& after : plan_.dependencies) {
      std::ranges::sort(after);
      after.erase(std::ranges::unique(after).begin(), after.end());
    }
  }

  void wait_for_users(const Block& block, const Block& earlier) {
    for (const int writer : block.writers) plan_.dependencies[writer].append_range(earlier.users);
  }

  const Prepared& model_;
  const Graph& graph_;
  const Prepared::Segment& segment_;
  Values& values_;
  Plan plan_;
  std::map<int, Block> blocks_;
};

/// The model was valid for names, so a fault now lies with the sizes.
template <class Work>
decltype(auto) blaming_the_input(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error{ErrorKind::Input, error.what(), error.node()};
  }
}

}  // namespace

Location Plan::locate(const Prepared& model, ops::MemoryId memory) const {
  if (memory.kind == Kind::Model) return {Space::Block, static_cast<std::size_t>(memory.index)};
  if (memory.kind == Kind::Plan) return {Space::Plan, own_offsets[memory.index]};
  if (memory.kind == Kind::Scratch) return {Space::Arena, scratch_offsets[memory.index]};
  const ValueId root = model.roots[memory.index];
  if (model.is_kept[root]) return {Space::Kept, static_cast<std::size_t>(root)};
  return model.graph.origin(root) == Origin::Constant
             ? Location{Space::Constant, static_cast<std::size_t>(root)}
             : value_locations.at(root);
}

void set_input_shapes(const Prepared& model, const std::vector<Shape>& shapes, Values& values) {
  blaming_the_input([&] { bind_inputs(model.graph, shapes, values); });
  for (const Input& input : model.graph.inputs()) {
    ops::Value& value = values[input.value];
    value.device.layout = ops::Layout::dense(value.shape, value.arrangement);
  }
}

Plan make_plan(const Prepared& model, int segment, Values& values) {
  return blaming_the_input([&] { return Planner{model, segment, values}.run(); });
}

}  // namespace clarinet::runtime
