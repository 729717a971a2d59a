#pragma once

#include <list>

#include "runtime/exec/compiled.hpp"
#include "runtime/exec/queues.hpp"
#include "runtime/plan/plan.hpp"

namespace clarinet::runtime {

/// Runs one compiled graph, segment by segment. Allocation, binding and scheduling happen once for each set
/// of sizes, so a run of a graph that is one segment only enqueues.
class GraphRunner {
 public:
  GraphRunner(const Compiled& model, Queues& queues, const SessionOptions& options);

  /// Only the first `changed` are copied. The others must be as they were.
  void set_inputs(const std::vector<Located>& inputs, std::size_t changed);
  /// Where an input lies, for a caller that fills it on the device.
  Address take_input(ValueId id);
  void run();
  /// An input, an output, or a value that the host reads between segments.
  Located locate(ValueId id) const;

  std::size_t activation_bytes() const;
  std::size_t device_bytes() const;

  /// These speak of the segment that was planned last, for tests and tuning.
  const Plan& plan() const { return current_->plan; }
  const Schedule& schedule() const { return current_->schedule; }
  const cl::Buffer& arena() const { return arena_[0].buffer; }
  const ops::Value& value(ValueId id) const { return values_[id]; }

 private:
  struct Memory {
    cl::Buffer buffer;
    std::size_t bytes = 0;
  };
  struct BoundPlan {
    /// All the sizes and host values that were known when it was made.
    Shape history;
    Plan plan;
    Schedule schedule;
    cl::Buffer own_memory;
    std::vector<BoundLaunch> launches;
    std::vector<cl::Event> events;
  };

  void use_plan_for(int segment);
  /// Growing drops every plan, since their kernels and descriptors point into the old buffer.
  void reserve(Memory& memory, std::size_t bytes, std::size_t spare = 0);
  void reserve_arena(const Plan& plan);
  std::size_t arena_bytes() const;
  void keep(ValueId root);
  void bind(BoundPlan& bound);
  Address address_of(const BoundPlan& bound, ops::MemoryId memory) const;

  // In control_flow.cpp.
  void run_boundary(const std::vector<const Node*>& nodes);
  std::vector<Located> run_if(const Node& node, const Tensor& condition);
  std::vector<Located> run_loop(const Node& node, const Tensor& most_turns, const Tensor& condition);
  void set_result(ValueId id, const Located& result);

  const Compiled& model_;
  const Prepared& prepared_;
  Queues& queues_;
  SessionOptions options_;
  /// The graph's values, with the sizes of the run in hand.
  Values values_;
  std::vector<Shape> input_shapes_;
  std::unordered_map<ValueId, Tensor> host_inputs_;
  Shape history_;
  std::vector<Memory> arena_;
  std::unordered_map<ValueId, Memory> kept_;
  /// For each segment, by last use.
  std::vector<std::list<BoundPlan>> plans_;
  BoundPlan* current_ = nullptr;
  std::map<const Node*, std::vector<std::unique_ptr<GraphRunner>>> bodies_;
};

}  // namespace clarinet::runtime
