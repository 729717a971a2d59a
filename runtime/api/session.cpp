#include "clarinet/session.hpp"

#include "runtime/exec/executor.hpp"

namespace clarinet {

Session::Session(const CompiledModel& model, const SessionOptions& options)
    : executor_{
          ocl::checked([&] { return std::make_unique<runtime::Executor>(model.internal(), options); })} {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

TensorMap Session::run(const TensorMap& inputs) {
  upload(inputs);
  enqueue();
  return download();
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

std::vector<LaunchTime> Session::launch_times() {
  return ocl::checked([&] { return executor_->launch_times(); });
}

RunStatistics Session::statistics() const { return executor_->statistics(); }

}  // namespace clarinet
