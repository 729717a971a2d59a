#include <algorithm>
#include <numeric>

#include "ops/boxes/boxes.hpp"
#include "ops/selection/selection.hpp"

namespace clarinet::ops {
namespace {

/// As many as OpenCL's least room for arguments holds.
constexpr int most_levels = 8;
/// Of one slice.
constexpr std::int64_t most_maxima = 1024;

int level_count(const NodeView& node) { return node.input_count() / 2; }
int k_of(const NodeView& node) { return node.attributes<schema::TopKPerLevelDef>().k; }
int classes_of(const NodeView& node) { return node.attributes<schema::TopKPerLevelDef>().classes; }

std::vector<TensorType> infer(const NodeView& node) {
  const int levels = level_count(node);
  require(node.input_count() % 2 == 0, "found {} inputs, expected scores and deltas for each level",
          node.input_count());
  require(k_of(node) >= 1 && classes_of(node) >= 1, "k is {} and classes is {}, expected at least 1",
          k_of(node), classes_of(node));
  const Dim& batch = node.float_input(0, 4, 4).shape[0];
  for (int level = 0; level < levels; ++level) {
    const Dims& scores = node.float_input(level, 4, 4).shape;
    const Dims& deltas = node.float_input(levels + level, 4, 4).shape;
    node.expect(level, scores[1].multiple_of(classes_of(node)), "channels for each of {} classes",
                classes_of(node));
    const Dims expected{batch, floor_div(scores[1], classes_of(node)) * 4, scores[2], scores[3]};
    node.expect(level, !differ(scores[0], batch), "a batch of {}", to_string(batch));
    for (int axis = 0; axis < 4; ++axis) {
      if (differ(deltas[axis], expected[axis])) node.expect(levels + level, false, "{}", to_string(expected));
    }
  }
  return {{node.input(0).dtype, {batch, k_of(node), levels}},
          {node.input(levels).dtype, {batch, k_of(node), levels, 4}},
          {DType::I32, {batch, k_of(node), levels}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const int levels = level_count(node);
  for_each_coordinate({outputs[0].shape()[0], levels}, [&](const Shape& list, std::int64_t /*position*/) {
    const Tensor& scores = data_of(node, static_cast<int>(list[1]));
    const Tensor& deltas = data_of(node, levels + static_cast<int>(list[1]));
    const std::int64_t cell = scores.shape()[1];
    const std::int64_t places = scores.shape()[2] * scores.shape()[3];
    const auto score = [&](std::int64_t anchor) {
      return scores.real((list[0] * cell + anchor % cell) * places + anchor / cell);
    };
    Shape anchors(cell * places);
    std::ranges::iota(anchors, 0);
    std::erase_if(anchors, [&](std::int64_t anchor) { return std::isnan(score(anchor)); });
    std::ranges::stable_sort(anchors, std::greater{}, score);
    anchors.resize(k_of(node), -1);
    for (std::int64_t rank = 0; rank < k_of(node); ++rank) {
      const std::int64_t anchor = anchors[rank];
      const std::int64_t position = position_of({list[0], rank, list[1]}, outputs[0].shape());
      outputs[0].set_real(position, anchor < 0 ? std::nan("") : score(anchor));
      outputs[2].set_integer(position, anchor);
      if (anchor >= 0)
        set_box(
            outputs[1], 4 * position,
            box_at(deltas, (list[0] * cell + anchor % cell) / classes_of(node) * 4 * places + anchor / cell,
                   places));
    }
  });
}

Job gathering_job(const NodeView& node) {
  const std::vector<int> as_rank_4{0, 1, 2, Layout::unit_axis};
  Job job{.other_outputs = {{"DELTAS", node.output(1).device},
                            {"NUMBERS", node.output(2).device.picked(as_rank_4)}},
          .epilogue = {node.output(0).device.picked(as_rank_4)}};
  for (int level = 0; level < level_count(node); ++level) {
    job.inputs.emplace_back(fmt::format("SCORES{}", level), node.input(level).device);
    job.inputs.emplace_back(fmt::format("DELTAS{}", level), node.input(level_count(node) + level).device);
  }
  return job;
}

Kernel prepare(const NodeView& node, Setup& setup, const Selector& selector) {
  const int levels = level_count(node);
  std::string score_maps;
  std::string both_maps;
  std::int64_t half_levels = 0;
  for (int level = 0; level < levels; ++level) {
    half_levels |= node.input(level).device.dtype == DType::F16 ? 1 << level : 0;
    score_maps += fmt::format("EACH(SCORES{0},{0}) ", level);
    both_maps += fmt::format("EACH(SCORES{0},DELTAS{0},{0}) ", level);
  }
  const auto over_slices = [&](Program program) {
    program.lanes({})
        .define("LEVELS", levels)
        .define("MAPS(EACH)", score_maps)
        .define("HALF_LEVELS", half_levels);
    for (int level = 0; level < levels; ++level)
      program.tensor(fmt::format("SCORES{}", level), node.input(level).device);
    return program.add_to(setup);
  };
  const ProgramId anchor_maxima =
      over_slices(selector.program(kernels::anchor_maxima).define("THREADS", most_maxima));
  const ProgramId best_anchors = over_slices(selector.program(kernels::best_anchors));
  const JobKernel gather{job_program(kernels::gather_anchors, setup)
                             .define("MAPS(EACH)", both_maps)
                             .define("LEVELS", levels)
                             .define("CLASSES", classes_of(node)),
                         gathering_job(node), plain_walk(), setup};
  return [=](const NodeView& planned, PlanRecorder& recorder) {
    const std::int64_t k = k_of(planned);
    std::int64_t most = 1;
    for (int level = 0; level < levels; ++level) {
      const Dims& shape = planned.input(level).shape;
      most = std::max(most, product({shape.begin() + 1, shape.end()}).value());
    }
    // The two rounds read about equally many keys each.
    const auto slices =
        std::max<std::int64_t>(std::llround(std::sqrt(static_cast<double>(most) /
                                                      static_cast<double>(std::max<std::int64_t>(k, 1024)))),
                               1);
    const Dim lists = planned.output().shape[0] * levels;
    const DeviceTensor keys = recorder.scratch(DType::I64, {lists, slices, k});
    const std::int64_t parts =
        slices > 1 && k <= selector.batch()
            ? std::min(most_maxima, ceil_div(std::int64_t{2} * selector.batch(), slices))
            : 0;
    const DeviceTensor maxima = recorder.scratch(DType::I64, {lists, slices, parts});
    const auto over_levels = [&](const ProgramId& program) {
      Launch launch{program, (lists * slices).value()};
      for (int level = 0; level < levels; ++level) launch.read(planned.input(level).device);
      return launch;
    };
    if (parts > 0)
      recorder.launch(over_levels(anchor_maxima).write_flat(maxima).pass(Slicing{slices, parts, k}));
    recorder.launch(
        over_levels(best_anchors).read_flat(maxima).write_flat(keys).pass(Slicing{slices, parts, k}));
    Job job = gathering_job(planned);
    job.flat_inputs = {slices > 1 ? selector.merged(keys, k, recorder) : keys};
    gather.record(job, recorder);
  };
}

}  // namespace

DEFINE_OPERATOR(TopKPerLevel) {
  return {.inputs = {.fewest = 2, .most = 2 * most_levels},
          .semantics = {infer, reference},
          .kernels = selection_kernels(prepare)};
}

}  // namespace clarinet::ops
