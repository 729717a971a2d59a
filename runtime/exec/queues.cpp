#include "runtime/exec/queues.hpp"

#include <algorithm>
#include <thread>

namespace clarinet::runtime {
namespace {

bool has_property(const cl::CommandQueue& queue, cl_command_queue_properties property) {
  return (queue.getInfo<CL_QUEUE_PROPERTIES>() & property) != 0;
}

std::vector<cl::CommandQueue> make_queues(ocl::Device& device, const SessionOptions& options) {
  const int count = options.queues;
  constexpr int most_queues = 16;
  if (count < 1 || count > most_queues)
    fail(ErrorKind::Input, "found {} queues, expected 1 to {}", count, most_queues);
  std::vector<cl::CommandQueue> queues;
  if (options.queue != nullptr) {
    const cl::CommandQueue& given = queues.emplace_back(options.queue, true);
    if (given.getInfo<CL_QUEUE_CONTEXT>()() != device.context()() ||
        given.getInfo<CL_QUEUE_DEVICE>()() != device.handle()()) {
      fail(ErrorKind::Input,
           "found a queue of another context or device, expected one of the model's: compile it for "
           "Device::in_context()");
    }
    if (options.profile && !has_property(given, CL_QUEUE_PROFILING_ENABLE))
      fail(ErrorKind::Input, "found a queue without CL_QUEUE_PROFILING_ENABLE, expected that for a profile");
    if (has_property(given, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)) return queues;
  }
  // All of a session's launches write one arena and one status word.
  while (std::ssize(queues) < (device.info().can.share_buffers ? count : 1))
    queues.push_back(device.make_queue(options.profile ? CL_QUEUE_PROFILING_ENABLE : 0));
  return queues;
}

}  // namespace

bool is_complete(const cl::Event& event) {
  const cl_int status = event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>();
  if (status < 0) throw cl::Error{status, "a run"};
  return status == CL_COMPLETE;
}

Queues::Queues(const Compiled& model, const SessionOptions& options)
    : model_{model},
      queues_{make_queues(*model.device, options)},
      out_of_order_{has_property(main(), CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)},
      profiles_{options.profile},
      sleeps_{options.sleeps},
      status_{*model.device, main()},
      transfers_{*model.device, main()},
      status_transfer_{*model.device, main()} {
  wait_list_.reserve(queues_.size());
}

Schedule Queues::schedule(const Dependencies& dependencies) const {
  if (out_of_order_) return schedule_out_of_order(dependencies);
  const Schedule forked = schedule_in_order(dependencies, static_cast<int>(queues_.size()));
  return forks_pay(forked) ? forked : schedule_in_order(dependencies, 1);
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
    if (profiles_) timed_.push_back({launches[i], events[i], slot.queue});
    if (!slot.signals) continue;
    // Another queue may wait for an event only once its own queue is flushed.
    if (!out_of_order_) queues_[slot.queue].flush();
  }
  wait_for(events_of(schedule.final_waits, events));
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
  for (const Timed& timed : timed_)
    first = std::min(first, timed.event.getProfilingInfo<CL_PROFILING_COMMAND_START>());
  const auto since_first = [&](cl_ulong clock) { return 1e-3 * static_cast<double>(clock - first); };
  std::vector<LaunchTime> times;
  for (const auto& [launch, event, queue] : timed_) {
    for (const LaunchTime& time :
         launch.times(since_first(event.getProfilingInfo<CL_PROFILING_COMMAND_START>()),
                      since_first(event.getProfilingInfo<CL_PROFILING_COMMAND_END>()), main()))
      times.emplace_back(time).queue = queue;
  }
  return times;
}

void Queues::fence() const {
  if (out_of_order_) main().enqueueBarrierWithWaitList();
}

void Queues::wait_for(std::span<const cl_event> events) const {
  if (events.empty()) return;
  const cl_int result =
      clEnqueueBarrierWithWaitList(main()(), static_cast<cl_uint>(events.size()), events.data(), nullptr);
  if (result != CL_SUCCESS) throw cl::Error{result, "clEnqueueBarrierWithWaitList"};
}

cl::Event Queues::mark() const {
  cl::Event event;
  main().enqueueMarkerWithWaitList(nullptr, &event);
  main().flush();
  return event;
}

void Queues::copy(const Located& from, const Address& to) {
  if (from.bytes() == 0) return;
  if (from.host) {
    transfers_.write(*from.host, from.format, to);
  } else {
    main().enqueueCopyBuffer(from.device.buffer, to.buffer, from.device.bytes, to.bytes, from.bytes());
  }
  fence();
}

Tensor Queues::start_reading(const Located& from, Format format, const std::optional<Tensor>& into) {
  Tensor tensor = into ? *into : Tensor{from.dtype, from.shape, format};
  if (tensor.size() > 0) transfers_.read(from.device, tensor);
  fence();
  return tensor;
}

void Queues::wait() {
  ++counts_.host_waits;
  if (sleeps_) {
    // An event's callback would be neater, but nothing bounds how late a driver calls it.
    for (const cl::Event done = mark(); !is_complete(done);)
      std::this_thread::sleep_for(std::chrono::microseconds{50});
  } else {
    main().finish();
  }
  transfers_.finish();
  status_transfer_.finish();
}

void Queues::start_check() {
  fence();
  status_transfer_.read({status_.buffer()}, status_word_);
  fence();
}

void Queues::finish_check() {
  status_transfer_.finish();
  throw_if_faulty({static_cast<std::uint32_t>(status_word_.integer(0))}, model_, "a result");
}

void Queues::wait_and_check() {
  start_check();
  wait();
  finish_check();
}

void Queues::drain() noexcept {
  for (const cl::CommandQueue& queue : queues_) clFinish(queue());
  transfers_.finish();
  status_transfer_.finish();
}

}  // namespace clarinet::runtime
