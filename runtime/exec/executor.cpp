#include "runtime/exec/executor.hpp"

#include <algorithm>

#include "runtime/graph/host_run.hpp"

namespace clarinet::runtime {
namespace {

std::vector<cl::CommandQueue> make_queues(ocl::Device& device, const SessionOptions& options,
                                          bool out_of_order) {
  constexpr int most_queues = 16;
  if (options.queues < 1 || options.queues > most_queues || options.most_plans < 1) {
    fail(ErrorKind::Input, "found {} queues and {} plans, expected 1 to {} queues and at least 1 plan",
         options.queues, options.most_plans, most_queues);
  }
  if (out_of_order) return {device.make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)};
  std::vector<cl::CommandQueue> queues(options.queues);
  std::ranges::generate(queues, [&] { return device.make_queue(); });
  return queues;
}

}  // namespace

Executor::Executor(std::shared_ptr<const Compiled> model, const SessionOptions& options, bool out_of_order)
    : model_{std::move(model)},
      options_{options},
      out_of_order_{out_of_order},
      queues_{make_queues(*model_->device, options, out_of_order)},
      status_{*model_->device, queues_[0]} {}

Executor::~Executor() { drain(); }

void Executor::drain() noexcept {
  for (const cl::CommandQueue& queue : queues_) clFinish(queue());
  in_transfer_.clear();
}

void Executor::fence() const {
  if (out_of_order_) queues_[0].enqueueBarrierWithWaitList();
}

const Executor::BoundPlan& Executor::current() const {
  if (plans_.empty()) fail(ErrorKind::Input, "the session has no inputs, expected upload() first");
  return plans_.front();
}

void Executor::use_shapes(const std::vector<Shape>& shapes) {
  stage_ = Stage::NoInputs;
  if (const auto known = std::ranges::find(plans_, shapes, &BoundPlan::shapes); known != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, known);
    return;
  }
  BoundPlan bound{shapes, make_plan(model_->prepared, shapes)};
  bound.schedule = out_of_order_ ? schedule_out_of_order(bound.plan.dependencies)
                                 : schedule_in_order(bound.plan.dependencies, options_.queues);
  drain();
  if (arena_() == nullptr || bound.plan.arena_bytes > arena_bytes_) grow_arena(bound.plan);
  bind(bound);
  if (std::ssize(plans_) >= options_.most_plans) plans_.pop_back();
  plans_.push_front(std::move(bound));
}

void Executor::grow_arena(const Plan& plan) {
  // Bound kernels and descriptors point into the old arena.
  plans_.clear();
  arena_ = cl::Buffer{};
  arena_bytes_ = 0;
  const auto allocate = [&] { return model_->device->allocate(plan.arena_bytes, queues_[0]); };
  arena_ = plan.hungriest_node
               ? with_node_context(*model_->prepared.nodes[*plan.hungriest_node].node, allocate)
               : allocate();
  arena_bytes_ = plan.arena_bytes;
}

Address Executor::address_of(const BoundPlan& bound, ops::MemoryId memory) const {
  const auto [space, place] = bound.plan.locate(memory);
  switch (space) {
    case Location::Space::Plan: return {bound.own_memory, place};
    case Location::Space::Block: return {model_->blocks[place]};
    case Location::Space::Constant: return {model_->constants.at(static_cast<ValueId>(place))};
    default: return {arena_, place};
  }
}

void Executor::bind(BoundPlan& bound) {
  const Plan& plan = bound.plan;
  const auto bind_launch = [&](const NodeLaunch& launch) {
    return BoundLaunch{launch, model_->prepared, model_->programs,
                       [&](ops::MemoryId memory) { return address_of(bound, memory); }, status_.buffer()};
  };
  bound.own_memory = model_->device->allocate(plan.own_bytes, queues_[0]);
  fence();
  for (const auto& [offset, contents] : plan.uploads) {
    if (contents.size() == 0) continue;
    in_transfer_.push_back(contents);
    queues_[0].enqueueWriteBuffer(bound.own_memory, CL_FALSE, offset, contents.byte_size(), contents.data());
  }
  fence();
  for (const NodeLaunch& launch : plan.once) {
    bind_launch(launch).enqueue(queues_[0]);
    fence();
  }
  for (const NodeLaunch& launch : plan.launches) bound.launches.push_back(bind_launch(launch));
  bound.events.resize(plan.launches.size());
  wait_list_.reserve(plan.launches.size());
}

void Executor::upload(const TensorMap& inputs) {
  stage_ = Stage::NoInputs;
  const Graph& graph = model_->prepared.graph;
  const std::vector<Tensor> tensors = ordered_inputs(graph, inputs);
  use_shapes(shapes_of(tensors));
  fence();
  if (std::exchange(status_may_be_set_, false)) status_.clear(queues_[0]);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].size() == 0) continue;
    const Tensor& dense = in_transfer_.emplace_back(tensors[i].in_format(graph.inputs()[i].info.format));
    const std::size_t offset = plan().value_locations[graph.inputs()[i].value].place;
    queues_[0].enqueueWriteBuffer(arena_, CL_FALSE, offset, dense.byte_size(), dense.data());
  }
  stage_ = Stage::Uploaded;
}

