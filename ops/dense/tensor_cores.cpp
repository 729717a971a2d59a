#include "ops/dense/tensor_cores.hpp"

#include <algorithm>
#include <cmath>

#include "ops/dense/depthwise.hpp"

namespace clarinet::ops {
namespace tensor_cores {
namespace {

using enum Convolution::FilterAxis;

constexpr std::int64_t most_merged_groups = 32;

bool fits(const Convolution& problem, const ocl::DeviceInfo& /*device*/) {
  return problem.in_half && problem.count(Channel) > 0 && !problem.repeats_input &&
         Form{problem}.merged_groups <= most_merged_groups;
}

std::optional<Need> need(const Convolution& problem) {
  if (Form{problem}.folded_channels != 0) return std::nullopt;
  return Need{.alignment = lanes, .dtype = DType::F16};
}

/// A wide layer computes its input again for each of its tiles of filters, and an expansion is computed about
/// six times over. Unless those are narrow, only a saved launch repays that.
bool takes_producer(const Convolution& problem, const Convolution& producer) {
  constexpr std::int64_t few_pixels = 1024;
  const bool is_small = below(problem.pixels(), few_pixels);
  if (!problem.producer)
    return problem.count(Filter) <= (is_small ? 320 : 64) && Depthwise::can_run_inside(problem, producer);
  const auto& [down, across] = problem.producer->window;
  return problem.expansion() == nullptr && down.taps <= 3 && across.span() <= 3 && across.stride <= 2 &&
         producer.in_half && producer.is_pointwise() && producer.count(Group) == 1 && !producer.target.live &&
         producer.input.dtype == DType::F16 && producer.input.layout.has_rows_along(1, lanes) &&
         producer.count(Channel) % lanes == 0 && producer.count(Channel) > 0 &&
         producer.count(Channel) <= (is_small ? 64 : 32);
}

Job packing_job(const Convolution& problem, const Form& form) {
  const Dims& sets = problem.filters.shape();
  return {.inputs = {{"SRC", problem.filters}},
          .target = PackedFilters::packed_target(problem, {sets[SetN], sets[SetY], form.chunks(), form.taps_y,
                                                           form.taps_x, form.packed_rows(), form.chunk}),
          .parameters = {form.merged_groups, form.folded_channels, form.folded_rows, form.result_lanes}};
}

PackedFilters packed_as(const Form& form, const Convolution& problem, Setup& setup) {
  return {problem, setup, kernels::pack_swizzled, Walk{{6, 5, 4, 3, 2, 1, 0}, lanes},
          [form](const Convolution& given) { return packing_job(given, form); }};
}

/// For fold_rows.cl.
Job staging_job(const Convolution& problem, const Form& form) {
  const auto& [y, x] = problem.window;
  const Dims& input = problem.input.shape();
  const Dims& output = problem.target.shape();
  const std::int64_t channels = form.folded_channels * form.folded_rows;
  const bool folds_rows = form.folded_rows > 1;
  const Dims shape{input[0], channels, folds_rows ? output[2] + form.taps_y - 1 : input[2],
                   round_up((output[3] - 1) * x.stride + x.taps, lanes / channels)};
  const DeviceTensor staged{.dtype = DType::F16,
                            .layout = Layout::dense(shape, Arrangement::of(Format::Byxf, 4)),
                            .narrowed = problem.input.dtype == DType::F32};
  return {.inputs = {{"SRC", problem.input}},
          .target = {.output = staged, .live = problem.target.live},
          .parameters = {x.pad_start, folds_rows ? y.pad_start : 0}};
}

/// The staged input as one pixel for each output column. Neighbouring pixels overlap.
Convolution over_folded_rows(Convolution problem, const Form& form, const DeviceTensor& staged) {
  problem.input =
      staged.viewed(staged.layout.sliced(3, 0, problem.target.shape()[3], problem.window[1].stride));
  problem.input.layout.shape[1] = form.group_channels;
  problem.window[1] = {};
  if (form.folded_rows > 1) problem.window[0] = {.taps = form.taps_y};
  return problem;
}

/// A pointwise convolution with all its pixels in one row, which no patch fits badly. Empty if a layout
/// forbids it.
std::optional<Convolution> in_one_row(Convolution problem) {
  bool possible =
      problem.is_pointwise() && problem.sets() == 1 && !problem.producer &&
      std::ranges::none_of(problem.target.steps, [](const auto& bound) { return bound.step.doublings > 0; });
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
    if (auto& live = problem.target.live) {
      for (int axis = std::max(live->axis, 1) + 1; axis < 4; ++axis)
        live->scale = live->scale * problem.target.shape()[axis];
      live->axis = 3;
    }
    problem.input.layout = flatten(problem.input.layout);
    problem.target = problem.target.viewed(flatten);
  }
  return possible ? std::optional{std::move(problem)} : std::nullopt;
}

const std::vector<Variant>& variants_of(Tier tier) {
  static const std::vector<Variant> mma = mma_variants(false);
  static const std::vector<Variant> hopper = [] {
    std::vector<Variant> all = hopper_variants();
    std::ranges::move(mma_variants(true), std::back_inserter(all));
    return all;
  }();
  return tier == Tier::Hopper ? hopper : mma;
}

class TensorCoreKernel {
 public:
  TensorCoreKernel(const Convolution& original, Setup& setup, Tier tier)
      : variants_{variants_of(tier)}, form_{original}, compute_units_{setup.device().compute_units} {
    Convolution problem = original;
    if (problem.producer) depthwise_.emplace(*problem.producer, setup);
    if (form_.folded_channels != 0) {
      const Job job = staging_job(problem, form_);
      staging_.emplace(job_program(kernels::fold_rows, setup).define("CHANNELS", form_.folded_channels), job,
                       Walk{{1, 3, 2, 0}, static_cast<int>(job.target.shape()[1].value())}, setup);
      problem = over_folded_rows(problem, form_, job.target.output);
    } else if (const std::optional<Convolution> row = in_one_row(problem)) {
      problem = *row;
      one_row_ = true;
    }
    for (int i = 0; i < std::ssize(variants_); ++i) {
      if (variants_[i].suits(problem, form_, setup.forced_variant() == i)) built_.push_back(i);
    }
    // Where one variant serves every run, the filters are packed as that one likes them.
    built_ = variants_to_build(built_, problem, setup, [&](const std::vector<int>& allowed) {
      return least(allowed, [&](const Variant& variant) {
        return variant.nanoseconds({problem, Form{original, variant.longest_chunk}, compute_units_});
      });
    });
    form_ = Form{original, variants_[built_[0]].longest_chunk};
    packed_ = packed_as(form_, original, setup);
    if (const Convolution* expansion = problem.expansion()) {
      Form form{*expansion, form_.chunk};
      form.result_lanes = lanes;
      expansion_ = packed_as(form, *expansion, setup);
    }
    for (const int variant : built_) runs_[variant] = variants_[variant].prepare(problem, form_, setup);
  }

