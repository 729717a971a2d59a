#include "runtime/exec/graph_runner.hpp"

#include <algorithm>

namespace clarinet::runtime {
namespace {

Shape history_of(const std::vector<Shape>& shapes) {
  Shape history;
  for (const Shape& shape : shapes) history.append_range(shape);
  return history;
}

}  // namespace

GraphRunner::GraphRunner(const Compiled& model, Queues& queues, const SessionOptions& options)
    : model_{model},
      prepared_{model.prepared},
      queues_{queues},
      options_{options},
      values_{prepared_.graph.values()},
      plans_(prepared_.segments.size()) {
  if (options.most_plans < 1)
    fail(ErrorKind::Input, "most_plans is {}, expected at least 1", options.most_plans);
  for (const Node& node : prepared_.graph.nodes()) {
    for (std::size_t i = 0; i < node.bodies.size(); ++i) {
      bodies_[&node].push_back(std::make_unique<GraphRunner>(model.body(node, i), queues, options));
    }
  }
}

void GraphRunner::set_inputs(const std::vector<Located>& inputs, std::size_t changed) {
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Located::shape);
  if (current_ == nullptr || shapes != input_shapes_) {
    current_ = nullptr;
    set_input_shapes(prepared_, shapes, values_);
    input_shapes_ = std::move(shapes);
    for (const Input& input : prepared_.graph.inputs()) keep(input.value);
    history_ = history_of(input_shapes_);
    use_plan_for(0);
  }
  for (std::size_t i = 0; i < changed; ++i) {
    const ValueId id = prepared_.graph.inputs()[i].value;
    queues_.copy(inputs[i], take_input(id));
    // A copy, since the caller may change its tensor before the next run on these inputs.
    if (inputs[i].host && element_count(inputs[i].shape) <= ops::most_small_elements)
      host_inputs_[id] = inputs[i].host->clone();
  }
}

Address GraphRunner::take_input(ValueId id) {
  host_inputs_.erase(id);
  return locate(id).device;
}

void GraphRunner::run() {
  const bool has_boundary = !prepared_.segments[0].boundary.empty();
  if (has_boundary) history_ = history_of(input_shapes_);
  for (int segment = 0; segment < std::ssize(plans_); ++segment) {
    if (has_boundary) use_plan_for(segment);
    queues_.enqueue(current_->launches, current_->schedule, current_->events);
    if (has_boundary) run_boundary(prepared_.segments[segment].boundary);
  }
}

Located GraphRunner::locate(ValueId id) const {
  const ops::Value& value = values_[id];
  const Origin origin = prepared_.graph.origin(id);
  if (origin == Origin::Constant || origin == Origin::Host)
    return Located::on_host(value.data.value_or(Tensor{}));
  const ValueId root = prepared_.roots[id];
  Located located{value.dtype, ops::to_shape(value.shape)};
  located.device =
      prepared_.is_kept[root] ? Address{kept_.at(root).buffer} : address_of(*current_, value.device.memory);
  if (const auto known = host_inputs_.find(id); known != host_inputs_.end()) located.host = known->second;
  return located;
}

void GraphRunner::use_plan_for(int segment) {
  std::list<BoundPlan>& plans = plans_[segment];
  const std::vector<ValueId>& exports = prepared_.segments[segment].exports;
  if (const auto known = std::ranges::find(plans, history_, &BoundPlan::history); known != plans.end()) {
    plans.splice(plans.begin(), plans, known);
    current_ = &plans.front();
    for (const ValueId id : exports) values_[id] = current_->plan.values.at(id);
    return;
  }
  current_ = nullptr;
  BoundPlan bound{history_, make_plan(prepared_, segment, values_)};
  bound.schedule = queues_.schedule(bound.plan.dependencies);
  const auto allocate = [&] {
    reserve_arena(bound.plan);
    for (const ValueId id : exports) keep(id);
  };
  bound.plan.hungriest_node ? with_node_context(*prepared_.nodes[*bound.plan.hungriest_node].node, allocate)
                            : allocate();
  bind(bound);
  if (std::ssize(plans) >= options_.most_plans) plans.pop_back();
  current_ = &plans.emplace_front(std::move(bound));
}

