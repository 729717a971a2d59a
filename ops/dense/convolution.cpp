#include "ops/dense/convolution.hpp"

#include <algorithm>

namespace clarinet::ops {
namespace {

Candidate candidate_for(const Method& method, Lowering lowering) {
  const auto fits = [method, lowering](const NodeView& node, const ocl::DeviceInfo& device) {
    const std::vector<Convolution> problems = lowering.convolutions(node);
    return !problems.empty() && std::ranges::all_of(problems, [&](const Convolution& problem) {
      return method.fits(problem, device);
    });
  };
  const auto wishes = [method, lowering](const NodeView& node) {
    const std::size_t rank = node.output().shape.size();
    Wishes result{.output = Arrangement::with_inner(checked_axis(lowering.channel_axis, rank), rank)};
    for (const Convolution& problem : lowering.convolutions(node)) {
      if (std::optional<Need> need = method.need(problem)) {
        need->inner_axis = checked_axis(lowering.channel_axis, node.input(0).shape.size());
        result.inputs = {*need};
      }
    }
    return result;
  };
  const auto prepare = [method, lowering](const NodeView& node, Setup& setup) -> Kernel {
    std::vector<ConvolutionKernel> kernels;
    for (const Convolution& problem : lowering.convolutions(node))
      kernels.push_back(method.prepare(problem, setup));
    return [kernels, lowering](const NodeView& planned, PlanRecorder& recorder) {
      const std::vector<Convolution> problems = lowering.convolutions(planned);
      for (std::size_t i = 0; i < kernels.size(); ++i) {
        if (problems[i].pixels() == 0) continue;
        kernels[i](problems[i], recorder);
        for (const Convolution* each = &problems[i]; each != nullptr; each = each->producer.get()) {
          Dims factors{each->filters.shape().begin() + Convolution::Group, each->filters.shape().end()};
          factors.push_back(each->pixels());
          recorder.count_products(factors);
        }
      }
    };
  };
  const auto takes_producer = [method, lowering](const NodeView& node, const NodeView& producer) {
    return method.takes_producer != nullptr && node.node().op.AsConv() != nullptr &&
           producer.node().op.AsConv() != nullptr &&
           method.takes_producer(lowering.convolutions(node)[0], lowering.convolutions(producer)[0]);
  };
  return {method.name, method.tier, fits, wishes, prepare, method.variants, takes_producer};
}

}  // namespace

bool Convolution::is_pointwise() const {
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    const WindowAxis& along = window[axis];
    return along.taps == 1 && along.stride == 1 && along.pad_start == 0 &&
           input.shape()[2 + axis] == target.shape()[2 + axis];
  });
}

Dims Convolution::geometry() const {
  const auto& [y, x] = window;
  return {y.taps,      x.taps,      y.stride,     x.stride,      y.dilation,    x.dilation,
          y.pad_start, x.pad_start, count(Group), count(Filter), count(Channel)};
}

std::vector<Candidate> dense_candidates(Lowering lowering) {
  std::vector<Candidate> candidates;
  for (const Method& method : {depthwise_method(), hopper_method(), mma_method(), tiled_method(),
                               blocked_method(), direct_method()}) {
    candidates.push_back(candidate_for(method, lowering));
  }
  return candidates;
}

std::optional<Need> prefers_channels_last(const Convolution& /*problem*/) { return Need{.required = false}; }

PackedFilters::PackedFilters(const Convolution& problem, Setup& setup, const ocl::KernelSource& source,
                             Walk walk, Describe describe)
    : describe_{std::move(describe)},
      kernel_{job_program(source, setup), describe_(problem), std::move(walk), setup} {
  if (problem.constant_filters) constant_ = get(problem, setup.at_load());
}

PackedFilters PackedFilters::in_blocks(const Convolution& problem, Setup& setup, std::int64_t block,
                                       int lanes, int channel_step) {
  const auto describe = [block, channel_step](const Convolution& planned) {
    const Layout source =
        planned.filters.layout.split(Convolution::Filter, block).picked({0, 1, 2, 3, 6, 7, 5, 4});
    Dims shape = source.shape;
    shape[6] = round_up(shape[6], channel_step);
    return Job{.inputs = {{"SRC", planned.filters.viewed(source)}},
               .target = packed_target(planned, shape),
               .parameters = {planned.count(Convolution::Filter)}};
  };
  return {problem, setup, kernels::pack_blocks, {{7, 6, 5, 4, 3, 2, 1, 0}, lanes}, describe};
}

Target PackedFilters::packed_target(const Convolution& problem, const Dims& shape) {
  return {{.dtype = dtype_for(problem),
           .layout = Layout::row_major(shape),
           .narrowed = problem.in_half && problem.filters.dtype == DType::F32}};
}

DeviceTensor PackedFilters::get(const Convolution& problem, Recorder& recorder) const {
  if (constant_) return *constant_;
  Job job = describe_(problem);
  job.target.output.memory = recorder.scratch(job.target.output.dtype, job.target.shape()).memory;
  kernel_.record(job, recorder);
  return job.target.output;
}

std::vector<int> variants_to_build(std::vector<int> allowed, const Convolution& problem, const Setup& setup,
                                   const std::function<int(const std::vector<int>&)>& choose) {
  if (const auto forced = setup.forced_variant(); forced && std::ranges::count(allowed, *forced) > 0)
    return {*forced};
  return problem.pixels().fixed() && problem.pixels() != 0 ? std::vector{choose(allowed)}
                                                           : std::move(allowed);
}

}  // namespace clarinet::ops
