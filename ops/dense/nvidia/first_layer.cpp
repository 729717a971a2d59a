#include <climits>

#include "ops/dense/nvidia/tensor_cores.hpp"

namespace clarinet::ops {
namespace tensor_cores {
namespace {

using enum Convolution::FilterAxis;

constexpr int group_size = 128;
/// Work-groups that share a compute unit.
constexpr int resident = 4;

/// Each term is a load of its own, so a larger window is staged for TMA.
bool fits(const Convolution& problem, const ocl::DeviceInfo& /*device*/) {
  const auto [down, across] = std::pair{problem.count(TapY), problem.count(TapX)};
  return problem.numerics.input != DType::F32 && problem.count(Group) == 1 && problem.count(Channel) > 0 &&
         problem.count(Channel) <= 4 && problem.terms() <= 64 && across > 1 && std::max(down, across) <= 8;
}

/// Halves hold 8-bit levels exactly, and floats so few of their products. All taps count as channels.
Gemm as_one_tap(Convolution problem) {
  problem.numerics = Numerics::half();
  GemmShape shape{problem};
  shape.folded_channels = problem.count(Channel);
  shape.folded_rows = problem.count(TapY);
  shape.group_channels = problem.terms();
  shape.taps_y = shape.taps_x = 1;
  shape.has_borders = false;
  return {problem, shape};
}

Run<Convolution> prepare(const Convolution& original, Setup& setup) {
  Gemm example = as_one_tap(original);
  example.in_chain = setup.is_chained();
  Program program{kernels::first_layer, group_size};
  example.define(program, filter_block)
      .tensor("SRC", example.input)
      .define("NARROWS", example.input.dtype == DType::F32)
      .define("CHANNELS", example.count(Channel))
      .define("TAPS_Y", example.count(TapY))
      .define("TAPS_X", example.count(TapX))
      .registers(registers_for(resident * group_size / 32));
  return [id = program.add_to(setup), filters = packed_as(example.shape, example, setup),
          most_groups = example.in_chain ? INT_MAX : resident * setup.device().compute_units](
             const Convolution& problem, PlanRecorder& recorder) {
    const Gemm gemm = as_one_tap(problem);
    Launch launch{id, std::min<std::int64_t>(ceil_div(gemm.pixels().value(), group_size), most_groups)};
    launch.read(gemm.input).read_weights(filters.get(gemm, recorder)).pass(gemm.geometry());
    launch.pass(FirstLayerArgs{gemm.size(3), gemm.size(2), gemm.shape.packed_rows()});
    recorder.launch(gemm.pass_epilogue(launch));
  };
}

}  // namespace
}  // namespace tensor_cores

DenseFamily first_layer_family() {
  return {.name = "first_layer",
          .needs = &ocl::Capabilities::mma_sync,
          .fits = tensor_cores::fits,
          .layouts = [](const Convolution& /*problem*/) { return LayoutRequest{}; },
          .prepare = tensor_cores::prepare};
}

}  // namespace clarinet::ops
