#include <algorithm>
#include <bit>

#include "ops/dense/hopper_tiles.hpp"
#include "ops/pad/pad.hpp"

namespace clarinet::ops {
namespace {

using enum Convolution::FilterAxis;
using hopper::Tile;

/// The copy engine wants rows at multiples of 16 bytes, and the epilogue's vectors are as long.
constexpr int lanes = 8;
constexpr int filter_block = 32;
constexpr std::int64_t most_merged_groups = 32;

/// How a convolution is put to the tensor cores. It depends on no size that changes between runs.
struct Form {
  /// Small groups are merged, with zeros between them, until they fill whole blocks.
  std::int64_t merged_groups = 1;
  /// With few channels, a row of the window is read as one long pixel from a padded copy of the input.
  /// This is that copy's channel count, or 0.
  std::int64_t folded_channels = 0;
  std::int64_t groups = 1;
  std::int64_t group_filters = 0;
  std::int64_t group_channels = 0;
  std::int64_t taps_x = 1;
  int chunk = 64;

  explicit Form(const Convolution& problem) : taps_x{problem.count(TapX)} {
    const auto fills_blocks = [&] {
      return problem.count(Group) % merged_groups == 0 &&
             merged_groups * problem.count(Filter) % filter_block == 0 &&
             merged_groups * problem.count(Channel) % lanes == 0;
    };
    while (merged_groups < problem.count(Group) && !fills_blocks()) ++merged_groups;
    groups = problem.count(Group) / merged_groups;
    group_filters = merged_groups * problem.count(Filter);
    group_channels = merged_groups * problem.count(Channel);
    const WindowAxis& x = problem.window[1];
    if (problem.count(Group) == 1 && group_channels <= lanes && x.taps > 1 && x.dilation == 1) {
      folded_channels = group_channels <= lanes / 2 && x.stride % 2 == 0 ? lanes / 2 : lanes;
      group_channels = folded_channels * std::exchange(taps_x, 1);
    }
    chunk = static_cast<int>(std::clamp<std::uint64_t>(std::bit_ceil<std::uint64_t>(group_channels), 16, 64));
  }

