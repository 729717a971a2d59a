// SelectMasks, ProjectMasks and PasteMasks.
#include "ops/boxes/boxes.hpp"

namespace clarinet::ops {
namespace {

ValueId rows_read(const NodeView& /*node*/, int input, ValueId output_rows) {
  return input < 2 ? output_rows : no_value;
}

std::vector<TensorType> infer_select(const NodeView& node) {
  TensorType result = node.float_input(0, 4, 4);
  expect_indices(node, 1, result.shape[0]);
  node.expect(1, node.input(1).rank() == 1, "rank 1");
  result.shape[1] = 1;
  return {result};
}

std::int64_t label_of(const NodeView& node, std::int64_t row, std::int64_t classes) {
  const std::int64_t label = data_of(node, 1).integer(row);
  require(label >= 0 && label < classes, "found the index {} as a label, expected 0 to {}", label,
          classes - 1);
  return label;
}

void select_reference(const NodeView& node, std::span<Tensor> outputs) {
  copy_by_coordinate(data_of(node, 0), outputs[0], [&](Shape at) {
    at[1] = label_of(node, at[0], data_of(node, 0).shape()[1]);
    return at;
  });
}

Job select_job(const NodeView& node) {
  return {.inputs = {{"MASKS", node.input(0).device}, {"LABELS", as_list(node.input(1).device)}},
          .epilogue = Epilogue::of(node)};
}

Kernel prepare_select(const NodeView& node, Setup& setup) {
  return single_job(node, setup, job_program(kernels::select_masks, setup), plain_walk(), select_job);
}

std::vector<TensorType> infer_project(const NodeView& node) {
  const Dims expected{node.float_input(3, 1, 1).shape[0], node.float_input(0, 4, 4).shape[1], 1, 1};
  node.expect(2, node.float_input(2).shape == expected, "{}", to_string(expected));
  return infer_select(node);
}

void project_reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor& maps = data_of(node, 0);
  for_each_coordinate(outputs[0].shape(), [&](Shape at, std::int64_t position) {
    const std::int64_t label = label_of(node, at[0], data_of(node, 3).size());
    double sum = data_of(node, 3).real(label);
    for (; at[1] < maps.shape()[1]; ++at[1])
      sum +=
          maps.real(position_of(at, maps.shape())) * data_of(node, 2).real(label * maps.shape()[1] + at[1]);
    outputs[0].set_real(position, sum);
  });
}

Job project_job(const NodeView& node) {
  constexpr int unit = Layout::unit_axis;
  return {.inputs = {{"MAPS", node.input(0).device},
                     {"LABELS", as_list(node.input(1).device)},
                     {"FILTERS", node.input(2).device},
                     {"BIAS", node.input(3).device.picked({0, unit, unit, unit})}},
          .epilogue = Epilogue::of(node),
          .partition_work = node.input(0).shape[1],
          .partition_work_adjacent = true,
          .partition_size = 8};
}

Kernel prepare_project(const NodeView& node, Setup& setup, Program& program) {
  const int lanes = lanes_for(node.input(0).shape[1], widest_lanes(setup.device(), DType::F16));
  return single_job(node, setup, program, {{1, 3, 2, 0}, lanes}, project_job);
}

std::vector<TensorType> infer_paste(const NodeView& node) {
  const Value& masks = node.float_input(0, 4, 4);
  const Value& boxes = node.float_input(1, 2, 2);
  const Dims size = node.input(2).sizes();
  node.expect(0, masks.shape[1] == 1 && masks.shape[2] != 0 && masks.shape[3] != 0, "one mask for each row");
  node.expect(1, !differ(boxes.shape[0], masks.shape[0]) && boxes.shape[1] == 4, "[{},4]",
              to_string(masks.shape[0]));
  node.expect(2, size.size() == 2, "a height and a width");
  return {{masks.dtype, {masks.shape[0], 1, size[0], size[1]}}};
}

/// Where a pixel falls in the mask itself along one axis, or nothing if it is outside the enlarged box.
std::optional<float> source_of(std::int64_t pixel, float start, float end, std::int64_t mask_size) {
  const auto size = static_cast<float>(mask_size);
  const auto at = static_cast<float>(pixel);
  const float reach = (end - start) * 0.5F * ((size + 2) / size);
  const float first = std::trunc((end + start) * 0.5F - reach);
  const float last = std::trunc((end + start) * 0.5F + reach);
  if (!std::isfinite(last - first) || at < first || at > last) return std::nullopt;
  return (size + 2) / (last - first + 1) * (at - first + 0.5F) - 0.5F - 1;
}

void paste_reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor& masks = data_of(node, 0);
  const Shape& shape = masks.shape();
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    const Box box = box_at(data_of(node, 1), 4 * at[0]);
    const std::optional<float> y = source_of(at[2], box[1], box[3], shape[2]);
    const std::optional<float> x = source_of(at[3], box[0], box[2], shape[3]);
    if (!y || !x) return;
    double sum = 0;
    for (const double row : {std::floor(*y), std::floor(*y) + 1}) {
      for (const double column : {std::floor(*x), std::floor(*x) + 1}) {
        const Shape from{at[0], 0, std::llround(row), std::llround(column)};
        if (from[2] < 0 || from[2] >= shape[2] || from[3] < 0 || from[3] >= shape[3]) continue;
        sum += (1 - std::abs(*y - row)) * (1 - std::abs(*x - column)) * masks.real(position_of(from, shape));
      }
    }
    outputs[0].set_real(position, sum);
  });
}

Job paste_job(const NodeView& node) {
  return {.inputs = {{"MASKS", node.input(0).device}, {"BOXES", at_rank_4(node.input(1).device)}},
          .epilogue = Epilogue::of(node)};
}

Kernel prepare_paste(const NodeView& node, Setup& setup) {
  return single_job(node, setup, box_program(kernels::paste_masks, setup), {{3, 2, 1, 0}, 4}, paste_job);
}

LayoutRequest row_major_output(const NodeView& /*node*/) {
  return {.output = Arrangement::of(Format::Bfyx, 4)};
}

}  // namespace

DEFINE_OPERATOR(SelectMasks) {
  return {.inputs = {.fewest = 2, .most = 2},
          .semantics = {infer_select, select_reference},
          .takes_epilogue = true,
          .kernels = {{.name = "select_masks", .layouts = row_major_output, .prepare = prepare_select}},
          .rows_read = rows_read};
}

DEFINE_OPERATOR(ProjectMasks) {
  OpDef projecting{.inputs = {.fewest = 4, .most = 4, .data = {0b1}},
                   .semantics = {infer_project, project_reference, work_by_data},
                   .flow = Flow::Dense,
                   .takes_epilogue = true,
                   .kernels = reduction_kernels(prepare_project, kernels::project_masks),
                   .rows_read = rows_read};
  for (KernelFamily& family : projecting.kernels) {
    family.layouts = [](const NodeView& /*node*/) {
      return LayoutRequest{{channels_last(0)}, Arrangement::of(Format::Bfyx, 4)};
    };
  }
  return projecting;
}

DEFINE_OPERATOR(PasteMasks) {
  return {.inputs = {.fewest = 3, .most = 3, .host = {0b100}},
          .semantics = {infer_paste, paste_reference},
          .takes_epilogue = true,
          .kernels = {{.name = "paste_masks", .layouts = row_major_output, .prepare = prepare_paste}},
          .rows_read = rows_read};
}

}  // namespace clarinet::ops
