#include "ops/boxes/boxes.hpp"

namespace clarinet::ops {
namespace {

constexpr int unit = Layout::unit_axis;

std::vector<TensorType> infer(const NodeView& node) {
  constexpr std::int64_t most_bins = 64;
  const Value& x = node.float_input(0, 4, 4);
  node.expect(
      0, x.shape[1] == 4 && x.shape[2] != 0 && below(x.shape[2], (node.has_input(1) ? most_bins : 1) + 1),
      "4 sides, each a distance or up to {} bins that have values", most_bins);
  if (node.has_input(1))
    node.expect(1, node.float_input(1).shape == Dims{x.shape[2]}, "a value for each bin");
  if (node.has_input(2)) {
    const Dims& anchors = node.float_input(2, 3, 3).shape;
    node.expect(2, anchors[0] == 1 && anchors[1] == 2 && !differ(anchors[2], x.shape[3]), "[1,2,{}]",
                to_string(x.shape[3]));
  }
  return {{x.dtype, {x.shape[0], 4, x.shape[3]}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor& x = data_of(node, 0);
  for_each_coordinate(outputs[0].shape(), [&](const Shape& at, std::int64_t position) {
    const auto side = [&](std::int64_t number) {
      std::vector<double> logits(x.shape()[2]);
      for (std::int64_t bin = 0; bin < std::ssize(logits); ++bin)
        logits[bin] = x.real(position_of({at[0], number, bin, at[2]}, x.shape()));
      double total = 0;
      double sum = 0;
      for (std::int64_t bin = 0; node.has_input(1) && bin < std::ssize(logits); ++bin) {
        const double weight = std::exp(logits[bin] - std::ranges::max(logits));
        total += weight;
        sum += weight * data_of(node, 1).real(bin);
      }
      const double distance = node.has_input(1) ? sum / total : logits[0];
      if (!node.has_input(2)) return distance;
      return data_of(node, 2).real(number % 2 * x.shape()[3] + at[2]) + (number < 2 ? -distance : distance);
    };
    const bool is_centred = node.has_input(2) && node.attributes<schema::DecodeDistancesDef>().centred;
    outputs[0].set_real(position, !is_centred ? side(at[1])
                                  : at[1] < 2 ? (side(at[1]) + side(at[1] + 2)) / 2
                                              : side(at[1]) - side(at[1] - 2));
  });
}

Job job(const NodeView& node) {
  Job job{.inputs = {{"SRC", node.input(0).device}}, .epilogue = Epilogue::of(node).picked({0, 1, unit, 2})};
  job.domain = {job.epilogue.shape()[0], 2, 1, job.epilogue.shape()[3]};
  if (node.has_input(1)) job.inputs.emplace_back("BINS", at_rank_4(node.input(1).device));
  if (node.has_input(2))
    job.inputs.emplace_back("ANCHORS",
                            node.input(2).device.picked({unit, 1, unit, 2}).broadcast_to(job.domain));
  return job;
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const DeviceTensor& bins = node.input(0).device;
  // Mesa would keep the quads in scratch memory.
  const bool in_quads = node.has_input(1) && !setup.device().driver_inlines && bins.dtype == DType::F32 &&
                        bins.shape()[2].multiple_of(4) && below(bins.shape()[2], 17) &&
                        bins.layout.has_rows_along(2, 4);
  const Program program = job_program(kernels::decode_distances, setup)
                              .define("BINS_IN_QUADS", in_quads)
                              .define("COUNT", node.has_input(1) ? node.input(0).shape[2].value() : 0)
                              .define("HAS_ANCHORS", node.has_input(2))
                              .define("CENTRED", node.attributes<schema::DecodeDistancesDef>().centred);
  return single_job(node, setup, program, plain_walk(), job);
}

}  // namespace

DEFINE_OPERATOR(DecodeDistances) {
  return {.inputs = {.most = 3},
          .semantics = {infer, reference, work_by_data},
          .takes_epilogue = true,
          .kernels = {{.name = "decode_distances", .prepare = prepare}},
          .rows_read = rows_of_first_input};
}

}  // namespace clarinet::ops
