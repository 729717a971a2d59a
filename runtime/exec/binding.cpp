#include "runtime/exec/binding.hpp"

#include <cstring>

#include "runtime/exec/compiled.hpp"

namespace clarinet::runtime {

BoundLaunch::BoundLaunch(const NodeLaunch& node_launch, const Compiled& model,
                         const std::function<Address(ops::MemoryId)>& locate, const cl::Buffer& status)
    : node_{model.prepared.nodes[node_launch.node].node},
      items_{static_cast<std::size_t>(node_launch.launch.groups) * node_launch.launch.program.group_size},
      group_size_{static_cast<std::size_t>(node_launch.launch.program.group_size)} {
  using ops::Launch;
  const Launch& launch = node_launch.launch;
  cl_uint next = 0;
  const auto set_words = [&](const Launch::Words& words) {
    kernel_.setArg(next++, sizeof(words[0]) * words.size(), words.data());
  };
  const auto bind = [&] {
    const std::string name{model.prepared.programs[launch.program.index].spec.source->name};
    kernel_ = cl::Kernel{model.programs[launch.program.index], name.c_str()};
    for (const Launch::Argument& argument : launch.arguments) {
      if (const auto* buffer = std::get_if<Launch::Buffer>(&argument)) {
        kernel_.setArg(next++, locate(buffer->tensor.memory).buffer);
      } else if (const auto* placement = std::get_if<Launch::Placement>(&argument)) {
        const ops::DeviceTensor& tensor = placement->tensor;
        const cl_long offset = static_cast<cl_long>(locate(tensor.memory).bytes / size_of(tensor.dtype)) +
                               tensor.layout.offset.value();
        Launch::Words words(2);
        std::memcpy(words.data(), &offset, sizeof(offset));
        words.insert(words.end(), placement->words.begin(), placement->words.end());
        set_words(words);
      } else if (const auto* following = std::get_if<Launch::NextWeights>(&argument)) {
        const auto [start, length] = model.weights.after(node_launch.node, locate(following->memory).buffer);
        set_words({static_cast<std::int32_t>(start), static_cast<std::int32_t>(length)});
      } else if (const auto* words = std::get_if<Launch::Words>(&argument)) {
        set_words(*words);
      } else {
        kernel_.setArg(next++, status);
        set_words({model.first_number + node_launch.node});
      }
    }
  };
  with_node_context(*node_, [&] { ocl::checked(bind); });
}

void BoundLaunch::enqueue(const cl::CommandQueue& queue, std::span<const cl_event> waits,
                          cl_event* event) const {
  const cl_int result = clEnqueueNDRangeKernel(queue(), kernel_(), 1, nullptr, &items_, &group_size_,
                                               static_cast<cl_uint>(waits.size()),
                                               waits.empty() ? nullptr : waits.data(), event);
  if (result != CL_SUCCESS)
    with_node_context(*node_, [&] { throw ocl::to_error({result, "clEnqueueNDRangeKernel"}); });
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

void Status::check(const cl::CommandQueue& queue, const Compiled& model, std::string_view subject) const {
  ocl::StatusWord word;
  queue.enqueueReadBuffer(buffer_, CL_TRUE, 0, sizeof(word), &word);
  if (!word.has_fault()) return;
  with_node_context(model.node_numbered(word.node()), [&] {
    switch (word.fault()) {
      case ocl::Fault::HalfOverflow:
        fail(ErrorKind::Input,
             "{} overflows half: found a magnitude above 65504, expected at most that in f16 mode; "
             "run the model in f32",
             subject);
      case ocl::Fault::BadIndex:
        fail(ErrorKind::Input, "found an index outside its tensor, expected one within the axis");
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
