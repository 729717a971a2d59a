#include "runtime/exec/binding.hpp"

#include <algorithm>
#include <cstring>

#include "ops/chain/chain_args.clh"
#include "runtime/exec/chain_table.hpp"
#include "runtime/exec/compiled.hpp"

namespace clarinet::runtime {
namespace {

std::vector<std::int32_t> after_long(cl_long first, std::vector<std::int32_t> words) {
  std::memcpy(&*words.insert(words.begin(), 2, 0), &first, sizeof(first));
  return words;
}

cl_long address_of(const cl::Buffer& buffer, const cl::Program& find_address, ocl::Device& device,
                   const cl::CommandQueue& queue) {
  const cl::Buffer answer = device.allocate(sizeof(cl_long), queue);
  cl::Kernel kernel{find_address, "find_address"};
  kernel.setArg(0, buffer);
  kernel.setArg(1, answer);
  std::vector<cl::Event> written(1);
  queue.enqueueNDRangeKernel(kernel, {}, {1}, {1}, nullptr, written.data());
  cl_long address = 0;
  queue.enqueueReadBuffer(answer, CL_TRUE, 0, sizeof(address), &address, &written);
  return address;
}

/// For each queue and buffer, the first and the last launch that uses it.
using Users = std::map<std::pair<int, cl_mem>, std::array<int, 2>>;

Users outermost_users(std::span<const NodeLaunch> launches, const Schedule& schedule, const Locate& locate,
                      const cl::Buffer& status) {
  Users users;
  for (int i = 0; i < std::ssize(launches); ++i) {
    for (const ops::Launch::Argument& argument : launches[i].launch.arguments) {
      const auto* buffer = std::get_if<ops::Launch::Buffer>(&argument);
      if (buffer == nullptr && !std::holds_alternative<ops::Launch::Status>(argument)) continue;
      cl_mem memory = buffer != nullptr ? locate(buffer->tensor.memory).buffer() : status();
      users.try_emplace({schedule.slots[i].queue, memory}, std::array{i, i}).first->second[1] = i;
    }
  }
  return users;
}

}  // namespace

void give_arguments(const NodeLaunch& node_launch, const Compiled& model, const Locate& locate,
                    const cl::Buffer& status, const std::function<cl_long(const cl::Buffer&)>& take_buffer,
                    const std::function<void(const std::vector<std::int32_t>&)>& take_words) {
  using ops::Launch;
  cl_long base = 0;
  for (const Launch::Argument& argument : node_launch.launch.arguments) {
    if (const auto* buffer = std::get_if<Launch::Buffer>(&argument)) {
      base = take_buffer(locate(buffer->tensor.memory).buffer);
    } else if (const auto* placement = std::get_if<Launch::Placement>(&argument)) {
      const ops::DeviceTensor& tensor = placement->tensor;
      const auto start = static_cast<cl_long>((base + locate(tensor.memory).bytes) / size_of(tensor.dtype));
      take_words(after_long(start + tensor.layout.offset.value(), placement->words));
    } else if (const auto* following = std::get_if<Launch::NextWeights>(&argument)) {
      const auto [start, length] = model.weights.after(node_launch.node, locate(following->memory).buffer);
      take_words(after_long(base + static_cast<cl_long>(start), {static_cast<std::int32_t>(length), 0}));
    } else if (const auto* words = std::get_if<ops::Words>(&argument)) {
      take_words(*words);
    } else {
      base = take_buffer(status);
      take_words(after_long(base / cl_long{sizeof(cl_uint)}, {model.first_number + node_launch.node, 0}));
    }
  }
}

BoundLaunch::BoundLaunch(const NodeLaunch& node_launch, const Compiled& model, const Locate& locate,
                         const cl::Buffer& status, const std::function<cl_long(const cl::Buffer&)>& bypass)
    : layers_{layer_of(node_launch, model)},
      groups_{static_cast<std::size_t>(node_launch.launch.groups)},
      groups_in_depth_{node_launch.launch.program.groups_in_depth},
      group_size_{static_cast<std::size_t>(node_launch.launch.program.group_size)} {
  cl_uint next = 0;
  const auto set_words = [&](const std::vector<std::int32_t>& words) {
    kernel_.setArg(next++, sizeof(words[0]) * words.size(), words.data());
  };
  const auto set_buffer = [&](const cl::Buffer& buffer) {
    const cl_long address = bypass ? bypass(buffer) : 0;
    kernel_.setArg(next++, address != 0 ? cl::Buffer{} : buffer);
    return address;
  };
  const auto bind = [&] {
    kernel_ = cl::Kernel{model.programs->get(node_launch.launch.program.index),
                         std::string{layers_[0].kernel}.c_str()};
    give_arguments(node_launch, model, locate, status, set_buffer, set_words);
  };
  with_node_context(*layers_[0].node, [&] { ocl::checked(bind); });
}

BoundLaunch::BoundLaunch(std::span<const NodeLaunch> launches, const Dependencies& waits,
                         const Compiled& model, const Locate& locate, const cl::Buffer& status,
                         const cl::CommandQueue& queue, bool is_timed)
    : kernel_{model.programs->get(launches[0].launch.program.index), "chain"}, group_size_{CHAIN_ITEMS} {
  for (const NodeLaunch& launch : launches) layers_.push_back(layer_of(launch, model));
  ChainTable table{launches, waits, model, locate, status};
  groups_ = std::min(table.tasks, model.device->info().compute_units);
  if (model.prepared.most_chain_groups > 0) groups_ = std::min(groups_, model.prepared.most_chain_groups);
  Tensor words{DType::I32, {std::ssize(table.words)}};
  std::ranges::copy(table.words, words.values<std::int32_t>().begin());
  const std::int64_t count = std::ssize(launches);
  table_ = upload(*model.device, queue, words);
  state_ = upload(*model.device, queue, {DType::I32, {CHAIN_LAYERS + count, CHAIN_STATE_PITCH}});
  if (is_timed) times_ = upload(*model.device, queue, {DType::I64, {count, 2}});
  cl_uint next = 0;
  kernel_.setArg(next++, table_);
  kernel_.setArg(next++, static_cast<cl_uint>(count));
  kernel_.setArg(next++, static_cast<cl_uint>(table.tasks + groups_ - 1));
  table.buffers.resize(CHAIN_BUFFERS);
  table.buffers.insert(table.buffers.begin(), {state_, status, times_});
  for (const cl::Buffer& buffer : table.buffers) kernel_.setArg(next++, buffer);
}

BoundLaunch::Layer BoundLaunch::layer_of(const NodeLaunch& launch, const Compiled& model) {
  const ops::ProgramId& id = launch.launch.program;
  const Prepared::Program& program = model.prepared.programs[id.index];
  return {model.prepared.nodes[launch.node].node,
          (id.task ? program.tasks[*id.task] : program.spec).source->name, launch.launch.operations,
          launch.launch.bytes()};
}

std::vector<LaunchTime> BoundLaunch::times(double start, double end, const cl::CommandQueue& queue) const {
  std::vector<LaunchTime> times;
  for (const auto& [node, kernel, operations, bytes] : layers_) {
    times.push_back(
        {.node = node->name, .kernel = std::string{kernel}, .operations = operations, .bytes = bytes});
    std::tie(times.back().start, times.back().microseconds) = std::pair{start, end - start};
  }
  if (times_() == nullptr) return times;
  std::vector<std::array<cl_long, 2>> clocks(times.size());
  queue.enqueueReadBuffer(times_, CL_TRUE, 0, sizeof(clocks[0]) * clocks.size(), clocks.data());
  const cl_long first = std::ranges::min(clocks)[0];
  for (std::size_t i = 0; i < times.size(); ++i) {
    times[i].start += 1e-3 * static_cast<double>(clocks[i][0] - first);
    times[i].microseconds = 1e-3 * static_cast<double>(clocks[i][1] - clocks[i][0]);
  }
  return times;
}

void BoundLaunch::enqueue(const cl::CommandQueue& queue, std::span<const cl_event> waits,
                          cl_event* event) const {
  const auto start = [&](const cl::NDRange& offset, const cl::NDRange& items, cl_event* done) {
    const cl_int result = clEnqueueNDRangeKernel(
        queue(), kernel_(), static_cast<cl_uint>(items.dimensions()),
        offset.dimensions() > 0 ? offset.get() : nullptr, items.get(), cl::NDRange{group_size_, 1, 1}.get(),
        static_cast<cl_uint>(waits.size()), waits.empty() ? nullptr : waits.data(), done);
    if (result != CL_SUCCESS)
      with_node_context(*layers_[0].node, [&] { throw ocl::to_error({result, "clEnqueueNDRangeKernel"}); });
  };
  if (!groups_in_depth_) return start({}, {group_size_ * groups_}, event);
  // As GROUP_NUMBER of base.clh reads them. No offset is 0, or PoCL would load the kernel a second time.
  constexpr std::size_t slab = 1 << 15;
  for (std::size_t first = 0; first < groups_; first += slab)
    start({0, 0, 1 + first / slab}, {group_size_, 1, std::min(slab, groups_ - first)},
          groups_ <= slab ? event : nullptr);
  if (groups_ > slab && event != nullptr) {
    cl::Event all;
    queue.enqueueMarkerWithWaitList(nullptr, &all);
    *event = std::exchange(all(), nullptr);
  }
}

std::vector<BoundLaunch> bind_launches(const Plan& plan, const Schedule& schedule, const Compiled& model,
                                       const Locate& locate, const cl::Buffer& status,
                                       const cl::CommandQueue& queue, bool is_timed) {
  const std::span launches{plan.launches};
  model.programs->build_for(launches);
  const std::optional<int>& finder = model.prepared.find_address;
  const Users users = finder ? outermost_users(launches, schedule, locate, status) : Users{};
  std::map<cl_mem, cl_long> addresses;
  std::vector<BoundLaunch> bound;
  for (const Dispatch& dispatch : plan.dispatches) {
    const int i = dispatch.first;
    if (launches[i].launch.program.task) {
      bound.emplace_back(launches.subspan(i, dispatch.end - i), dispatch.waits, model, locate, status, queue,
                         is_timed);
      continue;
    }
    const auto bypass = [&](const cl::Buffer& buffer) -> cl_long {
      if (!finder || std::ranges::contains(users.at({schedule.slots[i].queue, buffer()}), i)) return 0;
      const auto [entry, is_new] = addresses.try_emplace(buffer());
      if (is_new) entry->second = address_of(buffer, model.programs->get(*finder), *model.device, queue);
      return entry->second;
    };
    bound.emplace_back(launches[i], model, locate, status, bypass);
  }
  return bound;
}

Status::Status(ocl::Device& device, const cl::CommandQueue& queue)
    : buffer_{device.allocate(sizeof(ocl::StatusWord), queue)} {
  queue.finish();
  clear(queue);
  queue.finish();
}

void Status::clear(const cl::CommandQueue& queue) const {
  queue.enqueueFillBuffer(buffer_, ocl::StatusWord::clear, 0, sizeof(ocl::StatusWord));
}

void throw_if_faulty(ocl::StatusWord word, const Compiled& model, std::string_view subject) {
  if (!word.has_fault()) return;
  with_node_context(model.node_numbered(word.node()), [&] {
    switch (word.fault()) {
      case ocl::Fault::HalfOverflow: fail(ErrorKind::Input, "{} {}", subject, ocl::half_overflow_message);
      case ocl::Fault::BadIndex:
        fail(ErrorKind::Input, "found an index outside its tensor, expected one within the axis");
      case ocl::Fault::InexactInteger: fail(ErrorKind::Input, "{}", ocl::inexact_integer_message);
      case ocl::Fault::ExpiredWait:
        fail(ErrorKind::Device, "a wait on the device expired, expected its input to arrive");
    }
  });
}

cl::Buffer upload(ocl::Device& device, const cl::CommandQueue& queue, const Tensor& tensor) {
  cl::Buffer buffer = device.allocate(tensor.byte_size(), queue);
  if (tensor.size() > 0) queue.enqueueWriteBuffer(buffer, CL_TRUE, 0, tensor.byte_size(), tensor.data());
  return buffer;
}

}  // namespace clarinet::runtime
