#include "runtime/exec/programs.hpp"

#include <unistd.h>

#include <cstdlib>
#include <ranges>

#include "runtime/plan/chains.hpp"

namespace clarinet::runtime {
namespace {

void check_limits(const ocl::ProgramSpec& spec, const cl::Program& program, const ocl::Device& device) {
  if (device.info().can.fill_groups) return;
  const cl::Kernel kernel{program, std::string{spec.source->name}.c_str()};
  const auto most = static_cast<int>(kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(device.handle()));
  const int wanted = std::stoi(spec.defines.at("GROUP"));
  if (most < wanted) {
    throw LimitExceeded{
        fmt::format("the kernel {} allows {} work-items, expected {}", spec.source->name, most, wanted),
        most};
  }
  const cl_ulong local_bytes = kernel.getWorkGroupInfo<CL_KERNEL_LOCAL_MEM_SIZE>(device.handle());
  if (local_bytes > device.info().local_bytes) {
    fail(ErrorKind::Device, "the kernel {} takes {} bytes of local memory, expected at most {}",
         spec.source->name, local_bytes, device.info().local_bytes);
  }
}

ocl::ProgramCache::Result build(const Prepared::Program& program, ocl::Device& device,
                                const std::filesystem::path& folder) {
  if (!program.tasks.empty()) return device.programs().get(chain_units(program.tasks), folder);
  ocl::ProgramCache::Result result = device.programs().get(program.spec, folder);
  ocl::checked([&] { check_limits(program.spec, result.program, device); });
  return result;
}

// A process may exit with a model alive. The driver must then be idle, since it takes its compiler apart.
std::mutex building;
std::atomic<bool> is_exiting = false;

void stop_building() {
  is_exiting = true;
  if (!ocl::is_forked_child()) const std::scoped_lock lock{building};
}

/// The compiler registers its exit handlers as it goes, so they run before one of ours. Only the destructors
/// of the exiting thread's own objects come sooner.
bool stop_building_with_main_thread() noexcept {
  struct Guard {
    ~Guard() { stop_building(); }
  };
  if (gettid() != getpid()) return false;
  thread_local const Guard guard;
  return true;
}

[[maybe_unused]] const bool is_watched_from_load = stop_building_with_main_thread();

void wait_unless_exiting(const std::shared_future<cl::Program>& program) {
  const std::scoped_lock lock{building};
  if (!is_exiting) program.wait();
}

}  // namespace

Programs::Programs(const Prepared& model, const std::shared_ptr<ocl::Device>& device,
                   const CompileOptions& options, bool may_defer)
    : threads_{device->info().can.build_in_parallel ? 8U : 0U},
      trim_cache_{std::bind_front(ocl::trim_cache, options.cache_dir, options.cache_bytes)} {
  for (const Prepared::Program& program : model.programs) {
    const bool is_one_of_many = model.nodes[program.node].variants.size() > 1;
    if (!may_defer || !is_one_of_many || device->programs().holds(program.spec, options.cache_dir))
      urgent_.push_back(static_cast<int>(programs_.size()));
    programs_.emplace_back(
        std::async(std::launch::deferred, [this, program, device, folder = options.cache_dir] {
          const ocl::ProgramCache::Result result = build(program, *device, folder);
          built_ += result.was_built ? 1 : 0;
          return result.program;
        }));
  }
}

std::vector<std::jthread> Programs::start(const std::vector<int>& indices) const {
  const auto next = std::make_shared<std::atomic<std::size_t>>(0);
  std::vector<std::jthread> threads;
  while (threads.size() < std::min(threads_, indices.size())) {
    threads.emplace_back([this, indices, next](const std::stop_token& stop) {
      for (std::size_t i = (*next)++; i < indices.size() && !stop.stop_requested(); i = (*next)++)
        programs_[indices[i]].wait();
    });
  }
  return threads;
}

void Programs::finish() const {
  if (urgent_.size() == programs_.size()) return;
  const auto threads =
      start(std::views::iota(0, static_cast<int>(programs_.size())) | std::ranges::to<std::vector>());
  for (const auto& program : programs_) program.wait();
  trim_cache_();
}

void Programs::build_for(std::span<const NodeLaunch> launches) const {
  if (urgent_.size() == programs_.size()) return;
  std::vector<int> missing;
  for (const NodeLaunch& each : launches) {
    const int index = each.launch.program.index;
    if (programs_[index].wait_for(std::chrono::seconds{0}) != std::future_status::ready &&
        !std::ranges::contains(missing, index))
      missing.push_back(index);
  }
  const std::vector<std::jthread> threads = start(missing);
  for (const int index : missing) programs_[index].wait();
  std::call_once(starts_rest_, [this] {
    stop_building_with_main_thread();
    [[maybe_unused]] static const int for_other_threads = std::atexit(stop_building);
    builds_rest_ = std::jthread{[this](const std::stop_token& stop) {
      for (std::size_t i = 0; i < programs_.size() && !stop.stop_requested(); ++i)
        wait_unless_exiting(programs_[i]);
      trim_cache_();
    }};
  });
}

}  // namespace clarinet::runtime
