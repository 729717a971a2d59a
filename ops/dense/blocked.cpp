#include <algorithm>
#include <numeric>

#include "ops/dense/convolution.hpp"

namespace clarinet::ops {
namespace {

using enum Convolution::FilterAxis;

constexpr int tile_pixels = 6;
constexpr int run_pixels = 16 * tile_pixels;

bool fits(const Convolution& problem, const ocl::DeviceInfo& /*device*/) {
  return problem.count(Channel) > 0;
}

ConvolutionKernel prepare(const Convolution& problem, Setup& setup) {
  const std::int64_t filters = problem.count(Filter);
  const int widest = widest_lanes(setup.device(), DType::F32);
  // A vector must not straddle two groups.
  const int lanes = problem.count(Group) > 1 ? static_cast<int>(std::gcd(filters, widest)) : widest;
  // AVX-512 has 32 vector registers, and narrower instruction sets may have 16.
  const std::int64_t most_vectors = widest == 16 ? 4 : 2;
  const std::int64_t blocks = std::max<std::int64_t>(ceil_div(filters, most_vectors * lanes).value(), 1);
  const std::int64_t vectors = std::max<std::int64_t>(ceil_div(filters, blocks * lanes).value(), 1);

  const ProgramId program = Program{kernels::blocked, 1}
                                .define("PIXELS", tile_pixels)
                                .define("VECTORS", vectors)
                                .define("RUN_PIXELS", run_pixels)
                                .lanes({1, lanes})
                                .tensor("SRC", problem.input)
                                .type("FILTERS", PackedFilters::dtype_for(problem))
                                .target(problem.target)
                                .add_to(setup);
  const PackedFilters packed = PackedFilters::in_blocks(problem, setup, vectors * lanes, lanes, 1);
  const DeviceTensor zeros = setup.constant(Tensor{problem.input.dtype, {problem.count(Channel)}});
  return [=](const Convolution& planned, PlanRecorder& recorder) {
    const Dim set_pixels = floor_div(planned.pixels(), planned.sets());
    const Dim runs = ceil_div(set_pixels, run_pixels);
    Launch launch{program, (planned.sets() * runs * blocks * planned.count(Group)).value()};
    launch.read(planned.input).read_flat(zeros).read_flat(packed.get(planned, recorder));
    launch.integers(planned.geometry()).integers({set_pixels, runs, blocks});
    planned.target.pass_to(launch);
    recorder.launch(std::move(launch));
  };
}

}  // namespace

Method blocked_method() {
  return {"blocked", Tier::Cpu, fits, [](const Convolution& /*problem*/) { return std::optional{Need{}}; },
          prepare};
}

}  // namespace clarinet::ops
