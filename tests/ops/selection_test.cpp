#include <cmath>

#include "tests/harness/boxes.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;

/// Multiples of 1/64, so that half holds them and decoding them by corners is exact.
Operand coarse(Tensor tensor) {
  for (float& value : tensor.values<float>()) value = std::round(value * 64) / 64;
  return {std::move(tensor)};
}

/// [1, 2, count * size, 1], with each box at `offset` in its `size` values.
Operand priors(std::int64_t count, double extent = 1, std::int64_t size = 4, std::int64_t offset = 0) {
  const Tensor boxes = seeded_boxes({count}, extent);
  Tensor all{DType::F32, {1, 2, count * size, 1}};
  for (std::int64_t i = 0; i < boxes.size(); ++i) {
    all.set_real(i / 4 * size + offset + i % 4, boxes.real(i));
    all.set_real((count + i / 4) * size + offset + i % 4, i % 4 < 2 ? 0.125 : 0.25);
  }
  return {all};
}

Case detection_case(const std::string& why, DetectionOutputDef op, std::int64_t count = 300,
                    double extent = 1) {
  op.num_classes = 4;
  const std::int64_t boxes = count * (op.share_location ? 1 : op.num_classes);
  return {why,
          op,
          {coarse(seeded({2, boxes * 4, 1, 1}, DType::F32, 0, 0.2)),
           {seeded_scores({2, count * op.num_classes, 1, 1})},
           priors(count, extent, op.prior_info_size, op.prior_coordinates_offset)}};
}

std::vector<Case> detection_outputs() {
  return {detection_case("SSD's", {.keep_top_k = 50,
                                   .nms_threshold = 0.45F,
                                   .top_k = 100,
                                   .code_type = CodeType::CenterSize,
                                   .confidence_threshold = 0.01F}),
          detection_case("few pass, by score", {.keep_top_k = 50,
                                                .confidence_threshold = 0.98F,
                                                .decrease_label_id = true,
                                                .order = RowOrder::ByScore}),
          detection_case("a box for each class", {.keep_top_k = 700,
                                                  .share_location = false,
                                                  .background_label_id = -1,
                                                  .code_type = CodeType::CornerSize,
                                                  .clip = true}),
          detection_case("an adaptive threshold", {.keep_top_k = 200,
                                                   .background_label_id = 2,
                                                   .nms_threshold = 0.9F,
                                                   .eta = 0.97F,
                                                   .variance_encoded_in_target = true}),
          detection_case("priors in pixels, from proposals",
                         {.keep_top_k = 20,
                          .code_type = CodeType::CenterSize,
                          .prior_info_size = 5,
                          .prior_coordinates_offset = 1,
                          .prior_is_normalized = false,
                          .input_width = 200,
                          .input_height = 100,
                          .max_log_size = 0.03F},
                         100, 100)};
}

std::vector<Case> proposals() {
  const auto proposal_case = [](const char* why, ProposalDef op, const std::vector<float>& info) {
    op.ratios = {0.5F, 1, 2};
    op.scales = {2, 4};
    return Case{why,
                op,
                {{seeded_scores({1, 12, 9, 11})},
                 {seeded({1, 24, 9, 11}, DType::F32, 0, 0.3)},
                 {Tensor::of({1, std::ssize(info)}, info)}}};
  };
  return {
      proposal_case("Caffe's", {.post_nms_topn = 100}, {144, 176, 1.5F}),
      proposal_case("rows left over", {.iou_threshold = 0.2F, .pre_nms_topn = 200}, {144, 176, 1.3F, 2.1F}),
      proposal_case("TensorFlow's",
                    {.post_nms_topn = 40,
                     .coordinates_offset = 0,
                     .box_coordinate_scale = 10,
                     .box_size_scale = 5,
                     .round_ratios = false,
                     .swap_xy = true,
                     .initial_clip = true,
                     .shift_anchors = true},
                    {144, 176, 1.5F, 1.1F, 0.8F, 0})};
}

std::vector<Case> suppressions() {
  Tensor images{DType::I32, {200}};
  for (std::int64_t row = 0; row < images.size(); ++row)
    images.set_integer(row, row % 5 == 4 ? -1 : row % 2 * 2);
  Tensor spoilt_scores = seeded_scores({1, 60, 1});
  Tensor spoilt_boxes = seeded_boxes({1, 60, 1}, 30);
  for (std::int64_t i = 0; i < 20; ++i)
    spoilt_scores.set_real(3 * i, std::array<double, 4>{NAN, -0.0, 0, INFINITY}[i % 4]);
  for (std::int64_t i = 0; i < 20; ++i) spoilt_boxes.set_real(11 * i, i % 2 == 0 ? NAN : 1e30);
  return {{"by class, batched",
           BatchedNmsDef{.score_threshold = 0.3F, .min_size = 4, .max_detections = 70, .background = 0},
           {{seeded_boxes({2, 150, 3}, 60)}, {seeded_scores({2, 150, 3})}}},
          {"packed rows, an image with none",
           BatchedNmsDef{.iou_threshold = 0.1F, .top_k = 40, .ties = Ties::ByGroup},
           {{seeded_boxes({200, 1}, 60)},
            {seeded_scores({200, 4})},
            as_given(images),
            integers({3}),
            as_given(Tensor::of<std::int32_t>({1}, {170}))}},
          {"more boxes than a batch of keys",
           BatchedNmsDef{.iou_threshold = 0.6F, .max_detections = 5000},
           {{seeded_boxes({1, 4500, 1}, 500)}, {seeded_scores({1, 4500, 2})}}},
          {"not numbers", BatchedNmsDef{}, {as_given(spoilt_boxes), {spoilt_scores}}}};
}