std::span<const cl_event> Executor::events_of(const std::vector<int>& launches) {
  wait_list_.clear();
  for (const int launch : launches) wait_list_.push_back(plans_.front().events[launch]());
  return wait_list_;
}

void Executor::enqueue() {
  if (stage_ == Stage::NoInputs) fail(ErrorKind::Input, "the session has no inputs, expected upload() first");
  BoundPlan& bound = plans_.front();
  const int waits_before = waits_;
  stage_ = Stage::NoInputs;
  status_may_be_set_ = true;
  try {
    fence();
    for (std::size_t i = 0; i < bound.launches.size(); ++i) {
      const Schedule::Slot& slot = bound.schedule.slots[i];
      cl_event event = nullptr;
      bound.launches[i].enqueue(queues_[slot.queue], events_of(slot.waits), slot.signals ? &event : nullptr);
      if (!slot.signals) continue;
      bound.events[i] = cl::Event{event};
      // Another queue may wait for an event only once its own queue is flushed.
      if (!out_of_order_) queues_[slot.queue].flush();
    }
    if (const auto last = events_of(bound.schedule.final_waits); !last.empty()) {
      const cl_int result =
          clEnqueueBarrierWithWaitList(queues_[0](), static_cast<cl_uint>(last.size()), last.data(), nullptr);
      if (result != CL_SUCCESS) throw cl::Error{result, "clEnqueueBarrierWithWaitList"};
    }
    queues_[0].flush();
  } catch (...) {
    drain();
    throw;
  }
  waits_in_run_ = waits_ - waits_before;
  stage_ = Stage::Enqueued;
}

void Executor::wait() {
  ++waits_;
  queues_[0].finish();
  in_transfer_.clear();
}

Tensor Executor::start_reading(ValueId id, Format format, const Tensor* count) {
  const ops::Value& value = plan().values[id];
  Shape shape = ops::to_shape(value.shape);
  if (count != nullptr) shape[0] = rows_in_use(shape[0], *count);
  Tensor tensor = in_transfer_.emplace_back(value.dtype, shape, format);
  if (tensor.size() > 0) {
    queues_[0].enqueueReadBuffer(arena_, CL_FALSE, plan().value_locations[id].place, tensor.byte_size(),
                                 tensor.data());
  }
  return tensor;
}

TensorMap Executor::download() {
  if (stage_ != Stage::Enqueued)
    fail(ErrorKind::Input, "the session has no results, expected enqueue() first");
  // A large output is worth a second trip, once it is known how many of its rows are in use.
  const auto awaits_count = [&](const Output& output) {
    constexpr std::size_t large = 1 << 20;
    return output.count != no_value && (output.format == Format::Bfyx || output.format == Format::Byxf) &&
           bytes_for(plan().values[output.value].device) > large;
  };
  fence();
  TensorMap outputs;
  std::map<ValueId, Tensor> counts;
  const std::vector<Output>& wanted = model_->prepared.graph.outputs();
  for (const Output& output : wanted) {
    if (!awaits_count(output)) outputs[output.name] = start_reading(output.value, output.format);
    if (output.count != no_value && !counts.contains(output.count))
      counts[output.count] = start_reading(output.count, Format::Bfyx);
  }
  fence();
  status_.check(queues_[0], model_->prepared, "a result");
  status_may_be_set_ = false;
  in_transfer_.clear();
  for (const Output& output : wanted) {
    if (output.count == no_value) continue;
    const Tensor& count = counts[output.count];
    outputs[output.name] = awaits_count(output) ? start_reading(output.value, output.format, &count)
                                                : trimmed(outputs[output.name], count);
  }
  if (!in_transfer_.empty()) wait();
  return outputs;
}

RunStatistics Executor::statistics() const {
  RunStatistics statistics{.host_waits = waits_in_run_, .device_bytes = model_->device_bytes + arena_bytes_};
  for (const BoundPlan& bound : plans_) statistics.device_bytes += bound.plan.own_bytes;
  if (!plans_.empty()) {
    statistics.launches = static_cast<int>(plan().launches.size());
    statistics.activation_bytes = plan().arena_bytes;
  }
  return statistics;
}

std::vector<double> Executor::time_launches() {
  wait();
  const cl::CommandQueue queue = model_->device->make_queue(CL_QUEUE_PROFILING_ENABLE);
  std::vector<cl::Event> events(current().launches.size());
  status_may_be_set_ = true;
  for (std::size_t i = 0; i < events.size(); ++i) current().launches[i].enqueue(queue, {}, &events[i]());
  queue.finish();
  std::vector<double> milliseconds(events.size());
  std::ranges::transform(events, milliseconds.begin(), [](const cl::Event& event) {
    return 1e-6 * static_cast<double>(event.getProfilingInfo<CL_PROFILING_COMMAND_END>() -
                                      event.getProfilingInfo<CL_PROFILING_COMMAND_START>());
  });
  return milliseconds;
}

}  // namespace clarinet::runtime
