#pragma once

#include "runtime/exec/graph_runner.hpp"

namespace clarinet::runtime {

/// What a Session is: a model's runner, with the transfers before and after a run.
class Executor {
 public:
  Executor(std::shared_ptr<const Compiled> model, const SessionOptions& options, bool out_of_order = false);

  void upload(const TensorMap& inputs);
  void enqueue();
  void wait() { queues_.wait(); }
  TensorMap download();
  RunStatistics statistics() const;
  std::vector<LaunchTime> launch_times() { return queues_.launch_times(); }

  GraphRunner& runner() { return runner_; }
  const cl::CommandQueue& main_queue() const { return queues_.main(); }

 private:
  enum class Stage : std::uint8_t { NoInputs, Uploaded, Enqueued };

  std::shared_ptr<const Compiled> model_;
  Queues queues_;
  GraphRunner runner_;
  Stage stage_ = Stage::NoInputs;
  bool status_may_be_set_ = false;
  RunStatistics last_run_;
};

}  // namespace clarinet::runtime
