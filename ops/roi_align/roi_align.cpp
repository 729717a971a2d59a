#include <algorithm>

#include "ops/boxes/boxes.hpp"
#include "ops/roi_align/roi_align_args.clh"

namespace clarinet::ops {
namespace {

using schema::PyramidRoiAlignDef;
using schema::RoiPreset;

constexpr int boxes_input = 0;
constexpr int images_input = 1;
constexpr int meta_input = 2;
constexpr int first_map = 3;
/// As many as OpenCL's least room for arguments holds. Each level halves the one before.
/// A bin that would take more along one axis lies all but wholly outside its map, and gives 0.
constexpr int most_samples = 1 << 16;

/// The attributes with the preset filled in.
struct Rules {
  const PyramidRoiAlignDef& op;
  int levels;
  bool is_matterport = op.preset == RoiPreset::Matterport;
  bool yxyx = op.box_order ? *op.box_order == schema::BoxOrder::Yxyx : is_matterport;
  bool normalized = op.normalized.value_or(is_matterport);
  bool corners = op.sampling ? *op.sampling == schema::RoiSampling::Corners : is_matterport;
  bool aligned = op.aligned.value_or(op.preset == RoiPreset::Detectron2);
  int samples = std::max(op.sampling_ratio.value_or(op.preset == RoiPreset::Detectron2 ? 0 : 2), 0);

  explicit Rules(const NodeView& node)
      : op{node.attributes<PyramidRoiAlignDef>()}, levels{node.input_count() - first_map} {}

  float scale_of(int level) const {
    return op.scales.empty() ? std::ldexp(1.0F, -op.min_level - level) : op.scales[level];
  }

  /// Counted from the finest map.
  int level_of(float area) const {
    if (!(area > 0)) return 0;
    const float ratio = std::sqrt(area) / op.canonical_size;
    const auto canonical = static_cast<float>(op.canonical_level);
    float level = std::floor(canonical + std::log2(ratio) + 1e-6F);
    if (op.level_rule.value_or(op.preset) == RoiPreset::Matterport)
      level = canonical + std::nearbyint(std::log2(ratio));
    if (op.level_rule.value_or(op.preset) == RoiPreset::Detectron2)
      level = std::floor(canonical + std::log2(ratio + 1e-8F));
    return static_cast<int>(
        std::clamp(level - static_cast<float>(op.min_level), 0.0F, static_cast<float>(levels - 1)));
  }

