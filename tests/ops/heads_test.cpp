// The operators of today's detectors' heads.
#include <cmath>
#include <numbers>

#include "tests/harness/boxes.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;

std::vector<Case> selections() {
  const Operand boxes{seeded_boxes({2, 700}, 60)};
  return {{"each box's best class",
           SelectDetectionsDef{.iou_threshold = 0.4F, .max_detections = 90},
           {boxes, {seeded_scores({2, 700, 3})}}},
          {"every class, with no suppression",
           SelectDetectionsDef{.score_threshold = 0.9F, .centred = true, .every_class = true},
           {boxes, {seeded_scores({2, 700, 5})}}},
          {"given labels",
           SelectDetectionsDef{.iou_threshold = 0.2F},
           {boxes, {seeded_scores({2, 700, 1})}, as_given(seeded({2, 700}, DType::F32).cast(DType::I64))}},
          {"rotated",
           SelectDetectionsDef{.iou_threshold = 0.3F},
           {{seeded_boxes({2, 150}, 60)}, {seeded_scores({2, 150, 2})}, left_out(), fed({2, 150})}}};
}

TEST_CASE("a detection suppresses those of its class, and a rotated one does so even if it is dropped") {
  const Operand boxes{Tensor::of<float>({1, 4, 4}, {0, 0, 8, 2, 2, 0, 10, 2, 4, 0, 12, 2, 0, 0, 8, 2})};
  const Operand scores{Tensor::of<float>({1, 4, 2}, {0.9F, 0.8F, 0.8F, 0, 0.7F, 0, 0.3F, 0.6F})};
  const auto rights = [&](const std::vector<Operand>& operands) {
    const Numbers kept =
        reference_of({"", SelectDetectionsDef{.iou_threshold = 0.55F, .max_detections = 4}, operands});
    return Numbers{kept[2], kept[6], kept[10], kept[14]};
  };
  CHECK(rights({boxes, scores}) == Numbers{8, 12, 8, 0});
  // Neighbours have a ProbIoU of 0.70, and the first and the third of 0.44.
  CHECK(rights({boxes, scores, left_out(), {Tensor{DType::F32, {1, 4}}}}) == Numbers{8, 8, 0, 0});
  const Operand crossed{Tensor::of<float>({1, 4}, {0, std::numbers::pi_v<float> / 2, 0, 0})};
  CHECK(rights({boxes, scores, left_out(), crossed}) == Numbers{8, 10, 12, 8});
}

TEST_CASE("selecting detections: cooperative") { check_kernel("cooperative", {DType::F32}, selections()); }
TEST_CASE("selecting detections: serial") { check_kernel("serial", {DType::F32}, selections()); }

TEST_CASE("masks are blended from their own image's prototypes") {
  const Operand prototypes{Tensor::of<float>({2, 2, 1, 1}, {1, 2, 10, 20})};
  CHECK(reference_of(
            {"",
             BlendMasksDef{},
             {prototypes, {Tensor::of<float>({3, 2}, {1, 1, 1, -1, 5, 5})}, indices({3}, {0, 1, -1})}}) ==
        Numbers{3, -10, 0});
  check_kernel(
      "blend_masks", float_types,
      {{"ragged", BlendMasksDef{}, {fed({2, 9, 5, 19}), fed({4, 9}, 1), indices({4}, {1, 0, 1, -1})}}});
}

TEST_CASE("distances are the means of their bins, and span boxes about their anchors") {
  const float third = std::log(3.0F);
  const Operand logits{Tensor::of<float>({1, 4, 2, 1}, {0, 0, 0, third, third, 0, 0, 0})};
  const Operand bins{Tensor::of<float>({2}, {0, 4})};
  const Operand anchor{Tensor::of<float>({1, 2, 1}, {10, 20})};
  const auto check = [](const Case& node, const std::vector<float>& expected) {
    check_close(Tensor::of<float>({4},
                                  [&] {
                                    const Numbers found = reference_of(node);
                                    return std::vector<float>{found.begin(), found.end()};
                                  }()),
                Tensor::of({4}, expected), 1e-6);
  };
  check({"", DecodeDistancesDef{}, {logits, bins}}, {2, 3, 1, 2});
  check({"", DecodeDistancesDef{}, {logits, bins, anchor}}, {8, 17, 11, 22});
  check({"", DecodeDistancesDef{.centred = true}, {logits, bins, anchor}}, {9.5, 19.5, 3, 5});
  check_kernel("decode_distances", float_types,
               {{"centred boxes",
                 DecodeDistancesDef{.centred = true},
                 {fed({2, 4, 16, 21}), weights({16}, 3), fed({1, 2, 21}, 1)},
                 true},
                {"distances alone", DecodeDistancesDef{}, {fed({1, 4, 5, 3}), weights({5})}},
                {"no bins", DecodeDistancesDef{}, {fed({2, 4, 1, 7}), left_out(), weights({1, 2, 7})}}});
}

TEST_CASE("deformable attention sums weighted samples of all levels") {
  const Operand shares{Tensor::of<float>({1, 1, 1, 2}, {0.5F, 2})};
  const Operand map{Tensor::of<float>({1, 1, 1, 2}, {4, 8})};
  const auto at = [](float x) { return Operand{Tensor::of<float>({1, 1, 1, 2}, {x, 0})}; };
  CHECK(reference_of({"", DeformableAttentionDef{}, {shares, map, at(0), map, at(1)}}) == Numbers{11});
  check_kernel("deformable_attention", {DType::F32},
               {{"two levels",
                 DeformableAttentionDef{},
                 {fed({2, 1, 9, 5}), fed({2, 16, 6, 7}, 1), fed({2, 9, 3, 2}, 2), fed({2, 16, 3, 2}, 3),
                  fed({2, 9, 2, 2}, 4)}},
                {"odd channels",
                 DeformableAttentionDef{},
                 {fed({1, 1, 4, 6}), fed({1, 19, 4, 4}, 1), fed({1, 4, 6, 2}, 2)}}});
}

}  // namespace
}  // namespace clarinet::tests
