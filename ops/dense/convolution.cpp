#include "ops/dense/convolution.hpp"

#include <algorithm>

namespace clarinet::ops {
namespace {

KernelFamily lowered(const DenseFamily& family, Lowering lowering) {
  const auto fits = [family, lowering](const NodeView& node, const ocl::DeviceInfo& device) {
    const std::vector<Convolution> problems = lowering.convolutions(node);
    return !problems.empty() && std::ranges::all_of(problems, [&](const Convolution& problem) {
      return !family.fits || family.fits(problem, device);
    });
  };
  const auto layouts = [family, lowering](const NodeView& node) {
    const std::size_t rank = node.output().shape.size();
    LayoutRequest result{.output = Arrangement::with_inner(checked_axis(lowering.channel_axis, rank), rank)};
    for (const Convolution& problem : lowering.convolutions(node)) {
      for (InputLayout& input : family.layouts(problem).inputs) {
        input.inner_axis = checked_axis(lowering.channel_axis, node.input(0).shape.size());
        result.inputs = {input};
      }
    }
    return result;
  };
  const auto prepare = [family, lowering](const NodeView& node, Setup& setup) -> Kernel {
    std::vector<Run<Convolution>> kernels;
    for (Convolution& problem : lowering.convolutions(node)) {
      problem.packings = std::make_shared<decltype(problem.packings)::element_type>();
      kernels.push_back(family.prepare(problem, setup));
    }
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
  const auto takes_producer = [family, lowering](const NodeView& node, const NodeView& producer) {
    if (const schema::NormalizeDef* norm = producer.node().op.AsNormalize()) {
      return node.node().has_folded_norm && family.takes_producer &&
             family.takes_producer(lowering.convolutions(node)[0],
                                   {.input = producer.input(0).device, .norm = *norm});
    }
    return lowering.fuses && family.takes_producer && producer.node().op.type == node.node().op.type &&
           family.takes_producer(lowering.convolutions(node)[0], lowering.convolutions(producer)[0]);
  };
  return {family.name, family.tuned_for, family.needs, fits, layouts, prepare, takes_producer};
}

}  // namespace

bool Convolution::is_pointwise() const {
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    const WindowAxis& along = window[axis];
    return along.taps == 1 && along.stride == 1 && along.pad_start == 0 &&
           input.shape()[2 + axis] == epilogue.shape()[2 + axis];
  });
}

Geometry Convolution::geometry() const {
  const auto& [y, x] = window;
  return {.taps_y = y.taps,
          .taps_x = x.taps,
          .stride_y = y.stride,
          .stride_x = x.stride,
          .dilation_y = y.dilation,
          .dilation_x = x.dilation,
          .pad_y = y.pad_start,
          .pad_x = x.pad_start,
          .groups = count(Group),
          .filters = count(Filter),
          .channels = count(Channel),
          .pad_value = pad_value};
}

DeviceTensor Convolution::padding_pixel(Setup& setup) const {
  Tensor pixel{input.dtype, {count(Channel)}};
  if (pad_value != 0) std::ranges::fill(pixel.values<std::int8_t>(), pad_value);
  return setup.constant(pixel);
}

std::vector<KernelFamily> dense_kernels(Lowering lowering) {
  std::vector<KernelFamily> families;
  for (const auto make : {depthwise_family, first_layer_family, few_channels_family, tensor_core_family,
                          tiled_family, blocked_family, direct_family})
    families.push_back(lowered(make(), lowering));
  return families;
}

PackedFilters::PackedFilters(const Convolution& problem, Setup& setup, const Program& program, Walk walk,
                             Describe describe)
    : describe_{std::move(describe)},
      kernel_{problem.constant_filters ? Program{program}.alone() : program, describe_(problem),
              std::move(walk), setup} {
  if (problem.constant_filters) constant_ = get(problem, setup.at_load());
}

PackedFilters PackedFilters::in_blocks(const Convolution& problem, Setup& setup, const Blocks& blocks) {
  const std::string key = fmt::format("{} {} {} {} {}", blocks.filters, blocks.channel_step,
                                      blocks.interleaved, blocks.matrix_unit, problem.winograd_side);
  if (const auto known = problem.packings->find(key); known != problem.packings->end()) return known->second;
  const auto describe = [blocks](const Convolution& planned) {
    const Layout source =
        planned.filters.layout.split(Convolution::Filter, blocks.filters).picked({0, 1, 2, 3, 6, 7, 5, 4});
    Dims shape = source.shape;
    std::tie(shape[4], shape[5]) = std::pair{planned.window[0].taps, planned.window[1].taps};
    shape[6] = floor_div(round_up(shape[6], blocks.channel_step), blocks.interleaved);
    shape[7] = shape[7] * blocks.interleaved;
    return Job{.inputs = {{"SRC", planned.filters.viewed(source)}},
               .epilogue = packed_output(planned, shape),
               .parameters = Int{planned.count(Convolution::Filter)},
               .in_floats = true};
  };
  Program program = job_program(kernels::pack_blocks, setup);
  program.define("INTERLEAVED", blocks.interleaved).define("SIDE", problem.winograd_side);
  if (!blocks.matrix_unit.empty()) program.define("MATRIX_UNIT", blocks.matrix_unit);
  const Walk walk{{7, 6, 5, 4, 3, 2, 1, 0}, blocks.interleaved > 1 ? 1 : blocks.lanes};
  return problem.packings->try_emplace(key, problem, setup, program, walk, describe).first->second;
}

Epilogue PackedFilters::packed_output(const Convolution& problem, const Dims& shape) {
  return {{.dtype = problem.numerics.weights,
           .layout = Layout::row_major(shape),
           .narrowed = problem.numerics.weights == DType::F16 && problem.filters.dtype == DType::F32}};
}

Run<Convolution> PackedFilters::before(Run<Convolution> run) const {
  return [self = *this, run = std::move(run)](Convolution problem, PlanRecorder& recorder) {
    problem.packed = self.get(problem, recorder);
    run(problem, recorder);
  };
}

DeviceTensor PackedFilters::get(const Convolution& problem, Recorder& recorder) const {
  if (constant_) return *constant_;
  Job job = describe_(problem);
  job.epilogue.output.memory = recorder.scratch(job.epilogue.output.dtype, job.epilogue.shape()).memory;
  kernel_.record(job, recorder);
  return job.epilogue.output;
}

}  // namespace clarinet::ops
