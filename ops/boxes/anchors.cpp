#include "ops/boxes/box_args.clh"
#include "ops/boxes/boxes.hpp"

namespace clarinet::ops {
namespace {

using schema::AnchorsDef;

constexpr int first_map = 2;

int level_count(const NodeView& node) { return node.input_count() - first_map; }

std::int64_t cell_size(const NodeView& node) {
  const auto& op = node.attributes<AnchorsDef>();
  if (!op.cells.empty()) return std::ssize(op.cells) / 4 / level_count(node);
  return std::ssize(op.sizes) / level_count(node) * std::ssize(op.ratios);
}

/// The anchors about the origin: by level, then ratio, then size.
Tensor cell_anchors(const NodeView& node) {
  const auto& op = node.attributes<AnchorsDef>();
  if (!op.cells.empty()) return Tensor::of({std::ssize(op.cells)}, op.cells);
  const std::size_t sizes = op.sizes.size() / level_count(node);
  std::vector<float> corners;
  for (std::size_t first = 0; first < op.sizes.size(); first += sizes) {
    for (const float ratio : op.ratios) {
      for (const float size : std::span{op.sizes}.subspan(first, sizes)) {
        const float x = std::nearbyint(1 / std::sqrt(ratio) * size / 2);
        const float y = std::nearbyint(std::sqrt(ratio) * size / 2);
        corners.insert(corners.end(), {-x, -y, x, y});
      }
    }
  }
  return Tensor::of({std::ssize(corners)}, corners);
}

Dim anchor_count(const NodeView& node, int level) {
  const Dims& map = node.input(first_map + level).shape;
  return map[2] * map[3] * cell_size(node);
}

std::int64_t stride_of(const NodeView& node, int level, int axis) {
  return node.input(0).shape[axis].value() /
         std::max<std::int64_t>(node.input(first_map + level).shape[axis].value(), 1);
}

std::vector<TensorType> infer(const NodeView& node) {
  const auto& op = node.attributes<AnchorsDef>();
  require(op.cells.empty() ||
              (op.sizes.empty() && std::ssize(op.cells) == 4 * cell_size(node) * level_count(node)),
          "found {} corners and {} sizes, expected no size, and equally many boxes for the {} levels",
          op.cells.size(), op.sizes.size(), level_count(node));
  require(cell_size(node) > 0 && op.sizes.size() % level_count(node) == 0,
          "found {} sizes and {} ratios, expected some of each, and equally many sizes for the {} levels",
          op.sizes.size(), op.ratios.size(), level_count(node));
  for (const float ratio : op.ratios) require(ratio > 0, "a ratio is {}, expected more than 0", ratio);
  node.expect(0, node.input(0).rank() == 4, "an image of rank 4");
  Dim total = 0;
  for (int level = 0; level < level_count(node); ++level) {
    node.expect(first_map + level, node.input(first_map + level).rank() == 4, "a map of rank 4");
    total = total + anchor_count(node, level);
  }
  if (!node.has_input(1)) return {{DType::F32, {total, 4}}};
  const Value& numbers = node.input(1);
  node.expect(1, !is_float(numbers.dtype) && numbers.rank() == 3 && numbers.shape[2] == level_count(node),
              "integers [N,k,{}]", level_count(node));
  return {{DType::F32, {numbers.shape[0], numbers.shape[1], numbers.shape[2], 4}}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor cells = cell_anchors(node);
  const auto anchor = [&](int level, std::int64_t number) {
    require(number < anchor_count(node, level).value(),
            "found the index {}, expected one of level {}'s anchors", number, level);
    const std::int64_t width = node.input(first_map + level).shape[3].value();
    const std::int64_t place = number / cell_size(node);
    const std::int64_t row = place / width;
    Box box = box_at(cells, 4 * (level * cell_size(node) + number % cell_size(node)));
    for (const int corner : {0, 2}) {
      box[corner] += static_cast<float>(place % width * stride_of(node, level, 3));
      box[corner + 1] += static_cast<float>(row * stride_of(node, level, 2));
    }
    return box;
  };
  std::int64_t row = 0;
  for (; node.has_input(1) && row < data_of(node, 1).size(); ++row) {
    const std::int64_t number = data_of(node, 1).integer(row);
    if (number >= 0) set_box(outputs[0], 4 * row, anchor(static_cast<int>(row % level_count(node)), number));
  }
  for (int level = 0; !node.has_input(1) && level < level_count(node); ++level) {
    for (std::int64_t number = 0; number < anchor_count(node, level).value(); ++number) {
      set_box(outputs[0], 4 * row++, anchor(level, number));
    }
  }
}

Job job_without_tables(const NodeView& node) {
  Job job{.epilogue = {at_rank_4(node.output().device)}};
  if (node.has_input(1))
    job.inputs = {{"NUMBERS", node.input(1).device.picked({0, 1, 2, Layout::unit_axis})}};
  job.domain = job.epilogue.shape();
  job.domain[3] = 1;
  return job;
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const Program program = box_program(kernels::anchors, setup)
                              .define("LEVELS", level_count(node))
                              .define("CELL", cell_size(node))
                              .define("CHOSEN", node.has_input(1));
  return [kernel = JobKernel{program, job_without_tables(node), plain_walk(), setup},
          cells = setup.constant(cell_anchors(node))](const NodeView& planned, PlanRecorder& recorder) {
    Words levels;
    for (int level = 0; level < level_count(planned); ++level) {
      levels.append(Level{.count = anchor_count(planned, level),
                          .width = planned.input(first_map + level).shape[3],
                          .stride_y = stride_of(planned, level, 2),
                          .stride_x = stride_of(planned, level, 3)});
    }
    Job job = job_without_tables(planned);
    job.flat_inputs = {cells, recorder.table(Tensor::of({std::ssize(levels)}, levels))};
    kernel.record(job, recorder);
  };
}

}  // namespace

DEFINE_OPERATOR(Anchors) {
  return {.inputs = {.fewest = first_map + 1, .most = any_number},
          .semantics = {infer, reference},
          .kernels = {{.name = "anchors", .prepare = prepare}}};
}

}  // namespace clarinet::ops
