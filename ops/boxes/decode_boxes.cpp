#include "ops/boxes/box_args.clh"
#include "ops/boxes/boxes.hpp"

namespace clarinet::ops {
namespace {

using schema::DecodeBoxesDef;

Box weights_of(const NodeView& node) {
  const std::vector<float>& given = node.attributes<DecodeBoxesDef>().weights;
  require(given.empty() || given.size() == 4, "found {} weights, expected 4", given.size());
  return given.empty() ? Box{1, 1, 1, 1} : Box{given[0], given[1], given[2], given[3]};
}

Box decode_distances(const Box& box, const Box& deltas) {
  Box result{};
  for (int corner = 0; corner < 4; ++corner) {
    const float start = box[corner % 2];
    const float end = box[2 + corner % 2];
    const float reach = deltas[corner] * (end - start);
    result[corner] = 0.5F * (start + end) + (corner < 2 ? -reach : reach);
  }
  return result;
}

std::vector<TensorType> infer(const NodeView& node) {
  weights_of(node);
  for (const int input : {0, 1})
    node.expect(input, node.float_input(input, 1, 4).shape.back() == 4, "4 on the last axis");
  if (node.has_input(2)) node.expect(2, list_size(node, 2) == 2, "a height and a width");
  return {{node.input(0).dtype, broadcast(node.input(0).shape, node.input(1).shape)}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Box weights = weights_of(node);
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    if (at.back() != 0) return;
    const auto box_of = [&](int input) {
      return box_at(data_of(node, input), position_of(at, data_of(node, input).shape()));
    };
    Box deltas = box_of(1);
    for (int i = 0; i < 4; ++i) deltas[i] /= weights[i];
    const auto& op = node.attributes<DecodeBoxesDef>();
    const Box box = op.distances ? decode_distances(box_of(0), deltas)
                                 : decode_center_size(box_of(0), deltas, op.max_log_size, 0);
    set_box(outputs[0], position,
            node.has_input(2) ? clip_box(box, float_at(data_of(node, 2), 1), float_at(data_of(node, 2), 0))
                              : box);
  });
}

Job job(const NodeView& node) {
  const Dims& shape = node.output().shape;
  Job job{.epilogue = Epilogue::of(node).viewed(
              [](const Layout& layout) { return at_rank_4({.layout = layout}).layout; })};
  if (job.epilogue.live) job.epilogue.live->axis = 4 - node.output().rank();
  job.inputs = {{"BOXES", at_rank_4(node.input(0).device.broadcast_to(shape))},
                {"DELTAS", at_rank_4(node.input(1).device.broadcast_to(shape))}};
  if (node.has_input(2)) job.inputs.emplace_back("SIZE", as_list(node.input(2).device));
  const auto [x, y, width, height] = weights_of(node);
  job.parameters = BoxCoding{{x, y, width, height}, node.attributes<DecodeBoxesDef>().max_log_size};
  job.domain = job.epilogue.shape();
  job.domain[3] = 1;
  return job;
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const Program program = box_program(kernels::decode_boxes, setup)
                              .define("CLIPS", node.has_input(2))
                              .define("DISTANCES", node.attributes<DecodeBoxesDef>().distances);
  return single_job(node, setup, program, plain_walk(), job);
}

ValueId rows_read(const NodeView& node, int input, ValueId output_rows) {
  return input < 2 && node.output().rank() > 1
             ? rows_of_operand(node.input(input), node.output(), output_rows)
             : no_value;
}

}  // namespace

DEFINE_OPERATOR(DecodeBoxes) {
  return {.inputs = {.fewest = 2, .most = 3},
          .semantics = {infer, reference},
          .takes_epilogue = true,
          .kernels = {{.name = "decode_boxes", .prepare = prepare}},
          .rows_read = rows_read};
}

}  // namespace clarinet::ops