  /// Found by bisection, so that the kernel need only compare, and no device's logarithm can move a box.
  float least_area(int level) const {
    std::int32_t low = 0;
    auto high = std::bit_cast<std::int32_t>(std::numeric_limits<float>::infinity());
    while (low < high) {
      const std::int32_t middle = low + (high - low) / 2;
      level_of(std::bit_cast<float>(middle)) >= level ? high = middle : low = middle + 1;
    }
    return std::bit_cast<float>(low);
  }
};

/// The last two axes of an input whose others are all 1, as [1, 1, rows, columns].
Dims matrix_of(const NodeView& node, int input) {
  Dims shape = node.float_input(input, 1).shape;
  shape.insert(shape.begin(), 1);
  node.expect(input, product({shape.begin(), shape.end() - 2}) == 1,
              "a matrix, with only sizes of 1 before it");
  return {shape.end() - 2, shape.end()};
}

DeviceTensor as_matrix(const DeviceTensor& tensor) {
  const auto rank = static_cast<int>(tensor.shape().size());
  return at_rank_4(tensor.picked({rank > 1 ? rank - 2 : Layout::unit_axis, rank - 1}));
}

std::vector<TensorType> infer(const NodeView& node) {
  const Rules rules{node};
  const PyramidRoiAlignDef& op = rules.op;
  require(rules.levels >= 1, "found no pyramid level, expected the maps from input {} on", first_map);
  const Dims boxes = matrix_of(node, boxes_input);
  node.expect(boxes_input, boxes[1] == 4, "4 on the last axis");
  if (node.has_input(images_input)) expect_indices(node, images_input, boxes[0]);
  require(op.pooled_h >= 1 && op.pooled_w >= 1, "the pooled size is {}x{}, expected at least 1x1",
          op.pooled_h, op.pooled_w);
  require(op.canonical_size > 0 && std::isfinite(op.canonical_size),
          "canonical_size is {}, expected more than 0", op.canonical_size);
  require(std::abs(op.min_level + 0.0) <= 64, "min_level is {}, expected -64 to 64", op.min_level);
  require(rules.samples <= 1024, "sampling_ratio is {}, expected at most 1024", rules.samples);
  require(op.scales.empty() || std::ssize(op.scales) == rules.levels,
          "found {} pyramid levels, expected the {} that have scales", rules.levels, op.scales.size());
  require(rules.normalized || !rules.corners,
          "boxes are in pixels, expected normalised ones for sampling at corners");
  if (node.has_input(meta_input)) {
    const Dims meta = matrix_of(node, meta_input);
    node.expect(meta_input, !below(meta[1], 6) && meta[0] != 0, "the height and width as its values 4 and 5");
  } else {
    require(!rules.normalized || (op.image_height > 0 && op.image_width > 0) ||
                (rules.corners && rules.levels == 1),
            "boxes are normalised, expected image_meta, or image_height and image_width");
  }
  const Value& finest = node.float_input(first_map, 4, 4);
  for (int input = first_map; input < node.input_count(); ++input) {
    const Dims& map = node.float_input(input, 4, 4).shape;
    if (differ(map[0], finest.shape[0]) || differ(map[1], finest.shape[1]) || map[2] == 0 || map[3] == 0) {
      node.expect(input, false, "a map with the batch and channels of the first, as {}", finest.describe());
    }
  }
  return {{finest.dtype, {boxes[0], finest.shape[1], op.pooled_h, op.pooled_w}}};
}

/// The positions along one axis that a bin reads, and how many samples it has in all.
std::pair<std::vector<float>, float> samples_of(const Rules& rules, float from, float to, std::int64_t index,
                                                int bins, float scale, std::int64_t size) {
  const auto last = static_cast<float>(size - 1);
  const auto i = static_cast<float>(index);
  std::vector<float> positions;
  if (rules.corners) {
    const float at = bins > 1 ? from * last + i * ((to - from) * last / static_cast<float>(bins - 1))
                              : 0.5F * (from + to) * last;
    if (at >= 0 && at <= last) positions.push_back(at);
    return {positions, 1};
  }
  const float shift = rules.aligned ? 0.5F : 0;
  const float start = from * scale - shift;
  const float length = to * scale - shift - start;
  const float bin = (rules.aligned ? length : std::fmax(length, 1.0F)) / static_cast<float>(bins);
  const float count = rules.samples > 0 ? static_cast<float>(rules.samples) : std::ceil(bin);
  for (int t = 0; count <= most_samples && static_cast<float>(t) < count; ++t) {
    const float at = start + i * bin + (static_cast<float>(t) + 0.5F) * bin / count;
    if (at >= -1 && at <= last + 1) positions.push_back(std::clamp(at, 0.0F, last));
  }
  return {positions, count};
}

/// The four pixels about a sample, each times its weight.
std::array<double, 4> weighted_pixels(const Tensor& map, std::int64_t plane, float y, float x) {
  const std::int64_t height = map.shape()[2];
  const std::int64_t width = map.shape()[3];
  const auto pixel = [&](int down, int right) {
    const std::int64_t row = std::min(static_cast<std::int64_t>(y) + down, height - 1);
    const std::int64_t column = std::min(static_cast<std::int64_t>(x) + right, width - 1);
    return map.real((plane * height + row) * width + column) * std::abs(1.0 - down - (y - std::floor(y))) *
           std::abs(1.0 - right - (x - std::floor(x)));
  };
  return {pixel(0, 0), pixel(0, 1), pixel(1, 0), pixel(1, 1)};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Rules rules{node};
  const Shape shape = outputs[0].shape();
  for_each_coordinate({shape[0], shape[2], shape[3]}, [&](const Shape& at, std::int64_t /*position*/) {
    Box box = box_at(data_of(node, boxes_input), 4 * at[0]);
    if (rules.yxyx) box = {box[1], box[0], box[3], box[2]};
    const std::int64_t image = node.has_input(images_input) ? data_of(node, images_input).integer(at[0]) : 0;
    const std::int64_t batch = data_of(node, first_map).shape()[0];
    require(image < batch, "found the image index {}, expected one below the batch of {}", image, batch);
    if (image < 0 || !std::ranges::all_of(box, [](float corner) { return std::isfinite(corner); })) return;

    float area = (box[2] - box[0]) * (box[3] - box[1]);
    if (rules.normalized) {
      std::array extent{rules.op.image_width, rules.op.image_height};
      if (node.has_input(meta_input)) {
        const Shape meta = to_shape(matrix_of(node, meta_input));
        const std::int64_t row = std::min(image, meta[0] - 1) * meta[1];
        extent = {float_at(data_of(node, meta_input), row + 5), float_at(data_of(node, meta_input), row + 4)};
      }
      area = area * extent[1] * extent[0];
      for (int corner = 0; !rules.corners && corner < 4; ++corner) box[corner] *= extent[corner % 2];
    }
    const int level = rules.level_of(area);
    const Tensor& map = data_of(node, first_map + level);
    const auto [ys, down] =
        samples_of(rules, box[1], box[3], at[1], rules.op.pooled_h, rules.scale_of(level), map.shape()[2]);
    const auto [xs, across] =
        samples_of(rules, box[0], box[2], at[2], rules.op.pooled_w, rules.scale_of(level), map.shape()[3]);
    for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
      const double count = std::fmax(down * across, 1);
      double sum = 0;
      double largest =
          static_cast<double>(ys.size() * xs.size()) < count ? 0 : -std::numeric_limits<double>::infinity();
      for (const float y : ys) {
        for (const float x : xs) {
          for (const double part : weighted_pixels(map, image * shape[1] + channel, y, x)) {
            sum += part;
            largest = std::max(largest, part);
          }
        }
      }
      outputs[0].set_real(position_of({at[0], channel, at[1], at[2]}, shape),
                          rules.op.maximum ? largest : sum / count);
    }
  });
}

Job job(const NodeView& node, int vectors) {
  const Rules rules{node};
  Job job{.epilogue = Epilogue::of(node)};
  Pyramid pyramid{rules.op.image_height, rules.op.image_width};
  for (int level = 0; level < rules.levels; ++level) {
    job.inputs.emplace_back(fmt::format("MAP{}", level), node.input(first_map + level).device);
    pyramid.scales[level] = rules.scale_of(level);
    pyramid.least_areas[level] = rules.least_area(level);
  }
  job.parameters = pyramid;
  job.inputs.emplace_back("BOXES", as_matrix(node.input(boxes_input).device));
  if (node.has_input(images_input))
    job.inputs.emplace_back("IMAGES", as_list(node.input(images_input).device));
  if (node.has_input(meta_input)) job.inputs.emplace_back("META", as_matrix(node.input(meta_input).device));
  job.domain = job.epilogue.shape();
  job.domain[1] = floor_div(job.domain[1], vectors);
  return job;
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const Rules rules{node};
  std::string maps;
  for (int level = 0; level < rules.levels; ++level) maps += fmt::format("EACH(MAP{0},{0}) ", level);
  // Working out the samples costs as much as reading them for one vector, so many channels share it in pairs.
  const int vectors = node.output().shape[1].multiple_of(64) ? 2 : 1;
  const Program program = box_program(kernels::roi_align, setup)
                              .define("VECTORS", vectors)
                              .define("MAPS(EACH)", maps)
                              .define("LEVELS", rules.levels)
                              .define("YXYX", rules.yxyx)
                              .define("NORMALIZED", rules.normalized)
                              .define("CORNERS", rules.corners)
                              .define("ALIGNED", rules.aligned)
                              .define("SAMPLES", rules.samples)
                              .define("MOST_SAMPLES", most_samples)
                              .define("MAXIMUM", rules.op.maximum)
                              .define("HAS_IMAGES", node.has_input(images_input))
                              .define("HAS_META", node.has_input(meta_input));
  // The maps' layout decides the walk, since a result costs many loads and one store.
  const DeviceTensor& finest = node.input(first_map).device;
  const Walk walk =
      finest.layout.pitches[1] == 1
          ? Walk{{1, 3, 2, 0}, lanes_for(finest.shape()[1], widest_lanes(setup.device(), finest.dtype))}
          : plain_walk();
  return single_job(node, setup, program, walk,
                    [vectors](const NodeView& planned) { return job(planned, vectors); });
}

LayoutRequest layouts(const NodeView& node) {
  LayoutRequest result{.output = Arrangement::of(Format::Byxf, 4)};
  for (int input = first_map; input < node.input_count(); ++input)
    result.inputs.push_back(channels_last(input));
  return result;
}

ValueId rows_read(const NodeView& node, int input, ValueId output_rows) {
  return input <= images_input && node.input(input).rank() == 2 - input ? output_rows : no_value;
}

}  // namespace

DEFINE_OPERATOR(PyramidRoiAlign) {
  return {.inputs = {.most = first_map + MAX_LEVELS, .data = {~0U << first_map}},
          .semantics = {infer, reference, work_by_data},
          .flow = Flow::Averages,
          .takes_epilogue = true,
          .kernels = {{.name = "roi_align", .layouts = layouts, .prepare = prepare}},
          .rows_read = rows_read};
}

}  // namespace clarinet::ops
