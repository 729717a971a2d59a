#include <algorithm>
#include <numeric>

#include "ops/dense/depthwise.hpp"

namespace clarinet::ops {
namespace {

using enum Convolution::FilterAxis;

constexpr int tile_pixels = 6;
constexpr int depthwise_pixels = 4;

bool fits(const Convolution& problem, const ocl::DeviceInfo& /*device*/) {
  return problem.count(Channel) > 0;
}

/// A few channels are read where they lie, which saves an image's reorder.
LayoutRequest layouts(const Convolution& problem) { return {{{.required = problem.count(Channel) > 4}}}; }

/// What it makes lies on a work-item's stack.
bool takes_producer(const Convolution& problem, const Convolution& producer) {
  constexpr std::int64_t most_channels = 2048;
  return problem.count(Channel) <= most_channels && depthwise::can_be_prologue(problem, producer);
}

/// A run's input that is made should stay in the nearest cache.
std::int64_t run_pixels_of(const Convolution& problem) {
  if (!problem.producer) return std::int64_t{16} * tile_pixels;
  return std::lcm(tile_pixels, depthwise_pixels) *
         std::clamp<std::int64_t>(512 / problem.count(Channel), 1, 8);
}

Run<Convolution> prepare(const Convolution& problem, Setup& setup) {
  const std::int64_t filters = problem.count(Filter);
  const int widest = widest_lanes(setup.device(), DType::F32);
  // A vector must not straddle two groups.
  const int lanes = problem.count(Group) > 1 ? static_cast<int>(std::gcd(filters, widest)) : widest;
  // AVX-512 has 32 vector registers, and narrower instruction sets may have 16.
  const std::int64_t most_vectors = widest == 16 ? 4 : 2;
  const std::int64_t blocks = std::max<std::int64_t>(ceil_div(filters, most_vectors * lanes), 1);
  const std::int64_t vectors = std::max<std::int64_t>(ceil_div(filters, blocks * lanes), 1);

  const std::int64_t run_pixels = run_pixels_of(problem);
  const std::int64_t item_blocks = problem.producer ? blocks : 1;

  Program program{kernels::blocked, 1};
  program.define("TILE_PIXELS", tile_pixels)
      .define("VECTORS", vectors)
      .define("RUN_PIXELS", run_pixels)
      .define("ITEM_BLOCKS", item_blocks)
      .define("PIXEL_VECTORS", problem.producer ? ceil_div(problem.count(Channel), lanes) : 0)
      .lanes({1, lanes})
      .type("PACKED", problem.numerics.weights)
      .epilogue(problem.epilogue);
  const ProgramId id = depthwise::define_prologue(program, problem, depthwise_pixels).add_to(setup);
  const DeviceTensor zeros = setup.constant(Tensor{problem.input.dtype, {problem.count(Channel)}});
  const auto run = [=](const Convolution& planned, PlanRecorder& recorder) {
    const Dim set_pixels = floor_div(planned.pixels(), planned.sets());
    const Dim runs = ceil_div(set_pixels, run_pixels);
    Launch launch{id, (planned.sets() * runs * (blocks / item_blocks) * planned.count(Group)).value()};
    depthwise::pass_prologue(launch, planned);
    launch.read_flat(zeros).read_flat(planned.packed);
    launch.pass(planned.geometry())
        .pass(BlockedArgs{.set_pixels = set_pixels, .runs = runs, .blocks = blocks});
    recorder.launch(planned.epilogue.pass_to(launch));
  };
  return depthwise::with_packed_prologue(
      problem, setup, PackedFilters::in_blocks(problem, setup, vectors * lanes, lanes, 1).before(run));
}

}  // namespace

DenseFamily blocked_family() {
  return {"blocked", Processor::Cpu, nullptr, fits, layouts, prepare, takes_producer};
}

}  // namespace clarinet::ops
