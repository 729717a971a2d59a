#pragma once

#include "runtime/exec/graph_runner.hpp"

namespace clarinet::runtime {

/// What a Session is: a model's runner, with the transfers before and after a run.
class Executor {
 public:
  Executor(std::shared_ptr<const Compiled> model, const SessionOptions& options);

  void upload(const TensorMap& inputs);
  void read_from(const BufferMap& inputs, std::span<const cl_event> after);
  void enqueue();
  void start_download();
  TensorMap download();
  std::map<std::string, Shape> output_shapes() const;
  cl::Event write_to(const BufferMap& outputs, std::span<const cl_event> after);

  bool is_ready() const;
  void wait() { queues_.wait(); }
  void check();
  RunStatistics statistics() const;
  std::vector<LaunchTime> launch_times() { return queues_.launch_times(); }

  GraphRunner& runner() { return runner_; }
  const cl::CommandQueue& main_queue() const { return queues_.main(); }

 private:
  enum class Stage : std::uint8_t { NoInputs, Uploaded, Enqueued, Downloading };

  void drop_inputs();
  void require_results() const;
  bool awaits_count(const Output& output) const;
  void start_reading();

  std::shared_ptr<const Compiled> model_;
  Queues queues_;
  GraphRunner runner_;
  Stage stage_ = Stage::NoInputs;
  TensorMap outputs_;
  std::map<ValueId, Tensor> counts_;
  /// The end of what start_download() or write_to() enqueued, until more follows.
  cl::Event done_;
  bool status_may_be_set_ = false;
  /// Whether results went to buffers with no look at the status word since. It is not cleared meanwhile.
  bool owes_check_ = false;
  /// The read of the status word that is under way for that.
  cl::Event status_read_;
  RunStatistics last_run_;
};

}  // namespace clarinet::runtime
