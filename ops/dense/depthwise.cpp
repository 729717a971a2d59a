#include "ops/dense/depthwise.hpp"

namespace clarinet::ops {
namespace {

using enum Convolution::FilterAxis;

/// The pixels of a work-item in each variant.
constexpr std::array<int, 2> item_pixels{4, 1};

bool fits(const Convolution& problem, const ocl::DeviceInfo& /*device*/) { return Depthwise::fits(problem); }

/// As [1, channel, tap_y, tap_x].
DeviceTensor as_map(const DeviceTensor& packed) { return packed.picked({Layout::unit_axis, 2, 0, 1}); }

Job packing_job(const Convolution& problem) {
  const DeviceTensor source = problem.filters.picked({TapY, TapX, Group});
  return {.inputs = {{"SRC", source}}, .target = PackedFilters::packed_target(problem, source.shape())};
}

Job job(const Convolution& problem, const DeviceTensor& filters, int pixels) {
  Dims domain = problem.target.shape();
  domain[3] = ceil_div(domain[3], pixels);
  return {.inputs = {{"SRC", problem.input}, {"FILTERS", filters}},
          .target = problem.target,
          .parameters = problem.geometry(),
          .domain = domain};
}

ConvolutionKernel prepare(const Convolution& problem, Setup& setup) {
  const ocl::DeviceInfo& device = setup.device();
  int lanes = lanes_for(problem.count(Group), widest_lanes(device, problem.target.output.dtype));
  // A GPU reads a vector that is not aligned one element at a time.
  const Layout& input = problem.input.layout;
  while (device.is_gpu && lanes > 1 && input.pitches[1] == 1 && !input.has_rows_along(1, lanes)) lanes /= 2;
  // Sharing loads pays once there are enough work-items to fill the device.
  const std::int64_t enough_pixels =
      device.is_gpu ? std::int64_t{1024} * device.compute_units * lanes / problem.count(Group) : 0;
  const auto choose = [enough_pixels](const Convolution& sized, const std::vector<int>& variants) {
    return sized.pixels().value() >= enough_pixels ? variants.front() : variants.back();
  };
  const std::vector<int> variants =
      variants_to_build(device.is_gpu || setup.forced_variant() ? std::vector{0, 1} : std::vector{0}, problem,
                        setup, [&](const std::vector<int>& allowed) { return choose(problem, allowed); });
  std::map<int, JobKernel> kernels;
  for (const int variant : variants) {
    Program program = job_program(kernels::depthwise, setup);
    const Job example = job(problem, as_map(packing_job(problem).target.output), item_pixels[variant]);
    kernels.try_emplace(variant, Depthwise::define(program, problem, item_pixels[variant]), example,
                        Walk{{1, 3, 2, 0}, lanes}, setup);
  }
  const Depthwise depthwise{problem, setup};
  return [=](const Convolution& planned, PlanRecorder& recorder) {
    const int variant = choose(planned, variants);
    kernels.at(variant).record(job(planned, depthwise.filters(planned, recorder), item_pixels[variant]),
                               recorder);
  };
}

}  // namespace

bool Depthwise::fits(const Convolution& problem) {
  const WindowAxis& x = problem.window[1];
  // The kernel unrolls a row of the window.
  return problem.count(Group) > 1 && problem.count(Filter) == 1 && problem.count(Channel) == 1 &&
         x.taps <= 32 && x.span() + 3 * x.stride <= 128;
}

bool Depthwise::can_run_inside(const Convolution& pointwise, const Convolution& depthwise) {
  constexpr std::int64_t most_taps = 25;
  return !pointwise.producer && pointwise.is_pointwise() && pointwise.count(Group) == 1 && fits(depthwise) &&
         depthwise.count(TapY) * depthwise.count(TapX) <= most_taps && !pointwise.target.live &&
         !depthwise.target.live;
}

Program& Depthwise::define_source(Program& program, const Convolution& problem, int pixels) {
  program.define("AFTER_DEPTHWISE", problem.producer != nullptr);
  if (!problem.producer) return program.tensor("SRC", problem.input);
  return define(program, *problem.producer, pixels).steps("INNER_", problem.producer->target);
}

void Depthwise::pass_source(Launch& launch, const Convolution& problem,
                            const std::optional<DeviceTensor>& filters) {
  launch.read(problem.stored_input());
  if (!problem.producer || !filters) return;
  problem.producer->target.pass_operands_to(launch.read(*filters).integers(problem.producer->geometry()));
}

Depthwise::Depthwise(const Convolution& problem, Setup& setup)
    : packed_{problem, setup, kernels::copy, {{2, 1, 0}}, packing_job} {}

Program& Depthwise::define(Program& program, const Convolution& problem, int pixels) {
  const auto& [y, x] = problem.window;
  return program.tensor("SRC", problem.stored_input())
      .tensor("FILTERS", as_map(packing_job(problem).target.output))
      .define("PIXELS", pixels)
      .define("TAPS_Y", y.taps)
      .define("TAPS_X", x.taps)
      .define("STRIDE_X", x.stride)
      .define("DILATION_X", x.dilation);
}

DeviceTensor Depthwise::filters(const Convolution& problem, Recorder& recorder) const {
  return as_map(packed_.get(problem, recorder));
}

Method depthwise_method() {
  return {"depthwise", Tier::Any, fits, prefers_channels_last, prepare, item_pixels.size()};
}

}  // namespace clarinet::ops
