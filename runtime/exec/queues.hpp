#pragma once

#include "clarinet/session.hpp"
#include "runtime/exec/compiled.hpp"
#include "runtime/exec/transfers.hpp"
#include "runtime/plan/schedule.hpp"

namespace clarinet::runtime {

/// A tensor on the host, on the device, or on both. On the device it is dense.
struct Located {
  DType dtype = DType::F32;
  Shape shape;
  std::optional<Tensor> host;
  Address device;
  /// The one that a copy from the host gives it.
  Format format = Format::Bfyx;

  static Located on_host(const Tensor& tensor, Format format = Format::Bfyx) {
    return {tensor.dtype(), tensor.shape(), tensor, {}, format};
  }
  std::size_t bytes() const { return static_cast<std::size_t>(element_count(shape)) * size_of(dtype); }
};

/// Throws if the command failed.
bool is_complete(const cl::Event& event);

/// A session's queues and status word, which its graph and all subgraphs share. Transfers go to the first
/// queue.
class Queues {
 public:
  /// If the options' queue promises no order, it is the only one.
  Queues(const Compiled& model, const SessionOptions& options);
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

  void wait_for(std::span<const cl_event> events) const;
  /// An event for all that is enqueued, which is sent to the device.
  cl::Event mark() const;

  /// These start a transfer. What is read arrives with the next wait.
  void copy(const Located& from, const Address& to);
  Tensor start_reading(const Located& from, Format format = Format::Bfyx,
                       const std::optional<Tensor>& into = std::nullopt);
  bool has_transfers() const { return !transfers_.is_idle(); }
  /// In place of a wait, if an event shows that they have ended.
  void finish_transfers() { transfers_.finish(); }

  void wait();
  /// Waits, and throws the fault that a kernel reported, if any.
  void wait_and_check();
  /// The same in steps: the first reads the status word, and the second needs that read to have ended.
  void start_check();
  void finish_check();
  /// The counts and the launches' times start again.
  void start_run();
  const RunStatistics& counts() const { return counts_; }
  std::vector<LaunchTime> launch_times();
  /// After a failure, lets the device finish with the host's memory before that is freed.
  void drain() noexcept;

 private:
  std::span<const cl_event> events_of(const std::vector<int>& launches, const std::vector<cl::Event>& events);

  const Compiled& model_;
  std::vector<cl::CommandQueue> queues_;
  bool out_of_order_;
  bool profiles_;
  bool sleeps_;
  Status status_;
  Transfers transfers_;
  /// Apart, so that the status word can arrive while later transfers are under way.
  Transfers status_transfer_;
  Tensor status_word_{DType::I32, {}};
  std::vector<cl_event> wait_list_;
  RunStatistics counts_;
  struct Timed {
    BoundLaunch launch;
    cl::Event event;
    int queue;
  };
  std::vector<Timed> timed_;
};

}  // namespace clarinet::runtime