  void operator()(const Convolution& original, PlanRecorder& recorder) const {
    Filters filters{packed_->get(original, recorder)};
    if (original.sets() != 1) filters.set_pitch = filters.packed.layout.pitches[SetY];
    if (depthwise_) filters.depthwise = depthwise_->filters(*original.producer, recorder);
    if (expansion_) filters.expansion = expansion_->get(*original.expansion(), recorder);
    Convolution problem = one_row_ ? in_one_row(original).value_or(original) : original;
    if (staging_) {
      Job job = staging_job(problem, form_);
      job.target.output.memory = recorder.scratch(DType::F16, job.target.shape()).memory;
      staging_->record(job, recorder);
      problem = over_folded_rows(problem, form_, job.target.output);
    }
    const Sized sized{problem, form_, compute_units_};
    runs_.at(least(built_, [&](const Variant& variant) { return variant.nanoseconds(sized); }))(
        sized, filters, recorder);
  }

 private:
  int least(const std::vector<int>& allowed, const std::function<double(const Variant&)>& cost) const {
    if (allowed.size() == 1) return allowed[0];
    std::vector<double> costs(allowed.size());
    std::ranges::transform(allowed, costs.begin(), [&](int variant) { return cost(variants_[variant]); });
    return allowed[std::ranges::min_element(costs) - costs.begin()];
  }

  std::span<const Variant> variants_;
  Form form_;
  int compute_units_;
  std::optional<PackedFilters> packed_;
  std::optional<Depthwise> depthwise_;
  std::optional<PackedFilters> expansion_;
  std::optional<JobKernel> staging_;
  bool one_row_ = false;
  std::vector<int> built_;
  std::map<int, Run> runs_;
};

template <Tier tier>
Method method(const char* name) {
  const auto prepare = [](const Convolution& problem, Setup& setup) -> ConvolutionKernel {
    return TensorCoreKernel{problem, setup, tier};
  };
  return {name, tier, fits, need, prepare, static_cast<int>(variants_of(tier).size()), takes_producer};
}

}  // namespace

Form::Form(const Convolution& problem, int longest_chunk)
    : taps_y{problem.count(TapY)}, taps_x{problem.count(TapX)} {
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
    taps_y = pieces(taps_y, folded_rows);
    group_channels = folded_channels * folded_rows * std::exchange(taps_x, 1);
  }
  chunk = group_channels <= 32 ? 32 : longest_chunk;
  if (problem.producer) return;
  const DeviceTensor& output = problem.target.output;
  result_lanes = std::min(lanes, static_cast<int>(16 / size_of(output.dtype)));
  while (result_lanes > 1 && !output.layout.has_rows_along(1, result_lanes)) result_lanes /= 2;
}

bool Form::suits(int tile_filters, bool is_forced) const {
  return groups > 1 ? group_filters % tile_filters == 0 : tile_filters < 2 * packed_rows() || is_forced;
}

Program& Form::define(Program& program, const Target& target, int tile_filters) const {
  return program.lanes({1, result_lanes})
      .target(target)
      .define("CHUNK", chunk)
      .define("WHOLE_TILES", target.shape()[1].multiple_of(tile_filters));
}

Dims Sized::geometry() const {
  Dims words = problem.geometry();
  std::ranges::copy(Dims{form.groups, form.group_filters, form.group_channels}, words.end() - 3);
  return words;
}

double Sized::result_bytes() const {
  std::size_t bytes = size_of(problem.target.output.dtype);
  for (const auto& [step, operand] : problem.target.steps) {
    if (operand && operand->layout.pitches[3] != 0) bytes += size_of(operand->dtype);
  }
  return static_cast<double>(bytes);
}

double Sized::memory_bytes() const {
  return static_cast<double>(element_count(output)) *
         (result_bytes() +
          2 * static_cast<double>(form.group_channels) / static_cast<double>(form.group_filters));
}

int registers_for(int warps) {
  // There are four register files of 512 for each lane, and warps are dealt out among them.
  return std::min(248, 512 / static_cast<int>(pieces(warps, 4)) / 8 * 8);
}

double overlapped(std::initializer_list<double> times) {
  double cubes = 0;
  for (const double time : times) cubes += time * time * time;
  return std::cbrt(cubes);
}

}  // namespace tensor_cores

Method hopper_method() { return tensor_cores::method<Tier::Hopper>("hopper"); }
Method mma_method() { return tensor_cores::method<Tier::Ampere>("mma"); }

}  // namespace clarinet::ops
