#include "ops/core/job.hpp"

#include <algorithm>

namespace clarinet::ops {
namespace {

/// OpenCL C has no empty arrays, so scalars become vectors of one.
Job with_an_axis(Job job) {
  if (!job.epilogue.shape().empty()) return job;
  job.epilogue = job.epilogue.picked({Layout::unit_axis});
  for (auto& [name, tensor] : job.inputs) tensor = tensor.picked({Layout::unit_axis});
  return job;
}

}  // namespace

Walk Walk::in_logical_order(std::size_t rank) {
  const std::vector<int> axes = axis_order(Format::Bfyx, std::max<std::size_t>(rank, 1));
  return {{axes.rbegin(), axes.rend()}};
}

Walk Walk::over_output(const NodeView& node, const Setup& setup, const std::vector<bool>& scalar_axes) {
  const Value& output = node.output();
  if (output.rank() == 0) return {{0}, 1};
  std::vector<int> order{output.arrangement.order.rbegin(), output.arrangement.order.rend()};
  std::ranges::stable_partition(order, [&](int axis) { return output.shape[axis] != 1; });
  const auto takes_vectors = [&](int axis) { return scalar_axes.empty() || !scalar_axes[axis]; };
  if (takes_vectors(order[0]))
    return {order, lanes_for(output.shape[order[0]], widest_lanes(setup.device(), output.device.dtype))};
  // A GPU's neighbouring work-items still move adjacent elements, and each has several loads in flight.
  const auto other = std::ranges::find_if(order, [&](int axis) {
    return takes_vectors(axis) && output.shape[axis] != 1 && (axis != 0 || output.live_rows == no_value);
  });
  return setup.device().can.simt && other != order.end() ? Walk{order, 4, *other} : Walk{order, 1};
}

JobKernel::JobKernel(Program program, const Job& example, Walk walk, Setup& setup) : walk_{std::move(walk)} {
  const Job job = with_an_axis(example);
  program.lanes({walk_.lane_axis(), walk_.lanes})
      .define("WALK_ORDER", Shape{walk_.order.begin(), walk_.order.end()});
  for (const auto& [name, tensor] : job.inputs) program.tensor(name, tensor);
  for (const auto& [name, tensor] : job.other_outputs) program.tensor(name, tensor);
  const bool integers =
      !job.inputs.empty() && !job.in_floats && job.epilogue.needs_integers(job.inputs[0].second.dtype);
  program_ = program.epilogue(job.epilogue).define("INTEGER_MATH", integers).add_to(setup);
  items_to_fill_ = std::int64_t{512} * setup.device().compute_units;
}

void JobKernel::record(const Job& any_job, Recorder& recorder) const {
  const Job job = with_an_axis(any_job);
  Dims domain = job.domain.empty() ? job.epilogue.shape() : job.domain;
  domain[walk_.lane_axis()] = ceil_div(domain[walk_.lane_axis()], walk_.lanes);
  const std::int64_t places = product(domain).value();
  Words domain_words = Uint{places};
  for (const Dim& size : domain) domain_words.append(Divisor{size.value()});

  Launch launch{program_};
  for (const auto& [name, tensor] : job.inputs) launch.read(tensor);
  for (const DeviceTensor& tensor : job.flat_inputs) launch.read_flat(tensor);
  for (const auto& [name, tensor] : job.other_outputs) launch.write(tensor);
  if (!job.parameters.empty()) launch.pass(job.parameters);
  launch.pass(domain_words);
  int partition = 1;
  if (job.partition_work) {
    // Adjacent elements are read together by neighbouring members, which pays even when the device is full.
    const auto helps = [&] {
      return places * partition < items_to_fill_ || (job.partition_work_adjacent && partition < 32);
    };
    // On an all but idle device, a member's loads in turn take longer than a larger partition's barriers.
    const auto has_work = [&] {
      const bool is_idle = 8 * places * partition <= items_to_fill_;
      return is_idle ? partition < job.partition_work->value()
                     : std::int64_t{4} * partition <= job.partition_work->value();
    };
    while (partition < program_.group_size && has_work() && helps()) partition *= 2;
    if (job.partition_size != 0) partition = std::min(job.partition_size, program_.group_size);
    launch.pass(std::array{partition, job.partition_work_adjacent ? 1 : program_.group_size / partition});
  }
  launch.groups = ceil_div(places, program_.group_size / partition);
  recorder.launch(job.epilogue.pass_to(launch));
}

Program job_program(const ocl::KernelSource& source, const Setup& setup) {
  return {source, group_size_for(setup.device(), setup.device().can.simt ? 128 : 32)};
}

Kernel single_job(const NodeView& node, Setup& setup, const Program& program, const Walk& walk,
                  const std::function<Job(const NodeView&)>& describe) {
  return [kernel = JobKernel{program, describe(node), walk, setup}, describe](
             const NodeView& planned, PlanRecorder& recorder) { kernel.record(describe(planned), recorder); };
}

std::vector<KernelFamily> reduction_kernels(Kernel (*prepare)(const NodeView&, Setup&, Program&),
                                            const ocl::KernelSource& source) {
  const auto with_group = [prepare, &source](int wanted, bool shuffles = false) {
    return [prepare, &source, wanted, shuffles](const NodeView& node, Setup& setup) {
      const auto vectors_that_fit = setup.device().local_bytes / (sizeof(std::int64_t) * 16);
      const int group =
          group_size_for(setup.device(), std::clamp(static_cast<int>(vectors_that_fit), 1, wanted));
      Program program{source, group};
      if (shuffles) program.option(setup.device().later_language);
      return prepare(node, setup, program.define("COOPERATE", group > 1).define("SHUFFLES", shuffles));
    };
  };
  return {{.name = "subgroups",
           .tuned_for = Processor::Gpu,
           .needs = &ocl::Capabilities::shuffles,
           .prepare = with_group(256, true),
           .is_untried = true},
          {.name = "cooperative", .tuned_for = Processor::Gpu, .prepare = with_group(256)},
          {.name = "serial", .prepare = with_group(1)}};
}

}  // namespace clarinet::ops
