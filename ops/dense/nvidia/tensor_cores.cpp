#include "ops/dense/nvidia/tensor_cores.hpp"

#include <algorithm>
#include <cmath>

#include "ops/dense/depthwise.hpp"

namespace clarinet::ops {
namespace tensor_cores {
namespace {

using enum Convolution::FilterAxis;

constexpr std::int64_t most_merged_groups = 32;

/// For each edge, how many of the taps can lie past it, plus one.
Shape border_counts(const Convolution& problem) {
  Shape counts;
  for (const WindowAxis& axis : problem.window) {
    for (const Dim& pad : {axis.pad_start, axis.pad_end})
      counts.push_back(1 +
                       (pad.fixed() ? std::min(ceil_div(pad.value(), axis.dilation), axis.taps) : axis.taps));
  }
  return counts;
}

bool fits(const Convolution& problem, const ocl::DeviceInfo& /*device*/) {
  constexpr std::int64_t most_borders = 256;
  if (problem.count(Channel) == 0 || problem.repeats_input) return false;
  const GemmShape shape{problem};
  return shape.merged_groups <= most_merged_groups &&
         (!shape.has_borders || element_count(border_counts(problem)) <= most_borders);
}

LayoutRequest layouts(const Convolution& problem) {
  const GemmShape shape{problem};
  if (shape.folded_channels != 0) return {};
  return {{{.alignment = shape.instruction.lanes(), .dtype = problem.numerics.input}}};
}

/// A wide layer computes its input again for each of its tiles of filters, and an expansion is computed about
/// six times over. Unless those are narrow, only a saved launch repays that.
bool takes_producer(const Convolution& problem, const Convolution& producer) {
  constexpr std::int64_t few_pixels = 1024;
  const bool is_small = below(problem.pixels(), few_pixels);
  if (problem.numerics != Numerics::half()) return false;
  const int lanes = MatrixInstruction{problem.numerics}.lanes();
  if (const Layout& rows = producer.input.layout; producer.norm)
    return producer.input.dtype == DType::F16 &&
           rows.has_rows_along(static_cast<int>(rows.shape.size()) - 1, lanes);
  if (!problem.producer)
    return problem.count(Filter) <= (is_small ? 320 : 64) && depthwise::can_be_prologue(problem, producer);
  const auto& [down, across] = problem.producer->window;
  return depthwise::can_share_kernel({&problem, problem.producer.get(), &producer}) &&
         problem.expansion() == nullptr && down.taps <= 3 && across.span() <= 3 && across.stride <= 2 &&
         producer.numerics == problem.numerics && producer.is_pointwise() && producer.count(Group) == 1 &&
         !producer.epilogue.live && producer.input.dtype == problem.numerics.input &&
         producer.input.layout.has_rows_along(1, lanes) && producer.count(Channel) % lanes == 0 &&
         producer.count(Channel) > 0 && producer.count(Channel) <= (is_small ? 64 : 32);
}

PackedFilters border_sums(const GemmShape& form, const Convolution& example, Setup& setup) {
  const Shape counts = border_counts(example);
  const Layout table =
      Layout::row_major({1, 1, counts[0], counts[1], counts[2], counts[3], form.packed_rows()});
  const auto describe = [table](const Convolution& problem) {
    return Job{.inputs = {{"SRC", problem.filters}},
               .epilogue = {{.dtype = DType::I32, .layout = table}},
               .parameters = Int{problem.pad_value}};
  };
  return {example, setup, job_program(kernels::sum_borders, setup), Walk::in_logical_order(7), describe};
}

/// For fold_rows.cl.
Job staging_job(const Convolution& problem, const GemmShape& form) {
  const auto& [y, x] = problem.window;
  const Dims& input = problem.input.shape();
  const Dims& output = problem.epilogue.shape();
  const std::int64_t channels = form.folded_channels * form.folded_rows;
  const bool folds_rows = form.folded_rows > 1;
  const Dims shape{input[0], channels, folds_rows ? output[2] + form.taps_y - 1 : input[2],
                   round_up((output[3] - 1) * x.stride + x.taps, form.instruction.lanes() / channels)};
  const DeviceTensor staged{
      .dtype = problem.numerics.input,
      .layout = Layout::dense(shape, Arrangement::of(Format::Byxf, 4)),
      .narrowed = problem.input.dtype == DType::F32 && problem.numerics.input == DType::F16};
  return {.inputs = {{"SRC", problem.input}},
          .epilogue = {.output = staged, .live = problem.epilogue.live},
          .parameters =
              FoldPadding{.x = x.pad_start, .y = folds_rows ? y.pad_start : 0, .value = problem.pad_value},
          .in_floats = true};
}

/// The staged input as one pixel for each output column. Neighbouring pixels overlap.
Convolution over_folded_rows(Convolution problem, const GemmShape& form, const DeviceTensor& staged) {
  problem.input =
      staged.viewed(staged.layout.sliced(3, 0, problem.epilogue.shape()[3], problem.window[1].stride));
  problem.input.layout.shape[1] = form.group_channels;
  problem.window[1] = {};
  if (form.folded_rows > 1) problem.window[0] = {.taps = form.taps_y};
  return problem;
}

/// A pointwise convolution with all its pixels in one row, which no patch fits badly. Empty if a layout
/// forbids it.
std::optional<Convolution> in_one_row(Convolution problem) {
  bool possible = problem.is_pointwise() && problem.sets() == 1 && !problem.producer &&
                  std::ranges::none_of(problem.epilogue.steps,
                                       [](const auto& bound) { return bound.step.upsample_log2 > 0; });
  const Dim pixels = problem.pixels();
  const auto flatten = [&](const Layout& layout) {
    const std::optional<Layout> row = layout.picked({0, 2, 3}).reshaped({pixels});
    possible = possible && row;
    // With a pitch on its axes of size 1 too, it shares its programs with the layers that keep their rows.
    return row ? Layout{{1, layout.shape[1], 1, pixels},
                        {row->pitches[0], layout.pitches[1], row->pitches[0], row->pitches[0]},
                        layout.offset}
               : layout;
  };
  if (possible) {
    if (auto& live = problem.epilogue.live) {
      for (int axis = std::max(live->axis, 1) + 1; axis < 4; ++axis)
        live->scale = live->scale * problem.epilogue.shape()[axis];
      live->axis = 3;
    }
    problem.input.layout = flatten(problem.input.layout);
    problem.epilogue = problem.epilogue.viewed(flatten);
  }
  return possible ? std::optional{std::move(problem)} : std::nullopt;
}

Run<Convolution> prepare(const Convolution& original, Setup& setup) {
  Gemm example{original, GemmShape{original}};
  std::optional<JobKernel> staging;
  const std::optional<Convolution> row = in_one_row(original);
  if (const std::int64_t channels = example.shape.folded_channels; channels != 0) {
    const Job job = staging_job(original, example.shape);
    staging.emplace(job_program(kernels::fold_rows, setup).define("CHANNELS", channels), job,
                    Walk{{1, 3, 2, 0}, static_cast<int>(job.epilogue.shape()[1].value())}, setup);
    example = {over_folded_rows(original, example.shape, job.epilogue.output), example.shape};
  } else if (row) {
    example = {*row, example.shape};
  }
  example.in_chain = setup.is_chained();
  const Run<Gemm> run = choose(variants(), example, example.is_sized(), setup);
  const GemmShape shape = example.shape;
  const PackedFilters filters = packed_as(shape, original, setup);
  std::optional<PackedFilters> expansion;
  if (original.expansion() != nullptr) {
    GemmShape own{*original.expansion()};
    own.result_lanes = shape.instruction.lanes();
    expansion = packed_as(own, *original.expansion(), setup);
  }
  std::optional<PackedFilters> borders;
  if (shape.has_borders) borders = border_sums(shape, original, setup);
  const auto run_packed = [=, one_row = row.has_value(), in_chain = example.in_chain](
                              Convolution problem, PlanRecorder& recorder) {
    if (expansion) problem.expansion()->packed = expansion->get(*problem.expansion(), recorder);
    const DeviceTensor sums = borders ? borders->get(problem, recorder) : DeviceTensor{};
    if (staging) {
      Job job = staging_job(problem, shape);
      job.epilogue.output.memory = recorder.scratch(problem.numerics.input, job.epilogue.shape()).memory;
      staging->record(job, recorder);
      problem = over_folded_rows(problem, shape, job.epilogue.output);
    }
    run({one_row ? in_one_row(problem).value_or(problem) : problem, shape, in_chain, sums}, recorder);
  };
  return depthwise::with_packed_prologue(original, setup, filters.before(run_packed));
}

}  // namespace

PackedFilters packed_as(const GemmShape& form, const Convolution& example, Setup& setup) {
  const auto describe = [form](const Convolution& problem) {
    const Dims& sets = problem.filters.shape();
    return Job{
        .inputs = {{"SRC", problem.filters}},
        .epilogue = PackedFilters::packed_output(
            problem, {sets[SetN], sets[SetY], form.chunks(), form.taps_y, form.taps_x * form.planes,
                      form.packed_rows(), form.chunk()}),
        .parameters = Packing{form.merged_groups, form.folded_channels, form.folded_rows, form.result_lanes},
        .in_floats = true};
  };
  Program program = job_program(kernels::pack_swizzled, setup);
  return {example, setup, form.instruction.define(program).define("PLANES", form.planes),
          Walk{{6, 5, 4, 3, 2, 1, 0}, form.instruction.lanes()}, describe};
}

const std::vector<Variant<Gemm>>& variants() {
  static const auto table = [] {
    std::vector<Variant<Gemm>> rows;
    add_hopper_variants(rows);
    add_mma_variants(rows);
    return rows;
  }();
  return table;
}

GemmShape::GemmShape(const Convolution& problem)
    : instruction{problem.numerics}, taps_y{problem.count(TapY)}, taps_x{problem.count(TapX)} {
  const int lanes = instruction.lanes();
  const auto fills_blocks = [&] {
    return problem.count(Group) % merged_groups == 0 &&
           merged_groups * problem.count(Filter) % filter_block == 0 &&
           merged_groups * problem.count(Channel) % lanes == 0;
  };
  while (merged_groups < problem.count(Group) && !fills_blocks()) ++merged_groups;
  groups = problem.count(Group) / merged_groups;
  group_filters = merged_groups * problem.count(Filter);
  group_channels = merged_groups * problem.count(Channel);
  const auto& [y, x] = problem.window;
  if (problem.count(Group) == 1 && group_channels <= lanes && x.taps > 1 && x.dilation == 1) {
    folded_channels = group_channels <= lanes / 2 && x.stride % 2 == 0 ? lanes / 2 : lanes;
    if (folded_channels < lanes && y.stride == 2 && y.dilation == 1) folded_rows = 2;
    // A photo's bytes would fill only three of eight lanes.
    if (folded_rows == 2 && problem.numerics.input_bytes() == 1 && group_channels <= 4) folded_channels = 4;
    taps_y = ceil_div(taps_y, folded_rows);
    group_channels = folded_channels * folded_rows * std::exchange(taps_x, 1);
  }
  has_borders = problem.pad_value != 0 && folded_rows == 1 && element_count(border_counts(problem)) > 1;
  if (problem.producer) return;
  const DeviceTensor& output = problem.epilogue.output;
  result_lanes =
      std::min(result_lanes, static_cast<int>(MatrixInstruction::vector_bytes / size_of(output.dtype)));
  while (result_lanes > 1 && !output.layout.has_rows_along(1, result_lanes)) result_lanes /= 2;
}

Fit GemmShape::fit(int tile_filters) const {
  return groups > 1 ? fit_if(group_filters % tile_filters == 0)
                    : fit_if(true, tile_filters < 2 * packed_rows());
}

Program& Gemm::define(Program& program, int tile_filters) const {
  return shape.instruction.define(program)
      .lanes({1, shape.result_lanes})
      .epilogue(epilogue)
      .define("CHUNK", shape.chunk())
      .define("PLANES", shape.planes)
      .define("HAS_BORDERS", shape.has_borders)
      .define("NORM", !norm       ? "NO_NORM"
                      : norm->rms ? "RMS_NORM"
                                  : "LAYER_NORM")
      .define("INTEGER_MATH", epilogue.needs_integers(numerics.input))
      // Each different task takes half a second to link.
      .define("WHOLE_TILES", !in_chain && epilogue.shape()[1].multiple_of(tile_filters));
}

Geometry Gemm::gemm_geometry() const {
  Geometry merged = geometry();
  std::tie(merged.groups, merged.filters, merged.channels) =
      std::tuple{shape.groups, shape.group_filters, shape.group_channels};
  return merged;
}

Launch&& Gemm::pass_epilogue(Launch& launch) const {
  if (shape.has_borders) {
    Borders borders{.height = input.shape()[2], .width = input.shape()[3]};
    std::ranges::copy_n(border_sums.layout.pitches.begin() + 2, 4, std::begin(borders.pitch));
    launch.read_flat(border_sums).pass(borders);
  }
  return epilogue.pass_to(launch);
}

double Gemm::result_bytes() const {
  std::size_t bytes = size_of(epilogue.output.dtype);
  for (const auto& [step, operand] : epilogue.steps) {
    if (operand && operand->layout.pitches[3] != 0) bytes += size_of(operand->dtype);
  }
  return static_cast<double>(bytes);
}

double Gemm::memory_bytes() const {
  return results() *
         (result_bytes() + numerics.input_bytes() * real(shape.group_channels) / real(shape.group_filters));
}

double overlapped(std::initializer_list<double> times) {
  double cubes = 0;
  for (const double time : times) cubes += time * time * time;
  return std::cbrt(cubes);
}

}  // namespace tensor_cores

DenseFamily tensor_core_family() {
  using namespace tensor_cores;
  return {"tensor_cores", Processor::Any, &ocl::Capabilities::mma_sync, fits, layouts,
          prepare,        takes_producer};
}

}  // namespace clarinet::ops
