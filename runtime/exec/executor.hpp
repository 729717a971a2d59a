#pragma once

#include "runtime/exec/graph_runner.hpp"

namespace clarinet::runtime {

/// When the status word must be cleared, and when it must first be looked at.
class FaultTracker {
 public:
  explicit FaultTracker(Queues& queues) : queues_{queues} {}

  /// Throws an earlier run's fault if that has arrived, and clears the word unless a look is owed.
  void before_inputs();
  void run_started() { state_ = state_ == State::Clear ? State::Dirty : state_; }
  /// Results go to buffers with no wait. Gives an event for all that is enqueued.
  cl::Event defer_check();
  /// A check that the caller waits for takes the place of any that was deferred.
  void start_check();
  void finish_check();
  void forget_deferred();

 private:
  enum class State : std::uint8_t { Clear, Dirty, OwesCheck };

  Queues& queues_;
  State state_ = State::Clear;
  /// The end of a deferred check's read.
  cl::Event read_;
};

/// What a Session is: a model's runner, with the transfers before and after a run.
class Executor {
 public:
  Executor(std::shared_ptr<const Compiled> model, const SessionOptions& options);

  void upload(const TensorMap& inputs);
  void read_from(const BufferMap& inputs, std::span<const cl_event> after);
  void enqueue();
  void start_reading(const OutputPlacer& place);
  /// The same, with an event for is_ready().
  void start_download(const OutputPlacer& place);
  TensorMap download();
  std::map<std::string, Shape> output_shapes() const;
  cl::Event write_to(const BufferMap& outputs, std::span<const cl_event> after);

  /// An executor like this one that keeps a node in f32, if the error is that node's overflow in the latest
  /// run.
  std::shared_ptr<Executor> avoiding(const Error& error) const;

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
  /// Null if the output is to own its memory.
  std::optional<Tensor> placed(const Output& output, const Located& result) const;

  std::shared_ptr<const Compiled> model_;
  SessionOptions options_;
  Queues queues_;
  GraphRunner runner_;
  Stage stage_ = Stage::NoInputs;
  OutputPlacer place_;
  TensorMap outputs_;
  std::map<ValueId, Tensor> counts_;
  /// The end of what start_download() or write_to() enqueued, until more follows.
  cl::Event done_;
  FaultTracker faults_{queues_};
  RunStatistics last_run_;
};

}  // namespace clarinet::runtime
