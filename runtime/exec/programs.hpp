#pragma once

#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "cl/device.hpp"
#include "runtime/plan/prepared.hpp"

namespace clarinet::runtime {

/// The built kernel's own limits may be lower than the device's.
struct LimitExceeded : Error {
  LimitExceeded(const std::string& message, int most) : Error{ErrorKind::Device, message}, most_items{most} {}

  int most_items;
};

/// A prepared model's programs. Each is built or loaded once, by the first thread that needs it.
class Programs {
 public:
  Programs(const Prepared& model, const std::shared_ptr<ocl::Device>& device, const CompileOptions& options,
           bool may_defer);

  /// Those that compile() waits for. The rest wait for a plan.
  const std::vector<int>& urgent() const { return urgent_; }
  /// Starts on these in other threads, if the driver allows that. They end with the result.
  [[nodiscard]] std::vector<std::jthread> start(const std::vector<int>& indices) const;
  /// Throws if it does not build.
  const cl::Program& get(std::size_t index) const { return programs_[index].get(); }
  /// Builds what these launches need, and leaves all that is still missing to a thread.
  void build_for(std::span<const NodeLaunch> launches) const;
  /// Builds all that is still missing. One that fails matters only to a plan that needs it.
  void finish() const;
  int built() const { return built_; }

 private:
  std::size_t threads_;
  std::atomic<int> built_ = 0;
  std::vector<std::shared_future<cl::Program>> programs_;
  std::vector<int> urgent_;
  std::function<void()> trim_cache_;
  mutable std::once_flag starts_rest_;
  mutable std::jthread builds_rest_;
};

}  // namespace clarinet::runtime
