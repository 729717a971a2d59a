#pragma once

#include <list>

#include "clarinet/session.hpp"
#include "runtime/exec/compiled.hpp"
#include "runtime/plan/plan.hpp"

namespace clarinet::runtime {

/// What a Session is. Allocation, binding and scheduling happen once for each set of input shapes; a run only
/// enqueues.
class Executor {
 public:
  /// `out_of_order` takes one queue that promises no order, on which a missing dependency can show.
  Executor(std::shared_ptr<const Compiled> model, const SessionOptions& options, bool out_of_order = false);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// Makes the plan for these shapes the current one.
  void use_shapes(const std::vector<Shape>& shapes);
  void upload(const TensorMap& inputs);
  void enqueue();
  void wait();
  TensorMap download();
  RunStatistics statistics() const;

  /// Each launch's time on the device in milliseconds, from one run on a profiling queue.
  std::vector<double> time_launches();

  const Plan& plan() const { return current().plan; }
  const Schedule& schedule() const { return current().schedule; }
  const cl::Buffer& arena() const { return arena_; }
  const cl::CommandQueue& main_queue() const { return queues_[0]; }

 private:
  struct BoundPlan {
    std::vector<Shape> shapes;
    Plan plan;
    Schedule schedule;
    cl::Buffer own_memory;
    std::vector<BoundLaunch> launches;
    std::vector<cl::Event> events;
  };
  enum class Stage : std::uint8_t { NoInputs, Uploaded, Enqueued };

  const BoundPlan& current() const;
  void grow_arena(const Plan& plan);
  void bind(BoundPlan& bound);
  Address address_of(const BoundPlan& bound, ops::MemoryId memory) const;
  std::span<const cl_event> events_of(const std::vector<int>& launches);
  /// With a count, only the rows in use.
  Tensor start_reading(ValueId id, Format format, const Tensor* count = nullptr);
  /// Orders what follows behind all that came before, which an in-order queue does by itself.
  void fence() const;
  /// After a failure, lets the device finish with the host's memory before that is freed.
  void drain() noexcept;

  std::shared_ptr<const Compiled> model_;
  SessionOptions options_;
  bool out_of_order_;
  std::vector<cl::CommandQueue> queues_;
  Status status_;
  cl::Buffer arena_;
  std::size_t arena_bytes_ = 0;
  /// The current plan first, then by last use.
  std::list<BoundPlan> plans_;
  /// Host memory that a transfer may still touch.
  std::vector<Tensor> in_transfer_;
  std::vector<cl_event> wait_list_;
  Stage stage_ = Stage::NoInputs;
  bool status_may_be_set_ = false;
  int waits_ = 0;
  int waits_in_run_ = 0;
};

}  // namespace clarinet::runtime
