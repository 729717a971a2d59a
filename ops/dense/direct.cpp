#include "ops/dense/convolution.hpp"

namespace clarinet::ops {
namespace {

using enum Convolution::FilterAxis;

Job job(const Convolution& problem) {
  const Layout& filters = problem.filters.layout;
  Dims parameters = problem.geometry();
  for (const int axis : {SetN, SetY, Group})
    parameters.push_back(filters.shape[axis] == 1 ? 0 : filters.pitches[axis]);
  return {
      .inputs = {{"SRC", problem.input}, {"FILTERS", problem.filters.picked({Filter, Channel, TapY, TapX})}},
      .target = problem.target,
      .parameters = parameters};
}

ConvolutionKernel prepare(const Convolution& problem, Setup& setup) {
  const JobKernel kernel{job_program(kernels::direct, setup), job(problem), {{1, 3, 2, 0}}, setup};
  return
      [kernel](const Convolution& planned, PlanRecorder& recorder) { kernel.record(job(planned), recorder); };
}

}  // namespace

Method direct_method() {
  return {.name = "direct",
          .fits = [](const Convolution& /*problem*/, const ocl::DeviceInfo& /*device*/) { return true; },
          .need = prefers_channels_last,
          .prepare = prepare};
}

}  // namespace clarinet::ops
