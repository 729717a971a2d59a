#include "ops/dense/convolution.hpp"

namespace clarinet::ops {
namespace {

using enum Convolution::FilterAxis;

Job job(const Convolution& problem) {
  const Layout& filters = problem.filters.layout;
  const auto pitch = [&](int axis) { return filters.shape[axis] == 1 ? 0 : filters.pitches[axis]; };
  return {
      .inputs = {{"SRC", problem.input}, {"FILTERS", problem.filters.picked({Filter, Channel, TapY, TapX})}},
      .epilogue = problem.epilogue,
      .parameters = DirectArgs{problem.geometry(), pitch(SetN), pitch(SetY), pitch(Group)}};
}

Run<Convolution> prepare(const Convolution& problem, Setup& setup) {
  const JobKernel kernel{job_program(kernels::direct, setup), job(problem), {{1, 3, 2, 0}}, setup};
  return
      [kernel](const Convolution& planned, PlanRecorder& recorder) { kernel.record(job(planned), recorder); };
}

}  // namespace

DenseFamily direct_family() {
  return {.name = "direct", .layouts = prefers_channels_last, .prepare = prepare};
}

}  // namespace clarinet::ops
