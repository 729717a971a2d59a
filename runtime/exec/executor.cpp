#include "runtime/exec/executor.hpp"

#include "runtime/graph/host_run.hpp"

namespace clarinet::runtime {

Executor::Executor(std::shared_ptr<const Compiled> model, const SessionOptions& options, bool out_of_order)
    : model_{std::move(model)}, queues_{*model_, options, out_of_order}, runner_{*model_, queues_, options} {}

void Executor::upload(const TensorMap& inputs) {
  stage_ = Stage::NoInputs;
  const Graph& graph = model_->prepared.graph;
  std::vector<Located> tensors;
  for (const Tensor& tensor : ordered_inputs(graph, inputs)) {
    // A tensor of the wrong rank has no such format, and the runner says so better.
    const TensorInfo& info = graph.inputs()[tensors.size()].info;
    tensors.push_back(Located::on_host(
        tensor.shape().size() == info.shape.size() ? tensor.in_format(info.format) : tensor));
  }
  if (std::exchange(status_may_be_set_, false)) queues_.status().clear(queues_.main());
  runner_.set_inputs(tensors, tensors.size());
  stage_ = Stage::Uploaded;
}

void Executor::enqueue() {
  if (stage_ == Stage::NoInputs) fail(ErrorKind::Input, "the session has no inputs, expected upload() first");
  queues_.start_run();
  stage_ = Stage::NoInputs;
  status_may_be_set_ = true;
  try {
    runner_.run();
    queues_.main().flush();
  } catch (...) {
    queues_.drain();
    throw;
  }
  last_run_ = queues_.counts();
  stage_ = Stage::Enqueued;
}

TensorMap Executor::download() {
  if (stage_ != Stage::Enqueued)
    fail(ErrorKind::Input, "the session has no results, expected enqueue() first");
  // A large output is worth a second trip, once it is known how many of its rows are in use.
  const auto awaits_count = [&](const Output& output) {
    constexpr std::size_t large = 1 << 20;
    return output.count != no_value && (output.format == Format::Bfyx || output.format == Format::Byxf) &&
           runner_.locate(output.value).bytes() > large;
  };
  TensorMap outputs;
  std::map<ValueId, Tensor> counts;
  const std::vector<Output>& wanted = model_->prepared.graph.outputs();
  for (const Output& output : wanted) {
    if (!awaits_count(output))
      outputs[output.name] = queues_.start_reading(runner_.locate(output.value), output.format);
    if (output.count != no_value && !counts.contains(output.count))
      counts[output.count] = queues_.start_reading(runner_.locate(output.count));
  }
  queues_.wait_and_check();
  status_may_be_set_ = false;
  bool is_reading = false;
  for (const Output& output : wanted) {
    if (output.count == no_value) continue;
    Located rows = runner_.locate(output.value);
    rows.shape[0] = rows_in_use(rows.shape[0], counts[output.count]);
    outputs[output.name] = awaits_count(output) ? queues_.start_reading(rows, output.format)
                                                : outputs[output.name].cropped(0, 0, rows.shape[0]);
    is_reading = is_reading || awaits_count(output);
  }
  if (is_reading) queues_.wait();
  return outputs;
}

RunStatistics Executor::statistics() const {
  RunStatistics statistics = last_run_;
  statistics.activation_bytes = runner_.activation_bytes();
  statistics.device_bytes = model_->device_bytes + runner_.device_bytes();
  return statistics;
}

}  // namespace clarinet::runtime
