#include "clarinet/session.hpp"

#include "runtime/exec/executor.hpp"

namespace clarinet {
namespace {

using runtime::Executor;

auto call(const std::shared_ptr<Executor>& executor, auto method, const auto&... arguments) {
  return ocl::checked([&] { return (*executor.*method)(arguments...); });
}

}  // namespace

Session::Session(const CompiledModel& model, const SessionOptions& options)
    : executor_{ocl::checked([&] { return ocl::make_shared<Executor>(model.internal(), options); })} {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

TensorMap Session::run(const TensorMap& inputs) { return run_into(inputs, nullptr); }
void Session::start(const TensorMap& inputs) { start_into(inputs, nullptr); }

TensorMap Session::run_into(const TensorMap& inputs, const OutputPlacer& place) {
  for (;;) {
    upload(inputs);
    try {
      enqueue();
      call(executor_, &Executor::start_reading, place);
      return download();
    } catch (const Error& error) {
      const std::shared_ptr<Executor> wider = call(executor_, &Executor::avoiding, error);
      if (!wider) throw;
      executor_ = wider;
    }
  }
}

void Session::start_into(const TensorMap& inputs, const OutputPlacer& place) {
  upload(inputs);
  enqueue();
  call(executor_, &Executor::start_download, place);
}

bool Session::is_ready() const { return call(executor_, &Executor::is_ready); }
void Session::upload(const TensorMap& inputs) { return call(executor_, &Executor::upload, inputs); }
void Session::enqueue() { return call(executor_, &Executor::enqueue); }
void Session::wait() { return call(executor_, &Executor::wait); }
TensorMap Session::download() { return call(executor_, &Executor::download); }
void Session::read_from(const BufferMap& inputs, std::span<const cl_event> after) {
  return call(executor_, &Executor::read_from, inputs, after);
}
std::map<std::string, Shape> Session::output_shapes() const {
  return call(executor_, &Executor::output_shapes);
}
cl_event Session::write_to(const BufferMap& outputs, std::span<const cl_event> after) {
  return std::exchange(call(executor_, &Executor::write_to, outputs, after)(), nullptr);
}

void Session::check() { return call(executor_, &Executor::check); }
std::vector<LaunchTime> Session::launch_times() { return call(executor_, &Executor::launch_times); }
RunStatistics Session::statistics() const { return executor_->statistics(); }

}  // namespace clarinet
