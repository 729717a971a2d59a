#include "ops/selection/suppression.hpp"

#include <algorithm>

namespace clarinet::ops {
namespace {

/// With a work-group for each of a few lists, most of a GPU would idle. Comparing all pairs uses all of it.
std::optional<ProgramId> resolving_program(const SuppressionTensors& tensors, const SuppressionRules& rules,
                                           const Selector& selector, Setup& setup) {
  constexpr std::int64_t most_rows = 1024;
  constexpr std::int64_t most_groups = 8;
  const Dims& shape = tensors.scores.shape();
  if (!selector.works_together() || tensors.images || tensors.classes || rules.eta < 1 ||
      !below(shape[1], most_rows + 1) || shape[1] == 0 || !below(shape[2], most_groups + 1))
    return std::nullopt;
  return selector.program(kernels::nms_resolve).define("ROWS", shape[1].value()).add_to(setup);
}

ProgramId suppressing_program(const SuppressionTensors& tensors, const SuppressionRules& rules,
                              Program program, Setup& setup) {
  program.exact_division(setup.device()).lanes({});
  program.tensor("BOXES", tensors.boxes).tensor("SCORES", tensors.scores);
  if (tensors.images) program.tensor("IMAGES", *tensors.images);
  if (tensors.classes) program.tensor("CLASSES", *tensors.classes);
  return program.define("PACKED", tensors.images.has_value())
      .define("HAS_CLASSES", tensors.classes.has_value())
      .define("CHUNK", rules.eta < 1 ? 1 : 32)
      .define("TIES_BY_GROUP", rules.ties_by_group)
      .add_to(setup);
}

Program writing_program(const SuppressionTensors& tensors, const SuppressionRules& rules,
                        const Setup& setup) {
  return job_program(kernels::write_detections, setup)
      .define("COLUMNS", tensors.rows.shape()[3].value())
      .define("TIES_BY_GROUP", rules.ties_by_group)
      .define("BY_GROUP", rules.rows_by_group)
      .define("HAS_CLASSES", tensors.classes.has_value())
      .define("LABEL_SHIFT", rules.label_shift);
}

Job writing_job(const SuppressionTensors& tensors, const SuppressionRules& rules) {
  const Dims& shape = tensors.scores.shape();
  // With no image, one work-item still writes the count.
  Job job{
      .inputs = {{"BOXES", tensors.boxes}, {"SCORES", tensors.scores}},
      .epilogue = {tensors.rows},
      .parameters = RowCounts{rules.most_kept, tensors.per_row},
      .domain = {1, 1, max(shape[0] * (rules.per_group ? shape[2] : 1), 1), std::max(rules.most_kept, 1)}};
  if (tensors.classes) job.inputs.emplace_back("CLASSES", *tensors.classes);
  constexpr std::array names{"COUNT", "KEPT_SCORES", "LABELS", "KEPT_IMAGES", "SOURCES"};
  for (std::size_t i = 0; i < tensors.other_outputs.size(); ++i)
    job.other_outputs.emplace_back(names[i], at_rank_4(tensors.other_outputs[i]));
  return job;
}

}  // namespace

void SuppressionRules::check() const {
  require(most_kept >= 1, "the most boxes to keep is {}, expected at least 1", most_kept);
  require(iou_threshold >= 0 && iou_threshold <= 1, "the overlap threshold is {}, expected 0 to 1",
          iou_threshold);
  require(!std::isnan(score_threshold), "the score threshold is NaN, expected a number");
  require(eta > 0 && eta <= 1, "eta is {}, expected more than 0 and at most 1", eta);
}

std::vector<Detection> suppress(std::vector<Detection> candidates, const SuppressionRules& rules) {
  std::erase_if(candidates, [&](const Detection& each) {
    const auto is_long = [&](int axis) {
      return each.box[2 + axis] - each.box[axis] + rules.offset >= rules.min_size;
    };
    const bool is_large = rules.min_size <= 0 || (is_long(0) && is_long(1));
    return each.group == rules.background || !(each.score > rules.score_threshold) || !is_large;
  });
  std::ranges::sort(candidates, {}, [&](const Detection& each) {
    return std::tuple{-each.score, rules.ties_by_group ? each.group : 0, each.row, each.group};
  });
  struct Progress {
    float threshold;
    int visited = 0;
    std::vector<Box> kept;
  };
  std::map<std::int64_t, Progress> groups;
  std::vector<Detection> result;
  for (const Detection& each : candidates) {
    Progress& group = groups.try_emplace(each.group, Progress{rules.iou_threshold}).first->second;
    if (std::ssize(result) == rules.most_kept || (rules.top_k >= 0 && ++group.visited > rules.top_k) ||
        std::ranges::any_of(group.kept, [&](const Box& box) {
          return overlap_of(box, each.box, rules.offset) > group.threshold;
        })) {
      continue;
    }
    group.kept.push_back(each.box);
    result.push_back(each);
    if (group.threshold > 0.5F) group.threshold *= rules.eta;
  }
  if (rules.rows_by_group) std::ranges::stable_sort(result, {}, &Detection::group);
  return result;
}

void set_row(std::span<Tensor> outputs, std::int64_t row, const Detection& kept, std::int64_t image) {
  set_box(outputs[0], 4 * row, kept.box);
  outputs[1].set_real(row, kept.score);
  outputs[2].set_integer(row, kept.group);
  outputs[3].set_integer(row, image);
}

Suppression::Suppression(const SuppressionTensors& example, const SuppressionRules& rules,
                         const Selector& selector, Setup& setup)
    : selector_{selector},
      resolve_{resolving_program(example, rules, selector, setup)},
      suppress_{suppressing_program(
          example, rules,
          resolve_ ? job_program(kernels::compare_all, setup) : selector.program(kernels::suppress), setup)},
      write_{writing_program(example, rules, setup), writing_job(example, rules), plain_walk(), setup} {}

void Suppression::record(const SuppressionTensors& tensors, const SuppressionRules& rules,
                         PlanRecorder& recorder) const {
  const Dims& shape = tensors.scores.shape();
  const Dim top_k = rules.top_k < 0 ? shape[1] : min(shape[1], rules.top_k);
  // One group's keys are its image's best already, if they have the room.
  const bool merges = shape[2] != 1 && !rules.per_group;
  const Dim most_kept = merges ? min(top_k, rules.most_kept) : rules.most_kept;
  const DeviceTensor keys = recorder.scratch(DType::I64, {shape[0], shape[2], most_kept});

  Launch launch{suppress_, (shape[0] * shape[2]).value()};
  launch.read(tensors.boxes).read(tensors.scores);
  if (tensors.classes) launch.read(*tensors.classes);
  if (tensors.images) {
    const auto all_rows = static_cast<std::int32_t>(shape[1].value());
    launch.read(*tensors.images)
        .read_flat(tensors.row_count ? *tensors.row_count
                                     : recorder.table(Tensor::of<std::int32_t>({1}, {all_rows})));
  }
  const NmsArgs arguments{
      rules.score_threshold, rules.iou_threshold, rules.min_size, rules.eta, rules.offset, top_k, most_kept,
      rules.background};
  if (resolve_) {
    const std::int64_t words = ceil_div(shape[1], 32).value();
    const DeviceTensor all_keys = recorder.scratch(DType::I64, {launch.groups, shape[1]});
    const DeviceTensor masks = recorder.scratch(DType::I32, {launch.groups, 2, words, shape[1]});
    Launch resolve{*resolve_, launch.groups};
    launch.groups *= words * ceil_div(shape[1], suppress_.group_size).value();
    recorder.launch(launch.write_flat(all_keys).write_flat(masks).pass(arguments));
    recorder.launch(
        resolve.read_flat(all_keys).read_flat(masks).write_flat(keys).pass(NmsLimits{top_k, most_kept}));
  } else {
    launch.write_flat(keys).write_flat(recorder.scratch(DType::F32, {shape[0], shape[2], most_kept, 4}));
    recorder.launch(launch.pass(arguments).pass_status());
  }

  Job job = writing_job(tensors, rules);
  job.flat_inputs = {merges ? selector_.merged(keys, rules.most_kept, recorder) : keys};
  write_.record(job, recorder);
}

}  // namespace clarinet::ops
