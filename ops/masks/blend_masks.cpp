#include "ops/boxes/boxes.hpp"

namespace clarinet::ops {
namespace {

std::vector<TensorType> infer(const NodeView& node) {
  const Dims& prototypes = node.float_input(0, 4, 4).shape;
  const Dims& coefficients = node.float_input(1, 2, 2).shape;
  node.expect(1, !differ(coefficients[1], prototypes[1]), "one value for each of the {} prototypes",
              to_string(prototypes[1]));
  expect_indices(node, 2, coefficients[0]);
  return {{DType::F32, {coefficients[0], prototypes[2], prototypes[3]}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Shape& shape = data_of(node, 0).shape();
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    const std::int64_t image = data_of(node, 2).integer(at[0]);
    require(image < shape[0], "found the image index {}, expected one below the batch of {}", image,
            shape[0]);
    double sum = 0;
    for (std::int64_t k = 0; image >= 0 && k < shape[1]; ++k)
      sum += data_of(node, 1).real(at[0] * shape[1] + k) *
             data_of(node, 0).real(position_of({image, k, at[1], at[2]}, shape));
    outputs[0].set_real(position, sum);
  });
}

Job job(const NodeView& node) {
  return {.inputs = {{"PROTOTYPES", node.input(0).device},
                     {"COEFFICIENTS", at_rank_4(node.input(1).device)},
                     {"IMAGES", as_list(node.input(2).device)}},
          .epilogue = Epilogue::of(node).picked({0, Layout::unit_axis, 1, 2})};
}

LayoutRequest layouts(const NodeView& /*node*/) {
  return {{{.input = 0, .inner_axis = 3, .required = false}}, Arrangement::of(Format::Bfyx, 3)};
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const int lanes = lanes_for(node.output().shape[2], widest_lanes(setup.device(), DType::F32));
  return single_job(node, setup, job_program(kernels::blend_masks, setup), {{3, 2, 1, 0}, lanes}, job);
}

}  // namespace

DEFINE_OPERATOR(BlendMasks) {
  return {.inputs = {.fewest = 3, .most = 3},
          .semantics = {infer, reference, work_by_data},
          .kernels = {{.name = "blend_masks", .layouts = layouts, .prepare = prepare}},
          .rows_read = [](const NodeView& /*node*/, int input, ValueId rows) {
            return input > 0 ? rows : no_value;
          }};
}

}  // namespace clarinet::ops
