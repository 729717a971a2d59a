#include "ops/dense/portable/winograd.hpp"

#include <algorithm>

namespace clarinet::ops {
namespace {

using enum Convolution::FilterAxis;

/// The three steps of winograd.clh. Their tensors between them have no memory yet.
struct Steps {
  Job input;
  Convolution products;
  Job output;

  Steps(const Convolution& layer, int side) {
    const Dims& shape = layer.epilogue.shape();
    const Dim points = std::int64_t{side + 2} * (side + 2);
    const Dim down = ceil_div(shape[2], side);
    const Dim across = ceil_div(shape[3], side);
    const auto transformed = [&](const Dim& channels) {
      return DeviceTensor{.layout = Layout::dense({1, channels, points, shape[0] * down * across},
                                                  Arrangement::of(Format::Byxf, 4))};
    };
    products = {.input = transformed(layer.count(Channel)),
                .filters = layer.filters,
                .epilogue = {transformed(shape[1])},
                .constant_filters = true,
                .winograd_side = side,
                .packings = layer.packings};
    std::tie(products.filters.layout.shape[SetY], products.filters.layout.pitches[SetY]) =
        std::pair{points, 0};
    const WinogradArgs tiling{down, across, layer.window[0].pad_start, layer.window[1].pad_start};
    input = {.inputs = {{"SRC", layer.input}},
             .epilogue = {products.input},
             .parameters = tiling,
             .domain = {shape[0], layer.count(Channel), down, across}};
    output = {.inputs = {{"SRC", products.epilogue.output}},
              .epilogue = layer.epilogue,
              .parameters = tiling,
              .domain = {shape[0], shape[1], down, across}};
  }
};

bool fits(const Convolution& layer) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return std::ranges::all_of(layer.window, is_plain) && layer.count(Group) == 1 && layer.constant_filters &&
         layer.numerics.input_bytes() > 1 && !layer.producer;
}

Run<Convolution> prepare(int side, const Variant<Convolution>& variant, const Convolution& example,
                         Setup& setup) {
  const Steps steps{example, side};
  const auto transform = [&](const ocl::KernelSource& source, const Job& job) {
    // A GPU's work-item has registers for a patch of few channels.
    const int widest = setup.device().can.simt ? std::max(setup.device().item_registers / 32 / side, 1)
                                               : widest_lanes(setup.device(), DType::F32);
    return JobKernel{job_program(source, setup).define("SIDE", side), job,
                     Walk{{1, 3, 2, 0}, lanes_for(job.domain[1], widest)}, setup};
  };
  return [side, before = transform(kernels::winograd_input, steps.input),
          multiply = variant.prepare(steps.products, setup),
          after = transform(kernels::winograd_output, steps.output)](const Convolution& layer,
                                                                     PlanRecorder& recorder) {
    Steps planned{layer, side};
    Convolution& products = planned.products;
    planned.input.epilogue.output.memory = products.input.memory =
        recorder.scratch(DType::F32, products.input.shape()).memory;
    planned.output.inputs[0].second.memory = products.epilogue.output.memory =
        recorder.scratch(DType::F32, products.epilogue.shape()).memory;
    before.record(planned.input, recorder);
    multiply(products, recorder);
    after.record(planned.output, recorder);
  };
}

}  // namespace

Variant<Convolution> winograd_variant(int side, const Variant<Convolution>& products,
                                      double cost_per_element) {
  const auto fit = [=](const Convolution& layer, const ocl::DeviceInfo& device) {
    if (!fits(layer)) return Fit::No;
    const std::int64_t narrower = std::min(layer.count(Channel), layer.count(Filter));
    // Dead rows would be transformed too. With free sizes, both packings of the weights would stay.
    const bool pays = narrower >= 32 && device.item_registers >= 32 * side && !layer.epilogue.live &&
                      (layer.is_sized() || device.can.simt || (side == 4 && narrower <= 256));
    const Fit inner = products.fit ? products.fit(Steps{layer, side}.products, device) : Fit::Well;
    const bool is_guess = device.can.simt && !(device.is_known && layer.is_sized());
    return std::min(inner, !pays ? Fit::Poorly : is_guess ? Fit::IfMeasured : Fit::Well);
  };
  const auto cost = [=](const Convolution& layer, const ocl::DeviceInfo& device) -> double {
    const Convolution inner = Steps{layer, side}.products;
    const double elements = count_of(inner.input.shape()) + count_of(inner.epilogue.shape());
    const double largest = std::max(count_of(inner.input.shape()), count_of(inner.epilogue.shape()));
    // They are several times the layer's own tensors, and must not be what exhausts the device.
    if (largest > most_elements || largest * sizeof(float) > static_cast<double>(device.max_buffer_bytes) / 8)
      return INFINITY;
    // 7 us on an H100.
    const double two_launches = device.can.simt ? 130e3 : 0;
    return products.cost(inner, device) + two_launches + cost_per_element * elements / device.compute_units;
  };
  return {.name = fmt::format("winograd{}_{}", side, products.name),
          .needs = products.needs,
          .fit = fit,
          .cost = cost,
          .prepare = std::bind_front(prepare, side, products),
          .is_untried = true};
}

}  // namespace clarinet::ops
