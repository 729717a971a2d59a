#include "runtime/exec/queues.hpp"

#include <algorithm>

namespace clarinet::runtime {
namespace {

std::vector<cl::CommandQueue> make_queues(ocl::Device& device, const SessionOptions& options,
                                          bool out_of_order) {
  const int count = options.queues;
  const cl_command_queue_properties profiling = options.profile ? CL_QUEUE_PROFILING_ENABLE : 0;
  constexpr int most_queues = 16;
  if (count < 1 || count > most_queues)
    fail(ErrorKind::Input, "found {} queues, expected 1 to {}", count, most_queues);
  if (out_of_order) return {device.make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | profiling)};
  std::vector<cl::CommandQueue> queues(count);
  std::ranges::generate(queues, [&] { return device.make_queue(profiling); });
  return queues;
}

}  // namespace

Queues::Queues(const Compiled& model, const SessionOptions& options, bool out_of_order)
    : model_{model},
      out_of_order_{out_of_order},
      profiles_{options.profile},
      queues_{make_queues(*model.device, options, out_of_order)},
      status_{*model.device, queues_[0]} {
  wait_list_.reserve(queues_.size());
}

Schedule Queues::schedule(const Dependencies& dependencies) const {
  return out_of_order_ ? schedule_out_of_order(dependencies)
                       : schedule_in_order(dependencies, static_cast<int>(queues_.size()));
}

std::span<const cl_event> Queues::events_of(const std::vector<int>& launches,
                                            const std::vector<cl::Event>& events) {
  wait_list_.clear();
  for (const int launch : launches) wait_list_.push_back(events[launch]());
  return wait_list_;
}

void Queues::enqueue(std::span<const BoundLaunch> launches, const Schedule& schedule,
                     std::vector<cl::Event>& events) {
  fence();
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const Schedule::Slot& slot = schedule.slots[i];
    cl_event event = nullptr;
    launches[i].enqueue(queues_[slot.queue], events_of(slot.waits, events),
                        slot.signals || profiles_ ? &event : nullptr);
    if (event != nullptr) events[i] = cl::Event{event};
    if (profiles_) timed_.emplace_back(launches[i].description(), events[i]).first.queue = slot.queue;
    if (!slot.signals) continue;
    // Another queue may wait for an event only once its own queue is flushed.
    if (!out_of_order_) queues_[slot.queue].flush();
  }
  if (const auto last = events_of(schedule.final_waits, events); !last.empty()) {
    const cl_int result =
        clEnqueueBarrierWithWaitList(main()(), static_cast<cl_uint>(last.size()), last.data(), nullptr);
    if (result != CL_SUCCESS) throw cl::Error{result, "clEnqueueBarrierWithWaitList"};
  }
  fence();
  counts_.launches += static_cast<int>(launches.size());
}

void Queues::start_run() {
  counts_ = {};
  timed_.clear();
}

std::vector<LaunchTime> Queues::launch_times() {
  wait();
  cl_ulong first = CL_ULONG_MAX;
  for (const auto& [launch, event] : timed_)
    first = std::min(first, event.getProfilingInfo<CL_PROFILING_COMMAND_START>());
  std::vector<LaunchTime> times;
  for (const auto& [launch, event] : timed_) {
    LaunchTime& time = times.emplace_back(launch);
    time.start = 1e-3 * static_cast<double>(event.getProfilingInfo<CL_PROFILING_COMMAND_START>() - first);
    time.microseconds =
        1e-3 * static_cast<double>(event.getProfilingInfo<CL_PROFILING_COMMAND_END>() - first) - time.start;
  }
  return times;
}

void Queues::fence() const {
  if (out_of_order_) main().enqueueBarrierWithWaitList();
}

void Queues::copy(const Located& from, const Address& to) {
  if (from.bytes() == 0) return;
  if (from.host) {
    main().enqueueWriteBuffer(to.buffer, CL_FALSE, to.bytes, from.bytes(),
                              in_transfer_.emplace_back(*from.host).data());
  } else {
    main().enqueueCopyBuffer(from.device.buffer, to.buffer, from.device.bytes, to.bytes, from.bytes());
  }
  fence();
}

Tensor Queues::start_reading(const Located& from, Format format) {
  Tensor tensor = in_transfer_.emplace_back(from.dtype, from.shape, format);
  if (tensor.size() > 0)
    main().enqueueReadBuffer(from.device.buffer, CL_FALSE, from.device.bytes, tensor.byte_size(),
                             tensor.data());
  fence();
  return tensor;
}

void Queues::wait() {
  ++counts_.host_waits;
  main().finish();
  in_transfer_.clear();
}

void Queues::wait_and_check() {
  ++counts_.host_waits;
  fence();
  status_.check(main(), model_, "a result");
  in_transfer_.clear();
}

void Queues::drain() noexcept {
  for (const cl::CommandQueue& queue : queues_) clFinish(queue());
  in_transfer_.clear();
}

}  // namespace clarinet::runtime
