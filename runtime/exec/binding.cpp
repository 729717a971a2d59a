#include "runtime/exec/binding.hpp"

#include <algorithm>
#include <cstring>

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

BoundLaunch::BoundLaunch(const NodeLaunch& node_launch, const Compiled& model, const Locate& locate,
                         const cl::Buffer& status, const std::function<cl_long(const cl::Buffer&)>& bypass)
    : node_{model.prepared.nodes[node_launch.node].node},
      name_{model.prepared.programs[node_launch.launch.program.index].spec.source->name},
      operations_{node_launch.launch.operations},
      bytes_{node_launch.launch.bytes()},
      groups_{static_cast<std::size_t>(node_launch.launch.groups)},
      groups_in_depth_{node_launch.launch.program.groups_in_depth},
      group_size_{static_cast<std::size_t>(node_launch.launch.program.group_size)} {
  using ops::Launch;
  const Launch& launch = node_launch.launch;
  cl_uint next = 0;
  const auto set_words = [&](const std::vector<std::int32_t>& words) {
    kernel_.setArg(next++, sizeof(words[0]) * words.size(), words.data());
  };
  // What the last buffer's offsets start from.
  cl_long base = 0;
  const auto set_buffer = [&](const cl::Buffer& buffer) {
    base = bypass ? bypass(buffer) : 0;
    kernel_.setArg(next++, base != 0 ? cl::Buffer{} : buffer);
  };
  const auto bind = [&] {
    kernel_ = cl::Kernel{model.programs[launch.program.index], std::string{name_}.c_str()};
    for (const Launch::Argument& argument : launch.arguments) {
      if (const auto* buffer = std::get_if<Launch::Buffer>(&argument)) {
        set_buffer(locate(buffer->tensor.memory).buffer);
      } else if (const auto* placement = std::get_if<Launch::Placement>(&argument)) {
        const ops::DeviceTensor& tensor = placement->tensor;
        const auto start = static_cast<cl_long>((base + locate(tensor.memory).bytes) / size_of(tensor.dtype));
        set_words(after_long(start + tensor.layout.offset.value(), placement->words));
      } else if (const auto* following = std::get_if<Launch::NextWeights>(&argument)) {
        const auto [start, length] = model.weights.after(node_launch.node, locate(following->memory).buffer);
        set_words(after_long(base + static_cast<cl_long>(start), {static_cast<std::int32_t>(length), 0}));
      } else if (const auto* words = std::get_if<ops::Words>(&argument)) {
        set_words(*words);
      } else {
        set_buffer(status);
        set_words(after_long(base / cl_long{sizeof(cl_uint)}, {model.first_number + node_launch.node, 0}));
      }
    }
  };
  with_node_context(*node_, [&] { ocl::checked(bind); });
}

void BoundLaunch::enqueue(const cl::CommandQueue& queue, std::span<const cl_event> waits,
                          cl_event* event) const {
  const auto start = [&](const cl::NDRange& offset, const cl::NDRange& items, cl_event* done) {
    const cl_int result = clEnqueueNDRangeKernel(
        queue(), kernel_(), static_cast<cl_uint>(items.dimensions()),
        offset.dimensions() > 0 ? offset.get() : nullptr, items.get(), cl::NDRange{group_size_, 1, 1}.get(),
        static_cast<cl_uint>(waits.size()), waits.empty() ? nullptr : waits.data(), done);
    if (result != CL_SUCCESS)
      with_node_context(*node_, [&] { throw ocl::to_error({result, "clEnqueueNDRangeKernel"}); });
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

std::vector<BoundLaunch> bind_launches(std::span<const NodeLaunch> launches, const Schedule& schedule,
                                       const Compiled& model, const Locate& locate, const cl::Buffer& status,
                                       const cl::CommandQueue& queue) {
  const std::optional<int>& finder = model.prepared.find_address;
  const Users users = outermost_users(launches, schedule, locate, status);
  std::map<cl_mem, cl_long> addresses;
  std::vector<BoundLaunch> bound;
  for (int i = 0; i < std::ssize(launches); ++i) {
    const auto bypass = [&](const cl::Buffer& buffer) -> cl_long {
      if (!finder || std::ranges::count(users.at({schedule.slots[i].queue, buffer()}), i) > 0) return 0;
      const auto [entry, is_new] = addresses.try_emplace(buffer());
      if (is_new) entry->second = address_of(buffer, model.programs[*finder], *model.device, queue);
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
        fail(ErrorKind::Device, "a wait on the device expired, expected its copy to arrive");
    }
  });
}

cl::Buffer upload(ocl::Device& device, const cl::CommandQueue& queue, const Tensor& tensor) {
  cl::Buffer buffer = device.allocate(tensor.byte_size(), queue);
  if (tensor.size() > 0) queue.enqueueWriteBuffer(buffer, CL_TRUE, 0, tensor.byte_size(), tensor.data());
  return buffer;
}

}  // namespace clarinet::runtime