std::vector<Case> top_ks() {
  const auto levels = [](std::int64_t side) {
    return std::vector<Operand>{{seeded_scores({2, 3, side, side + 3})},
                                {seeded_scores({2, 3, 2, 3})},
                                fed({2, 12, side, side + 3}),
                                fed({2, 12, 2, 3})};
  };
  std::vector<Operand> equal = levels(60);
  equal[0] = {Tensor{DType::F32, {2, 3, 60, 63}}};
  return {
      {"slices of equal scores", TopKPerLevelDef{.k = 100}, equal},
      {"a level with too few", TopKPerLevelDef{.k = 25}, levels(9)},
      {"classes", TopKPerLevelDef{.k = 40, .classes = 3}, {{seeded_scores({2, 6, 5, 4})}, fed({2, 8, 5, 4})}},
      {"slices", TopKPerLevelDef{.k = 100}, levels(90)},
      {"more than a batch of keys", TopKPerLevelDef{.k = 2500}, levels(50)}};
}

TEST_CASE("suppression drops a box only above the threshold, and breaks ties as stated") {
  const Operand boxes{Tensor::of<float>({1, 3, 1, 4}, {0, 0, 4, 4, 0, 0, 4, 2, 0, 0, 4, 3})};
  const Operand scores{Tensor::of<float>({1, 3, 2}, {0.5F, 1, 1, 0, 1, 0})};
  const auto bottoms = [&](const BatchedNmsDef& op) {
    const Numbers kept = reference_of({"", op, {boxes, scores}});
    return Numbers{kept[3], kept[7], kept[11]};
  };
  CHECK(bottoms({.score_threshold = 0}) == Numbers{4, 2, 4});
  CHECK(bottoms({.score_threshold = 0, .ties = Ties::ByGroup}) == Numbers{2, 4, 4});
  CHECK(bottoms({.iou_threshold = 0.49F, .score_threshold = 0}) == Numbers{4, 2, 0});
  CHECK(bottoms({.score_threshold = 0.5F}) == Numbers{4, 2, 0});
}

TEST_CASE("detection output gives rows worked by hand") {
  const Operand location{Tensor::of<float>({2, 8}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1})};
  const Operand confidence{Tensor::of<float>({2, 6}, {1, 0.25F, 0.75F, 1, 0, 0, 1, 0, 0, 1, 0.5F, 0})};
  const Operand prior{Tensor::of<float>(
      {1, 2, 8}, {0, 0, 0.5F, 0.5F, 0.5F, 0.5F, 1, 1, 1, 1, 1, 1, 0.25F, 0.25F, 0.25F, 0.25F})};
  CHECK(reference_of(
            {"",
             DetectionOutputDef{.num_classes = 3, .keep_top_k = 2, .confidence_threshold = 0, .clip = true},
             {location, confidence, prior}}) == Numbers{0, 1,  0.25, 0,   0, 0.5, 0.5, 0,    2,    0.75,
                                                        0, 0,  0.5,  0.5, 1, 1,   0.5, 0.75, 0.75, 1,
                                                        1, -1, 0,    0,   0, 0,   0,   0});
}

TEST_CASE("proposal gives Faster R-CNN's first anchor") {
  // The anchor is (-84, -40, 99, 55). Decoding with an offset of 1 moves its far corner by one pixel.
  const ProposalDef op{.post_nms_topn = 2, .ratios = {0.5F}, .scales = {8}};
  CHECK(reference_of({"",
                      op,
                      {{Tensor::of<float>({1, 2, 1, 1}, {0, 1})},
                       {Tensor{DType::F32, {1, 4, 1, 1}}},
                       {Tensor::of<float>({3}, {50, 600, 1})}}}) ==
        Numbers{0, 0, 0, 100, 49, -1, 0, 0, 0, 0});
}

std::vector<Case> class_suppressions() {
  const auto limit = [](float value) { return Operand{Tensor::of<float>({1}, {value}), true, false}; };
  const std::vector<Operand> operands{coarse(seeded_boxes({2, 301}, 1)), fed({2, 3, 301}), integers({40}),
                                      limit(0.4F), limit(-0.5F)};
  return {{"a batch with three classes", ClassNmsDef{}, operands}};
}

TEST_CASE("NMS by class: cooperative") { check_kernel("cooperative", float_types, class_suppressions()); }
TEST_CASE("NMS by class: serial") { check_kernel("serial", float_types, class_suppressions()); }

TEST_CASE("batched NMS: cooperative") { check_kernel("cooperative", float_types, suppressions()); }
TEST_CASE("batched NMS: serial") { check_kernel("serial", float_types, suppressions()); }
TEST_CASE("top k per level: cooperative") { check_kernel("cooperative", float_types, top_ks()); }
TEST_CASE("top k per level: serial") { check_kernel("serial", float_types, top_ks()); }
TEST_CASE("detection output: cooperative") { check_kernel("cooperative", float_types, detection_outputs()); }
TEST_CASE("detection output: serial") { check_kernel("serial", float_types, detection_outputs()); }
TEST_CASE("proposal: cooperative") { check_kernel("cooperative", float_types, proposals()); }
TEST_CASE("proposal: serial") { check_kernel("serial", float_types, proposals()); }

}  // namespace
}  // namespace clarinet::tests
