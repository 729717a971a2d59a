#include <algorithm>
#include <numeric>

#include "ops/dense/depthwise.hpp"
#include "ops/dense/portable/winograd.hpp"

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

/// In products on one core.
double cost(const Convolution& problem, const ocl::DeviceInfo& device) {
  constexpr double per_weight = 16;
  constexpr double per_tile = 24;
  const Dim set_pixels = round_up(floor_div(problem.pixels(), problem.sets()), tile_pixels);
  const double filters = count_of({problem.sets(), problem.epilogue.shape()[1]});
  const auto terms = static_cast<double>(problem.terms());
  return filters * (count_of({set_pixels}) * (terms + per_tile) + per_weight * terms) / device.compute_units;
}

Run<Convolution> prepare_tile(const Convolution& problem, Setup& setup) {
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

  const bool widens = problem.input.dtype != DType::F32 && !problem.producer &&
                      problem.input.layout.pitches[1] == 1 && problem.count(Channel) > 4;

  Program program{kernels::blocked, 1};
  program.define("TILE_PIXELS", tile_pixels)
      .define("VECTORS", vectors)
      .define("RUN_PIXELS", run_pixels)
      .define("ITEM_BLOCKS", item_blocks)
      .define("WIDENS", widens)
      .define("WHOLE_VECTORS", widens && problem.count(Channel) % lanes == 0)
      .define("INTEGER_MATH", problem.epilogue.needs_integers(problem.input.dtype))
      .define("PIXEL_VECTORS", problem.producer ? ceil_div(problem.count(Channel), lanes) : 0)
      .lanes({1, lanes})
      .type("PACKED", problem.numerics.weights)
      .epilogue(problem.epilogue);
  const ProgramId id = depthwise::define_prologue(program, problem, depthwise_pixels).add_to(setup);
  const DeviceTensor zeros = problem.padding_pixel(setup);
  const auto run = [=](const Convolution& planned, PlanRecorder& recorder) {
    const Dim set_pixels = floor_div(planned.pixels(), planned.sets());
    const Dim runs = ceil_div(set_pixels, run_pixels);
    // Runs of one length end together on all cores.
    const Dim even_run = planned.producer ? run_pixels : round_up(ceil_div(set_pixels, runs), tile_pixels);
    Launch launch{id, (planned.sets() * runs * (blocks / item_blocks) * planned.count(Group)).value()};
    depthwise::pass_prologue(launch, planned);
    launch.read_flat(zeros).read_flat(planned.packed);
    launch.pass(planned.geometry())
        .pass(BlockedArgs{.set_pixels = set_pixels, .runs = runs, .run_pixels = even_run, .blocks = blocks});
    recorder.launch(planned.epilogue.pass_to(launch));
  };
  return depthwise::with_packed_prologue(
      problem, setup, PackedFilters::in_blocks(problem, setup, {vectors * lanes, lanes}).before(run));
}

Run<Convolution> prepare(Convolution example, Setup& setup) {
  constexpr double per_transformed_element = 40;
  static const Variant<Convolution> plain{.name = "run", .cost = cost, .prepare = prepare_tile};
  static const std::vector table{plain, winograd_variant(2, plain, per_transformed_element),
                                 winograd_variant(4, plain, per_transformed_element)};
  return choose(table, example, example.is_sized(), setup);
}

}  // namespace

DenseFamily blocked_family() {
  return {"blocked", Processor::Cpu, nullptr, fits, layouts, prepare, takes_producer};
}

}  // namespace clarinet::ops
