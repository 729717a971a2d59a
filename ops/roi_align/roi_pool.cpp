#include <cmath>

#include "ops/core/job.hpp"

namespace clarinet::ops {
namespace {

using schema::RoiPoolDef;

std::vector<TensorType> infer(const NodeView& node) {
  const auto& op = node.attributes<RoiPoolDef>();
  const Value& map = node.float_input(0, 4, 4);
  node.expect(1, !differ(node.float_input(1, 2, 2).shape[1], 5), "an image index and a box in each row");
  require(op.pooled_h >= 1 && op.pooled_w >= 1, "the result is {}x{}, expected at least 1x1", op.pooled_h,
          op.pooled_w);
  return {{map.dtype, {node.input(1).shape[0], map.shape[1], op.pooled_h, op.pooled_w}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor& map = data_of(node, 0);
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    const auto field = [&](int index) {
      return static_cast<float>(data_of(node, 1).real(5 * at[0] + index));
    };
    const auto covers = [&](int axis, std::int64_t pixel) {
      const float scale = node.attributes<RoiPoolDef>().scale;
      const float first = std::round(field(4 - axis) * scale);
      const float step = std::max(std::round(field(6 - axis) * scale) - first + 1, 1.0F) /
                         static_cast<float>(outputs[0].shape()[axis]);
      const auto [bin, place] = std::pair{static_cast<float>(at[axis]), static_cast<float>(pixel) - first};
      return place >= std::floor(bin * step) && place < std::ceil((bin + 1) * step);
    };
    const bool has_image = field(0) >= 0 && field(0) < static_cast<float>(map.shape()[0]);
    if (!has_image)
      fail(ErrorKind::Input, "found the image index {}, expected one below {}", field(0), map.shape()[0]);
    std::optional<double> largest;
    for_each_coordinate({map.shape()[2], map.shape()[3]}, [&](const Shape& pixel, std::int64_t /*position*/) {
      if (!covers(2, pixel[0]) || !covers(3, pixel[1])) return;
      const double value =
          map.real(position_of({static_cast<int>(field(0)), at[1], pixel[0], pixel[1]}, map.shape()));
      if (!largest || value > *largest || std::isnan(value)) largest = value;
    });
    outputs[0].set_real(position, largest.value_or(0));
  });
}

Job job(const NodeView& node) {
  return {.inputs = {{"SRC", node.input(0).device},
                     {"REGIONS", node.input(1).device.picked({0, Layout::unit_axis, Layout::unit_axis, 1})}},
          .epilogue = Epilogue::of(node),
          .parameters = node.attributes<RoiPoolDef>().scale};
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const Program program = job_program(kernels::roi_pool, setup).exact_division(setup.device());
  return single_job(node, setup, program, Walk::over_output(node, setup, {true, false, true, true}), job);
}

}  // namespace

DEFINE_OPERATOR(RoiPool) {
  return {.inputs = {.fewest = 2, .most = 2, .data = {0b01}},
          .semantics = {infer, reference, work_by_data},
          .flow = Flow::Averages,
          .takes_epilogue = true,
          .kernels = {{.name = "roi_pool", .prepare = prepare}}};
}

}  // namespace clarinet::ops
