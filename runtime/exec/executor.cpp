#include "runtime/exec/executor.hpp"

#include "runtime/exec/buffers.hpp"
#include "runtime/graph/host_run.hpp"

namespace clarinet::runtime {

void FaultTracker::before_inputs() {
  if (read_() != nullptr && is_complete(read_)) {
    with_context("an earlier run", [&] { finish_check(); });
    // That read may have come before the latest run.
    state_ = State::OwesCheck;
  }
  if (state_ != State::Dirty) return;
  queues_.status().clear(queues_.main());
  queues_.fence();
  state_ = State::Clear;
}

cl::Event FaultTracker::defer_check() {
  state_ = State::OwesCheck;
  if (read_() != nullptr) return queues_.mark();
  queues_.start_check();
  return read_ = queues_.mark();
}

void FaultTracker::start_check() {
  queues_.start_check();
  read_ = {};
}

void FaultTracker::finish_check() {
  forget_deferred();
  queues_.finish_check();
  state_ = State::Clear;
}

void FaultTracker::forget_deferred() {
  state_ = State::Dirty;
  read_ = {};
}

Executor::Executor(std::shared_ptr<const Compiled> model, const SessionOptions& options)
    : model_{std::move(model)},
      options_{options},
      queues_{*model_, options},
      runner_{*model_, queues_, options} {}

std::shared_ptr<Executor> Executor::avoiding(const Error& error) const {
  const bool overflows = std::string_view{error.what()}.contains(ocl::half_overflow_message);
  const auto wider = overflows ? model_->keeping_in_f32(error.node()) : nullptr;
  return wider ? ocl::make_shared<Executor>(wider, options_) : nullptr;
}

void Executor::drop_inputs() {
  stage_ = Stage::NoInputs;
  if (done_() != nullptr && is_complete(done_)) queues_.finish_transfers();
  done_ = {};
  faults_.before_inputs();
}

void Executor::upload(const TensorMap& inputs) {
  // Otherwise a program that never waits would hold ever more of them.
  if (queues_.has_transfers()) queues_.wait();
  drop_inputs();
  const Graph& graph = model_->prepared.graph;
  std::vector<Located> tensors;
  for (const Tensor& tensor : ordered_inputs(graph, inputs))
    tensors.push_back(Located::on_host(tensor, graph.inputs()[tensors.size()].info.format));
  runner_.set_inputs(tensors, tensors.size());
  stage_ = Stage::Uploaded;
}

void Executor::read_from(const BufferMap& inputs, std::span<const cl_event> after) {
  drop_inputs();
  const Graph& graph = model_->prepared.graph;
  std::map<std::string_view, DType> types;
  for (const auto& [name, tensor] : inputs) types[name] = tensor.dtype;
  check_input_types(graph, types);
  std::vector<Located> tensors;
  for (const Input& input : graph.inputs())
    tensors.push_back({input.info.dtype, inputs.at(input.info.name).shape});
  // Planning may wait for the queue, so it comes before the events.
  runner_.set_inputs(tensors, 0);
  for (const Input& input : graph.inputs()) {
    with_context(fmt::format("input '{}'", input.info.name), [&] {
      check_buffer(inputs.at(input.info.name), input.info.format, model_->device->context());
    });
  }
  queues_.wait_for(after);
  queues_.fence();
  for (const auto& [info, id] : graph.inputs())
    copy_buffer(queues_.main(), inputs.at(info.name), runner_.take_input(id), Direction::FromBuffer);
  queues_.fence();
  stage_ = Stage::Uploaded;
}

void Executor::enqueue() {
  if (stage_ == Stage::NoInputs) fail(ErrorKind::Input, "the session has no inputs, expected upload() first");
  queues_.start_run();
  stage_ = Stage::NoInputs;
  done_ = {};
  faults_.run_started();
  try {
    runner_.run();
    queues_.main().flush();
  } catch (...) {
    queues_.drain();
    faults_.forget_deferred();
    throw;
  }
  last_run_ = queues_.counts();
  stage_ = Stage::Enqueued;
}

void Executor::require_results() const {
  if (stage_ < Stage::Enqueued)
    fail(ErrorKind::Input, "the session has no results, expected enqueue() first");
}

/// A large output is worth a second trip, once it is known how many of its rows are in use.
bool Executor::awaits_count(const Output& output) const {
  constexpr std::size_t large = 1 << 20;
  return output.count != no_value && (output.format == Format::Bfyx || output.format == Format::Byxf) &&
         runner_.locate(output.value).bytes() > large;
}

std::optional<Tensor> Executor::placed(const Output& output, const Located& result) const {
  auto* memory = static_cast<std::byte*>(place_ ? place_(output.name, result.dtype, result.shape) : nullptr);
  if (memory == nullptr) return std::nullopt;
  return Tensor{result.dtype, result.shape, output.format, {std::shared_ptr<void>{}, memory}};
}

void Executor::start_reading(const OutputPlacer& place) {
  require_results();
  done_ = {};
  counts_.clear();
  place_ = place;
  const std::vector<Output>& outputs = model_->prepared.graph.outputs();
  // The program may throw, and must then find no transfer into its memory under way.
  std::vector<std::optional<Tensor>> targets(outputs.size());
  std::ranges::transform(outputs, targets.begin(), [&](const Output& output) {
    return place_ && output.count == no_value ? placed(output, runner_.locate(output.value)) : std::nullopt;
  });
  for (auto target = targets.begin(); const Output& output : outputs) {
    const std::optional<Tensor>& own = *target++;
    if (!awaits_count(output))
      outputs_[output.name] = queues_.start_reading(runner_.locate(output.value), output.format, own);
    if (output.count != no_value && !counts_.contains(output.count))
      counts_[output.count] = queues_.start_reading(runner_.locate(output.count));
  }
  faults_.start_check();
  stage_ = Stage::Downloading;
}

void Executor::start_download(const OutputPlacer& place) {
  start_reading(place);
  done_ = queues_.mark();
}

TensorMap Executor::download() {
  if (stage_ != Stage::Downloading) start_reading(nullptr);
  stage_ = Stage::Enqueued;
  TensorMap outputs = std::exchange(outputs_, {});
  queues_.wait();
  faults_.finish_check();
  for (const Output& output : model_->prepared.graph.outputs()) {
    if (output.count == no_value) continue;
    Located rows = runner_.locate(output.value);
    rows.shape[0] = rows_in_use(rows.shape[0], counts_[output.count]);
    outputs[output.name] = awaits_count(output) ? queues_.start_reading(rows, output.format)
                                                : outputs[output.name].cropped(0, 0, rows.shape[0]);
  }
  if (queues_.has_transfers()) queues_.wait();
  for (const Output& output : model_->prepared.graph.outputs()) {
    Tensor& rows = outputs[output.name];
    if (std::optional<Tensor> own =
            output.count != no_value ? placed(output, Located::on_host(rows)) : std::nullopt) {
      own->copy_from(rows);
      rows = *own;
    }
  }
  return outputs;
}

std::map<std::string, Shape> Executor::output_shapes() const {
  require_results();
  std::map<std::string, Shape> shapes;
  for (const Output& output : model_->prepared.graph.outputs())
    shapes[output.name] = runner_.locate(output.value).shape;
  return shapes;
}

cl::Event Executor::write_to(const BufferMap& outputs, std::span<const cl_event> after) {
  require_results();
  const std::vector<Output>& known = model_->prepared.graph.outputs();
  std::vector<std::pair<BufferTensor, Address>> copies;
  const auto add_copy = [&](const BufferTensor& tensor, ValueId id, Format format) {
    const Located result = runner_.locate(id);
    if (tensor.dtype != result.dtype || tensor.shape != result.shape) {
      fail(ErrorKind::Input, "found {} {}, expected {} {}", to_string(tensor.dtype), to_string(tensor.shape),
           to_string(result.dtype), to_string(result.shape));
    }
    check_buffer(tensor, format, model_->device->context());
    copies.emplace_back(tensor, result.device);
  };
  for (const auto& entry : outputs) {
    with_context(fmt::format("output '{}'", entry.first), [&] {
      const auto output = std::ranges::find(known, entry.first, &Output::name);
      if (output == known.end()) fail(ErrorKind::Input, "found no such name, expected one of the model's");
      add_copy(entry.second, output->value, output->format);
      if (output->count == no_value) return;
      with_context("the count of its rows", [&] {
        add_copy({entry.second.count, DType::I32, runner_.locate(output->count).shape}, output->count,
                 Format::Bfyx);
      });
    });
  }
  queues_.wait_for(after);
  for (const auto& [tensor, result] : copies) {
    copy_buffer(queues_.main(), tensor, result, Direction::ToBuffer);
    // Outputs may share the buffer of their count, and the next inputs may take their place.
    queues_.fence();
  }
  return done_ = faults_.defer_check();
}

bool Executor::is_ready() const { return done_() == nullptr || is_complete(done_); }

void Executor::check() {
  faults_.start_check();
  queues_.wait();
  faults_.finish_check();
}

RunStatistics Executor::statistics() const {
  RunStatistics statistics = last_run_;
  statistics.activation_bytes = runner_.activation_bytes();
  statistics.device_bytes = model_->device_bytes + runner_.device_bytes();
  return statistics;
}

}  // namespace clarinet::runtime
