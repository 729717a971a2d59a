#include <cmath>

#include "tests/harness/boxes.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;
using enum RoiPreset;

std::vector<Operand> with_pyramid(std::vector<Operand> operands, int levels, std::int64_t channels = 19) {
  for (int level = 0; level < levels; ++level)
    operands.push_back(fed({2, channels, 40 >> level, 33 >> level}, level));
  return operands;
}

Operand images_for(std::int64_t rows) {
  Tensor images{DType::I32, {rows}};
  for (std::int64_t row = 0; row < rows; ++row) images.set_integer(row, row % 7 == 6 ? -1 : row % 2);
  return as_given(images);
}

Tensor awkward_boxes() {
  return Tensor::of<float>(
      {10, 4}, {10,    10,    10,     10,     90,    80,    20,  30,  -900,  -900, -800, -800, 1e9F,     1e9F,
                2e9F,  2e9F,  -1e30F, -1e30F, 1e30F, 1e30F, NAN, 0,   50,    50,   0,    0,    INFINITY, 50,
                -3e4F, -3e4F, 3e4F,   3e4F,   120,   150,   190, 210, -0.2F, 0.1F, 0.7F, 1.3F});
}

/// Which of four levels a square of this side reads.
double level_for(RoiPreset preset, float side) {
  const float unit = preset == Matterport ? 1024 : 1;
  std::vector<Operand> operands{
      {Tensor::of<float>({1, 4}, {0, 0, side / unit, side / unit})}, left_out(), left_out()};
  for (const float level : {2.0F, 3.0F, 4.0F, 5.0F})
    operands.push_back({Tensor::of({1, 1, 64, 64}, std::vector(4096, level))});
  return reference_of(
      {"", PyramidRoiAlignDef{.preset = preset, .image_height = 1024, .image_width = 1024}, operands})[0];
}

TEST_CASE("each preset chooses levels by its own rule") {
  for (const RoiPreset preset : {Torchvision, Detectron2}) {
    CHECK(Numbers{level_for(preset, 111.9F), level_for(preset, 112), level_for(preset, 224),
                  level_for(preset, 447.9F), level_for(preset, 448)} == Numbers{2, 3, 4, 4, 5});
  }
  CHECK(Numbers{level_for(Matterport, 0), level_for(Matterport, 79.1F), level_for(Matterport, 79.3F),
                level_for(Matterport, 316.9F)} == Numbers{2, 2, 3, 5});
}

TEST_CASE("the RoI align reference gives values worked by hand") {
  const Operand map{Tensor::of<float>({1, 1, 2, 3}, {0, 1, 2, 10, 11, 12})};
  const auto pooled = [&](PyramidRoiAlignDef op, const std::vector<float>& box) {
    op.min_level = 0;
    return reference_of({"", op, {{Tensor::of({1, 4}, box)}, left_out(), left_out(), map}});
  };
  CHECK(pooled({.preset = Matterport, .pooled_h = 1, .pooled_w = 3}, {0, 0.5F, 1, 1.5F}) == Numbers{6, 7, 0});
  CHECK(pooled({.pooled_h = 1, .pooled_w = 2}, {0, 0, 2, 1}) == Numbers{5.5, 6.5});
  CHECK(pooled({.preset = Detectron2, .pooled_h = 1, .pooled_w = 1}, {1, 0, 3, 2}) == Numbers{6.5});
  CHECK(pooled({.pooled_h = 1, .pooled_w = 1}, {NAN, 0, 2, 1}) == Numbers{0});
  CHECK(pooled({.preset = Detectron2, .pooled_h = 1, .pooled_w = 1}, {2, 2, 1, 1}) == Numbers{0});
}

TEST_CASE("RoI align in every type and layout") {
  const Tensor meta = Tensor::of<float>({1, 1, 1, 7}, {0, 0, 0, 3, 640, 512, 3});
  const auto op = [](RoiPreset preset) {
    return PyramidRoiAlignDef{.preset = preset, .pooled_h = 3, .pooled_w = 4, .canonical_size = 40};
  };
  check_kernel("roi_align", float_types,
               {{"torchvision", op(Torchvision),
                 with_pyramid({as_given(seeded_boxes({30}, 140)), images_for(30), left_out()}, 4, 67), true},
                {"detectron2", op(Detectron2),
                 with_pyramid({as_given(seeded_boxes({30}, 140)), images_for(30), left_out()}, 3, 64)},
                {"matterport", PyramidRoiAlignDef{.preset = Matterport},
                 with_pyramid({{seeded_boxes({1, 1, 30}, 1)}, left_out(), {meta}}, 4, 16)},
                {"normalised bins",
                 PyramidRoiAlignDef{.image_height = 160,
                                    .image_width = 132,
                                    .normalized = true,
                                    .aligned = true,
                                    .sampling_ratio = 3},
                 with_pyramid({{seeded_boxes({9}, 1)}, left_out(), left_out()}, 1)},
                {"awkward boxes", op(Torchvision),
                 with_pyramid({as_given(awkward_boxes()), left_out(), left_out()}, 4)},
                {"awkward boxes, adaptive", op(Detectron2),
                 with_pyramid({as_given(awkward_boxes()), left_out(), left_out()}, 4)},
                {"awkward boxes at corners", op(Matterport),
                 with_pyramid({as_given(awkward_boxes()), left_out(), {meta}}, 2)},
                {"no boxes", op(Torchvision),
                 with_pyramid({as_given(seeded_boxes({0}, 1)), left_out(), left_out()}, 1)}});
}

TEST_CASE("an image index past the batch is an error that names the node") {
  Builder b;
  const Value boxes = b.constant(seeded_boxes({1}, 8));
  const Value images = b.input("images", DType::I32, {1});
  b.output("y", b.add(PyramidRoiAlignDef{}, {boxes, images, {}, b.constant(seeded({2, 4, 8, 8}))}, "align"));
  Session session{compile(b.build(), device())};
  check_mentions(error_of([&] { session.run({{"images", Tensor::of<std::int32_t>({1}, {2})}}); }),
                 {"node 'align'", "index"});
}

}  // namespace
}  // namespace clarinet::tests
