#pragma once

#include "clarinet/session.hpp"
#include "runtime/exec/compiled.hpp"
#include "runtime/plan/schedule.hpp"

namespace clarinet::runtime {

/// A dense tensor on the host, on the device, or on both.
struct Located {
  DType dtype = DType::F32;
  Shape shape;
  std::optional<Tensor> host;
  Address device;

  static Located on_host(const Tensor& tensor) { return {tensor.dtype(), tensor.shape(), tensor}; }
  std::size_t bytes() const { return static_cast<std::size_t>(element_count(shape)) * size_of(dtype); }
};

/// A session's queues and status word, which its graph and all subgraphs share. Transfers go to the first
/// queue.
class Queues {
 public:
  /// `out_of_order` takes one queue that promises no order, on which a missing dependency can show.
  Queues(const Compiled& model, const SessionOptions& options, bool out_of_order);
  Queues(const Queues&) = delete;
  Queues& operator=(const Queues&) = delete;
  ~Queues() { drain(); }

  const cl::CommandQueue& main() const { return queues_[0]; }
  const Status& status() const { return status_; }
  Schedule schedule(const Dependencies& dependencies) const;

  /// `events` has a place for each launch. When the main queue has passed these launches, all have ended.
  void enqueue(std::span<const BoundLaunch> launches, const Schedule& schedule,
               std::vector<cl::Event>& events);
  /// Orders what follows behind all that came before, which an in-order queue does by itself.
  void fence() const;

  /// These start a transfer, and keep the host's memory alive until the next wait.
  void copy(const Located& from, const Address& to);
  Tensor start_reading(const Located& from, Format format = Format::Bfyx);

  void wait();
  /// Throws the fault that a kernel reported, if any.
  void wait_and_check();
  /// The counts and the launches' times start again.
  void start_run();
  const RunStatistics& counts() const { return counts_; }
  std::vector<LaunchTime> launch_times();
  /// After a failure, lets the device finish with the host's memory before that is freed.
  void drain() noexcept;

 private:
  std::span<const cl_event> events_of(const std::vector<int>& launches, const std::vector<cl::Event>& events);

  const Compiled& model_;
  bool out_of_order_;
  bool profiles_;
  std::vector<cl::CommandQueue> queues_;
  Status status_;
  std::vector<Tensor> in_transfer_;
  std::vector<cl_event> wait_list_;
  RunStatistics counts_;
  std::vector<std::pair<LaunchTime, cl::Event>> timed_;
};

}  // namespace clarinet::runtime
