#include "ops/dense/depthwise.hpp"

namespace clarinet::ops {
namespace depthwise {
namespace {

using enum Convolution::FilterAxis;

bool fits(const Convolution& problem, const ocl::DeviceInfo& /*device*/) {
  const WindowAxis& x = problem.window[1];
  // The kernel unrolls a row of the window. It sums in floats, which hold 1024 products of bytes exactly.
  return problem.count(Group) > 1 && problem.count(Filter) == 1 && problem.count(Channel) == 1 &&
         x.taps <= 32 && (is_float(problem.numerics.input) || problem.count(TapY) <= 32) &&
         x.span() + 3 * x.stride <= 128;
}

/// A first layer has so few products that staging its input for a matrix kernel would take longer.
bool has_few_channels(const Convolution& problem, const ocl::DeviceInfo& /*device*/) {
  const auto& [y, x] = problem.window;
  const std::int64_t most_filters = below(problem.pixels(), 1 << 17) ? 32 : 16;
  return problem.count(Group) == 1 && problem.count(Channel) > 0 && problem.count(Channel) <= 3 &&
         problem.count(Filter) >= 8 && problem.count(Filter) <= most_filters && y.taps <= 3 && x.taps > 1 &&
         x.span() <= 3 && x.stride <= 2;
}

std::int64_t shared_channels(const Convolution& problem) {
  return problem.count(Group) == 1 ? problem.count(Channel) : 0;
}

/// As [shared channel, channel, tap_y, tap_x].
DeviceTensor as_map(const DeviceTensor& packed) { return packed.picked({0, 3, 1, 2}); }

Job packing_job(const Convolution& problem) {
  const bool is_shared = shared_channels(problem) > 0;
  const DeviceTensor source = problem.filters.picked({Channel, TapY, TapX, is_shared ? Filter : Group});
  // These few would take as long to convert as to multiply.
  const Epilogue in_floats{{.layout = Layout::row_major(source.shape())}};
  return {.inputs = {{"SRC", source}},
          .epilogue = is_shared ? in_floats : PackedFilters::packed_output(problem, source.shape())};
}

PackedFilters pack(const Convolution& problem, Setup& setup) {
  return {problem, setup, job_program(kernels::copy, setup), {{3, 2, 1, 0}}, packing_job};
}

Program& define(Program& program, const Convolution& problem, int pixels) {
  const auto& [y, x] = problem.window;
  return program.tensor("SRC", problem.stored_input())
      .tensor("FILTERS", as_map(packing_job(problem).epilogue.output))
      .define("SHARED_CHANNELS", shared_channels(problem))
      .define("PIXELS", pixels)
      .define("TAPS_Y", y.taps)
      .define("TAPS_X", x.taps)
      .define("STRIDE_X", x.stride)
      .define("DILATION_X", x.dilation);
}

Job job(const Convolution& problem, const DeviceTensor& packed, int pixels) {
  Dims domain = problem.epilogue.shape();
  domain[3] = ceil_div(domain[3], pixels);
  return {.inputs = {{"SRC", problem.input}, {"FILTERS", as_map(packed)}},
          .epilogue = problem.epilogue,
          .parameters = problem.geometry(),
          .domain = domain,
          .in_floats = true};
}

int lanes_of(const Convolution& problem, const ocl::DeviceInfo& device) {
  const Dims& shape = problem.epilogue.shape();
  int lanes = lanes_for(shape[1], widest_lanes(device, problem.epilogue.output.dtype));
  if (shared_channels(problem) > 0) return lanes;
  lanes = lanes_to_fill(device, product(shape), lanes);
  // A GPU reads a vector that is not aligned one element at a time.
  const Layout& input = problem.input.layout;
  while (device.can.simt && lanes > 1 && input.pitches[1] == 1 && !input.has_rows_along(1, lanes)) lanes /= 2;
  return lanes;
}

/// For a work-item that takes this many pixels. Sharing loads pays once there are enough to fill the device.
Variant<Convolution> variant(int pixels) {
  return {
      .name = fmt::format("pixels{}", pixels),
      .fit =
          [=](const Convolution& problem, const ocl::DeviceInfo& device) {
            const bool has_registers = device.item_registers >= 128;
            const bool is_one_useful = device.can.simt && (shared_channels(problem) == 0 || !has_registers);
            return fit_if(true, pixels > 1 ? has_registers : is_one_useful);
          },
      .cost =
          [=](const Convolution& problem, const ocl::DeviceInfo& device) {
            const std::int64_t enough = std::int64_t{1024} * device.compute_units *
                                        lanes_of(problem, device) / problem.epilogue.shape()[1].value();
            return (pixels > 1) == (problem.pixels().value() >= enough) ? 0 : 1;
          },
      .prepare = [=](const Convolution& example, Setup& setup) -> Run<Convolution> {
        Program program = job_program(kernels::depthwise, setup);
        const Dim& pitch = example.input.layout.pitches[3];
        program.define("COLUMN_PITCH", shared_channels(example) > 0 && below(pitch, 5) ? pitch.value() : 0);
        const JobKernel kernel{define(program, example, pixels),
                               job(example, packing_job(example).epilogue.output, pixels),
                               Walk{{1, 3, 2, 0}, lanes_of(example, setup.device())}, setup};
        return [=](const Convolution& problem, PlanRecorder& recorder) {
          kernel.record(job(problem, problem.packed, pixels), recorder);
        };
      }};
}

Run<Convolution> prepare(Convolution example, Setup& setup) {
  static const std::vector table{variant(4), variant(1)};
  return pack(example, setup).before(choose(table, example, example.is_sized(), setup));
}

}  // namespace

bool can_share_kernel(std::initializer_list<const Convolution*> layers) {
  // Their arguments must stay within the 1024 bytes that OpenCL promises.
  std::ptrdiff_t spare_operands = 11;
  for (const Convolution* layer : layers) {
    if (layer->numerics.input_bytes() == 1 || layer->epilogue.has_scales()) return false;
    spare_operands -= std::ranges::count_if(layer->epilogue.steps,
                                            [](const auto& bound) { return bound.operand.has_value(); });
  }
  return spare_operands >= 0;
}

bool can_be_prologue(const Convolution& pointwise, const Convolution& depthwise) {
  constexpr std::int64_t most_taps = 25;
  return !depthwise.norm && can_share_kernel({&pointwise, &depthwise}) && !pointwise.producer &&
         pointwise.is_pointwise() && pointwise.count(Group) == 1 && fits(depthwise, {}) &&
         depthwise.count(TapY) * depthwise.count(TapX) <= most_taps && !pointwise.epilogue.live &&
         !depthwise.epilogue.live;
}

Program& define_prologue(Program& program, const Convolution& problem, int pixels) {
  program.define("AFTER_DEPTHWISE", problem.producer != nullptr);
  if (!problem.producer) return program.tensor("SRC", problem.input);
  return define(program, *problem.producer, pixels).steps("INNER_", problem.producer->epilogue);
}

void pass_prologue(Launch& launch, const Convolution& problem) {
  launch.read(problem.stored_input());
  if (const Convolution* producer = problem.producer.get())
    producer->epilogue.pass_operands_to(launch.read(as_map(producer->packed)).pass(producer->geometry()));
}

Run<Convolution> with_packed_prologue(const Convolution& example, Setup& setup, Run<Convolution> run) {
  if (!example.producer) return run;
  return [filters = pack(*example.producer, setup), run = std::move(run)](const Convolution& problem,
                                                                          PlanRecorder& recorder) {
    problem.producer->packed = filters.get(*problem.producer, recorder);
    run(problem, recorder);
  };
}

}  // namespace depthwise

DenseFamily few_channels_family() {
  return {.name = "few_channels",
          .tuned_for = Processor::Gpu,
          .fits = depthwise::has_few_channels,
          .layouts = [](const Convolution& /*problem*/) { return LayoutRequest{}; },
          .prepare = depthwise::prepare};
}

DenseFamily depthwise_family() {
  return {.name = "depthwise",
          .fits = depthwise::fits,
          .layouts = prefers_channels_last,
          .prepare = depthwise::prepare};
}

}  // namespace clarinet::ops