  std::int64_t chunks() const { return ceil_div(group_channels, chunk).value(); }
  std::int64_t packed_rows() const { return round_up(groups * group_filters, filter_block).value(); }
  std::int64_t steps(const Convolution& problem) const { return problem.count(TapY) * taps_x * chunks(); }
};

bool fits(const Convolution& problem, const ocl::DeviceInfo& /*device*/) {
  return problem.in_half && problem.count(Channel) > 0 && !problem.repeats_input &&
         Form{problem}.merged_groups <= most_merged_groups;
}

std::optional<Need> need(const Convolution& problem) {
  if (Form{problem}.folded_channels != 0) return std::nullopt;
  return Need{.alignment = lanes, .dtype = DType::F16};
}

Job packing_job(const Convolution& problem) {
  const Form form{problem};
  const Dims& sets = problem.filters.shape();
  return {.inputs = {{"SRC", problem.filters}},
          .target =
              PackedFilters::packed_target(problem, {sets[SetN], sets[SetY], problem.count(TapY), form.taps_x,
                                                     form.chunks(), form.packed_rows(), form.chunk}),
          .parameters = {form.merged_groups, form.folded_channels}};
}

/// Copies the input to channels-last halves, with the padding of its rows written out.
Job staging_job(const Convolution& problem, const Form& form) {
  const WindowAxis& x = problem.window[1];
  const Dims& input = problem.input.shape();
  const Dim width =
      round_up((problem.target.shape()[3] - 1) * x.stride + x.taps, lanes / form.folded_channels);
  const DeviceTensor staged{.dtype = DType::F16,
                            .layout = Layout::dense({input[0], form.folded_channels, input[2], width},
                                                    Arrangement::of(Format::Byxf, 4)),
                            .narrowed = problem.input.dtype == DType::F32};
  return {.inputs = {{"SRC", problem.input}},
          .target = {.output = staged, .live = problem.target.live},
          .parameters = {0, 0, 0, x.pad_start}};
}

/// The staged input as one pixel for each output column. Neighbouring pixels overlap.
Convolution over_folded_rows(Convolution problem, const Form& form, const DeviceTensor& staged) {
  problem.input =
      staged.viewed(staged.layout.sliced(3, 0, problem.target.shape()[3], problem.window[1].stride));
  problem.input.layout.shape[1] = form.group_channels;
  problem.window[1] = {};
  return problem;
}

/// A pointwise convolution with all its pixels in one row, which no patch fits badly. Empty if a layout
/// forbids it.
std::optional<Convolution> in_one_row(Convolution problem) {
  const auto is_pointwise = [&](int axis) {
    const WindowAxis& along = problem.window[axis];
    return along.taps == 1 && along.stride == 1 && along.pad_start == 0 &&
           problem.input.shape()[2 + axis] == problem.target.shape()[2 + axis];
  };
  bool possible = is_pointwise(0) && is_pointwise(1) && problem.sets() == 1;
  const Dim pixels = problem.pixels();
  const auto flatten = [&](const Layout& layout) {
    const std::optional<Layout> row = layout.picked({0, 2, 3}).reshaped({pixels});
    possible = possible && row;
    return row ? Layout{{1, layout.shape[1], 1, pixels},
                        {0, layout.pitches[1], 0, row->pitches[0]},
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

std::vector<int> tiles_for(const Form& form, const Setup& setup) {
  std::vector<int> allowed;
  for (int i = 0; i < std::ssize(hopper::tiles()); ++i) {
    const int filters = hopper::tiles()[i].filters;
    const bool mostly_used = filters < 2 * form.packed_rows() || setup.forced_variant();
    if (form.groups > 1 ? form.group_filters % filters == 0 : mostly_used) allowed.push_back(i);
  }
  return allowed;
}

ProgramId program_for(const Tile& tile, const Form& form, const Target& target, Setup& setup) {
  return Program{kernels::hopper, tile.group_size()}
      .define("WARPGROUPS", tile.warpgroups)
      .define("TILE_FILTERS", tile.filters)
      .define("CHUNK", form.chunk)
      .define("STAGES", tile.stages(form.chunk))
      .option(fmt::format("-cl-nv-maxrregcount={}", tile.registers()))
      .lanes({1, lanes})
      .target(target)
      .add_to(setup);
}

/// For the Boxes of hopper_describe.cl.
Dims boxes_of(const Convolution& problem, const hopper::Patch& patch, int chunk) {
  const Layout input = problem.input.layout.picked({1, 3, 2, 0});
  const auto step = [](const WindowAxis& axis) {
    return axis.stride > hopper::largest_step ? 1 : axis.stride;
  };
  const std::int64_t step_y = step(problem.window[0]);
  const std::int64_t step_x = step(problem.window[1]);
  Dims boxes = input.shape;
  for (int axis = 0; axis < 4; ++axis) boxes.push_back(input.shape[axis] == 1 ? lanes : input.pitches[axis]);
  boxes.insert(boxes.end(), {chunk, patch.x * step_x, patch.y * step_y, patch.n, 1, step_x, step_y, 1});
  return boxes;
}

class HopperKernel {
 public:
  HopperKernel(const Convolution& original, Setup& setup)
      : form_{original},
        compute_units_{setup.device().compute_units},
        packed_{original, setup, kernels::hopper_pack, {{6, 5, 4, 3, 2, 1, 0}, lanes}, packing_job},
        describe_{Program{kernels::hopper_describe, 1}.add_to(setup)} {
    Convolution problem = original;
    if (form_.folded_channels != 0) {
      const Job job = staging_job(problem, form_);
      staging_.emplace(pad_program(setup, schema::PadMode::Constant, false), job,
                       Walk{{1, 3, 2, 0}, static_cast<int>(form_.folded_channels)}, setup);
      problem = over_folded_rows(problem, form_, job.target.output);
    } else if (const std::optional<Convolution> row = in_one_row(problem)) {
      problem = *row;
      one_row_ = true;
    }
    variants_ = variants_to_build(tiles_for(form_, setup), problem, setup,
                                  [&](const std::vector<int>& allowed) { return fastest(problem, allowed); });
    for (const int variant : variants_) {
      programs_[variant] = program_for(hopper::tiles()[variant], form_, problem.target, setup);
    }
  }

  void operator()(const Convolution& original, PlanRecorder& recorder) const {
    const DeviceTensor filters = packed_.get(original, recorder);
    Convolution problem = one_row_ ? in_one_row(original).value_or(original) : original;
    if (staging_) {
      Job job = staging_job(problem, form_);
      job.target.output.memory = recorder.scratch(DType::F16, job.target.shape()).memory;
      staging_->record(job, recorder);
      problem = over_folded_rows(problem, form_, job.target.output);
    }
    const int variant = fastest(problem, variants_);
    const Tile& tile = hopper::tiles()[variant];
    const hopper::Patch patch = hopper::best_patch(problem, tile.rows());

    const DeviceTensor descriptor = recorder.once().scratch(DType::I32, {32});
    Launch describe{describe_, 1};
    describe.write_flat(descriptor).read_flat(problem.input).integers(boxes_of(problem, patch, form_.chunk));
    recorder.once().launch(std::move(describe));

    const Dims& output = problem.target.shape();
    const Dim filter_tiles = ceil_div(output[1], tile.filters);
    const Dim tiles = filter_tiles * patch.count;
    Dims geometry = problem.geometry();
    std::ranges::copy(Dims{form_.groups, form_.group_filters, form_.group_channels}, geometry.end() - 3);
    const Dim set_pitch = problem.sets() == 1 ? 0 : filters.layout.pitches[SetY];
    Launch launch{programs_.at(variant), min(tiles, std::int64_t{compute_units_} * tile.resident).value()};
    launch.read_flat(descriptor).read_flat(problem.input).read_flat(filters).integers(geometry);
    launch.integers({patch.x, patch.y, patch.n, ceil_div(output[3], patch.x), ceil_div(output[2], patch.y),
                     filter_tiles, tiles, form_.chunks(), form_.packed_rows(), set_pitch});
    problem.target.pass_to(launch);
    recorder.launch(std::move(launch));
  }

 private:
  int fastest(const Convolution& problem, const std::vector<int>& allowed) const {
    if (allowed.size() == 1) return allowed[0];
    return hopper::fastest_tile(problem, form_.steps(problem), form_.chunk, allowed, compute_units_);
  }

  Form form_;
  int compute_units_;
  PackedFilters packed_;
  ProgramId describe_;
  std::optional<JobKernel> staging_;
  bool one_row_ = false;
  std::vector<int> variants_;
  std::map<int, ProgramId> programs_;
};

}  // namespace

Method hopper_method() {
  const auto prepare = [](const Convolution& problem, Setup& setup) -> ConvolutionKernel {
    return HopperKernel{problem, setup};
  };
  return {"hopper", Tier::Hopper, fits, need, prepare, static_cast<int>(hopper::tiles().size())};
}

}  // namespace clarinet::ops
