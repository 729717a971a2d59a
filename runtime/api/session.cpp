#include "clarinet/session.hpp"

#include "runtime/exec/executor.hpp"

namespace clarinet {

Session::Session(const CompiledModel& model, const SessionOptions& options)
    : executor_{
          ocl::checked([&] { return ocl::make_shared<runtime::Executor>(model.internal(), options); })} {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

TensorMap Session::run(const TensorMap& inputs) {
  upload(inputs);
  enqueue();
  return download();
}

void Session::start(const TensorMap& inputs) {
  upload(inputs);
  enqueue();
  ocl::checked([&] { executor_->start_download(); });
}

bool Session::is_ready() const {
  return ocl::checked([&] { return executor_->is_ready(); });
}

void Session::upload(const TensorMap& inputs) {
  ocl::checked([&] { executor_->upload(inputs); });
}

void Session::enqueue() {
  ocl::checked([&] { executor_->enqueue(); });
}

void Session::wait() {
  ocl::checked([&] { executor_->wait(); });
}

TensorMap Session::download() {
  return ocl::checked([&] { return executor_->download(); });
}

void Session::read_from(const BufferMap& inputs, std::span<const cl_event> after) {
  ocl::checked([&] { executor_->read_from(inputs, after); });
}

std::map<std::string, Shape> Session::output_shapes() const {
  return ocl::checked([&] { return executor_->output_shapes(); });
}

cl_event Session::write_to(const BufferMap& outputs, std::span<const cl_event> after) {
  return ocl::checked([&] {
    cl::Event done = executor_->write_to(outputs, after);
    return std::exchange(done(), nullptr);
  });
}

void Session::check() {
  ocl::checked([&] { executor_->check(); });
}

std::vector<LaunchTime> Session::launch_times() {
  return ocl::checked([&] { return executor_->launch_times(); });
}

RunStatistics Session::statistics() const { return executor_->statistics(); }

}  // namespace clarinet