void GraphRunner::reserve(Memory& memory, std::size_t bytes, std::size_t spare) {
  if (memory.buffer() != nullptr && bytes <= memory.bytes) return;
  if (memory.buffer() != nullptr) {
    for (std::list<BoundPlan>& plans : plans_) plans.clear();
    current_ = nullptr;
  }
  const std::size_t size =
      std::max(bytes, std::min(memory.bytes + spare, model_.device->info().max_buffer_bytes));
  memory = {};
  memory = {model_.device->allocate(size, queues_.main()), size};
}

void GraphRunner::reserve_arena(const Plan& plan) {
  const ocl::DeviceInfo& device = model_.device->info();
  if (plan.arena_parts.size() > 1 && plan.arena_bytes + model_.device_bytes > device.global_bytes) {
    fail(ErrorKind::Device, "out of device memory: {} bytes are needed, and {} has {}",
         plan.arena_bytes + model_.device_bytes, device.name, device.global_bytes);
  }
  arena_.resize(std::max(arena_.size(), plan.arena_parts.size()));
  for (std::size_t i = 0; i < plan.arena_parts.size(); ++i)
    reserve(arena_[i], plan.arena_parts[i], plans_.size() > 1 ? arena_[i].bytes / 2 : 0);
}

std::size_t GraphRunner::arena_bytes() const {
  std::size_t bytes = 0;
  for (const Memory& part : arena_) bytes += part.bytes;
  return bytes;
}

void GraphRunner::keep(ValueId root) {
  // Sizes that depend on data creep up from run to run, so there is room to spare.
  constexpr std::size_t least_bytes = 4096;
  if (prepared_.is_kept[root])
    reserve(kept_[root], std::max(bytes_for(values_[root].device), least_bytes), kept_[root].bytes);
}

Address GraphRunner::address_of(const BoundPlan& bound, ops::MemoryId memory) const {
  const auto [space, place] = bound.plan.locate(prepared_, memory);
  switch (space) {
    case Location::Space::Plan: return {bound.own_memory, place};
    case Location::Space::Kept: return {kept_.at(static_cast<ValueId>(place)).buffer};
    case Location::Space::Block: return model_.weights.block(place);
    case Location::Space::Constant: return model_.weights.constant(static_cast<ValueId>(place));
    default: return {arena_[place / bound.plan.part_bytes].buffer, place % bound.plan.part_bytes};
  }
}

void GraphRunner::bind(BoundPlan& bound) {
  const Plan& plan = bound.plan;
  const Locate locate = [&](ops::MemoryId memory) { return address_of(bound, memory); };
  const cl::Buffer& status = queues_.status().buffer();
  if (!plan.uploads.empty() || !plan.own_offsets.empty())
    bound.own_memory = model_.device->allocate(plan.own_bytes, queues_.main());
  queues_.fence();
  for (const auto& [offset, contents] : plan.uploads)
    queues_.copy(Located::on_host(contents), {bound.own_memory, offset});
  for (const NodeLaunch& launch : plan.once) {
    BoundLaunch{launch, model_, locate, status}.enqueue(queues_.main());
    queues_.fence();
  }
  bound.launches =
      bind_launches(plan, bound.schedule, model_, locate, status, queues_.main(), options_.profile);
  bound.events.resize(bound.launches.size());
}

std::size_t GraphRunner::activation_bytes() const {
  std::size_t bytes = plans_.size() == 1 && current_ != nullptr ? plan().arena_bytes : arena_bytes();
  for (const auto& [root, memory] : kept_) bytes += memory.bytes;
  return bytes;
}

std::size_t GraphRunner::device_bytes() const {
  std::size_t bytes = arena_bytes();
  for (const auto& [root, memory] : kept_) bytes += memory.bytes;
  for (const std::list<BoundPlan>& plans : plans_) {
    for (const BoundPlan& bound : plans) bytes += bound.plan.own_bytes;
  }
  for (const auto& [node, runners] : bodies_) {
    for (const auto& runner : runners) bytes += runner->device_bytes();
  }
  return bytes;
}

}  // namespace clarinet::runtime
