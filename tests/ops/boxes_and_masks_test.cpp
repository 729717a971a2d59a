#include <cmath>

#include "tests/harness/boxes.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;

const AnchorsDef two_levels{.sizes = {32, 512}, .ratios = {0.5F, 1, 2}};

TEST_CASE("anchors have torchvision's corners and strides") {
  const Numbers all = reference_of(
      {"", two_levels, {fed({1, 1, 800, 8}), left_out(), fed({1, 1, 1, 2}), fed({1, 1, 13, 1})}});
  const auto anchor = [&](std::ptrdiff_t number) {
    return Numbers(all.begin() + 4 * number, all.begin() + 4 * number + 4);
  };
  CHECK(anchor(0) == Numbers{-23, -11, 23, 11});
  CHECK(anchor(5) == Numbers{-7, -23, 15, 23});
  CHECK(anchor(10) == Numbers{-256, -195, 256, 317});
}

TEST_CASE("anchors match the reference") {
  const Tensor numbers = Tensor::of<std::int32_t>({2, 2, 2}, {0, 5, 44, -1, 17, 2, 3, 11});
  check_kernel(
      "anchors", {DType::F32},
      {{"chosen", two_levels, {fed({2, 3, 24, 40}), as_given(numbers), fed({2, 3, 3, 5}), fed({2, 3, 2, 3})}},
       {"all", two_levels, {fed({2, 3, 24, 40}), left_out(), fed({2, 3, 3, 5}), fed({2, 3, 2, 3})}}});
  const Case given{
      "", AnchorsDef{.cells = {-1, -2, 3, 4.5F}}, {fed({1, 1, 8, 8}), left_out(), fed({1, 1, 1, 2})}};
  CHECK(reference_of(given) == Numbers{-1, -2, 3, 4.5, 3, -2, 7, 4.5});
}

TEST_CASE("prior boxes come in Caffe's order") {
  const PriorBoxDef op{.min_sizes = {20},
                       .max_sizes = {80},
                       .aspect_ratios = {4, 1},
                       .clip = true,
                       .variance = {0.1F, 0.1F, 0.25F, 0.5F}};
  Builder b;
  b.output("y", b.add(op, {b.input("map", DType::F32, {1, 1, 1, "w"}),
                           b.input("image", DType::F32, {1, 1, 160, 80})}));
  const TensorMap inputs{{"map", seeded({1, 1, 1, 2})}, {"image", seeded({1, 1, 160, 80})}};
  const Tensor priors = reference_outputs(b.build(), inputs).at("y");
  REQUIRE(priors.shape() == Shape{1, 2, 32, 1});
  const Numbers values = numbers_of(priors);
  CHECK(Numbers(values.begin(), values.begin() + 16) == Numbers{0.125, 0.4375, 0.375, 0.5625, 0, 0.375, 0.5,
                                                                0.625, 0, 0.46875, 0.5, 0.53125, 0.1875,
                                                                0.375, 0.3125, 0.625});
  CHECK(values[62] == 0.25);
  check_against_reference(b.build(),
                          {inputs, {{"map", seeded({1, 1, 1, 70})}, {"image", inputs.at("image")}}});
  const PriorBoxDef once{.min_sizes = {8, 16}, .aspect_ratios = {4}, .flip = false, .scale_all_sizes = false};
  CHECK(reference_of({"", once, {fed({1, 1, 1, 1}), fed({1, 1, 32, 32})}}).at(8) == 0.25);
}

TEST_CASE("boxes decode as the reference does") {
  const Operand box{Tensor::of<float>({4}, {10, 20, 30, 60})};
  CHECK(reference_of({"",
                      DecodeBoxesDef{.weights = {2, 2, 1, 1}, .max_log_size = 0},
                      {box, {Tensor::of<float>({4}, {1, -2, 9, 0})}, integers({99, 35})}}) ==
        Numbers{20, 0, 35, 20});
  CHECK(reference_of(
            {"", DecodeBoxesDef{.distances = true}, {box, {Tensor::of<float>({4}, {0.5F, 1, 2, 0})}}}) ==
        Numbers{10, 0, 60, 40});
  check_kernel("decode_boxes", float_types,
               {{"shared by the batch",
                 DecodeBoxesDef{},
                 {{seeded_boxes({7, 3}, 100)}, fed({2, 7, 3, 4}), integers({80, 90})}},
                {"distances", DecodeBoxesDef{.distances = true}, {{seeded_boxes({9}, 100)}, fed({9, 4})}},
                {"by class, unclipped",
                 DecodeBoxesDef{.weights = {10, 10, 5, 5}},
                 {{seeded_boxes({9, 1}, 100)}, fed({9, 5, 4})},
                 true}});
}

TEST_CASE("a keypoint is the peak of its map, stretched over the box") {
  const Operand map{Tensor::of<float>({1, 1, 2, 3}, {0, 0, 0, 0, 0, 7})};
  CHECK(reference_of({"", KeypointsDef{}, {map, {Tensor::of<float>({1, 4}, {10, 20, 13, 22})}}}) ==
        Numbers{12.5, 21.5, 1, 7});
  const Operand boxes =
      as_given(Tensor::of<float>({4, 4}, {1, 2, 40.5F, 77.25F, 9, 9, 9.25F, 12, 0, 5, 300, 8, 0, 0, 1e6, 9}));
  for (const char* family : {"cooperative", "serial"})
    check_kernel(family, {DType::F32},
                 {{"stretched, shrunk and too wide", KeypointsDef{}, {fed({4, 3, 9, 14}), boxes}}});
}

TEST_CASE("each box gets its class's mask") {
  const Operand labels = as_given(Tensor::of<std::int64_t>({3}, {4, 0, 2}));
  check_kernel("select_masks", float_types,
               {{"ragged", SelectMasksDef{}, {fed({3, 5, 6, 7}), labels}, true}});
  for (const char* family : {"cooperative", "serial"}) {
    check_kernel(family, {DType::F16},
                 {{"of a convolution",
                   ProjectMasksDef{},
                   {fed({3, 75, 6, 7}), labels, weights({5, 75, 1, 1}), weights({5})},
                   true}});
  }
  Builder b;
  b.output("y", b.add(SelectMasksDef{},
                      {b.constant(seeded({3, 4, 2, 2})), b.input("labels", DType::I64, {3})}, "choose"));
  check_mentions(error_of([&] { Session{compile(b.build(), device())}.run({{"labels", labels.tensor}}); }),
                 {"node 'choose'", "index"});
}

TEST_CASE("masks paste as the reference does") {
  const Operand ones{Tensor::of<float>({1, 1, 2, 2}, {1, 1, 1, 1})};
  const Numbers pasted =
      reference_of({"",
                    PasteMasksDef{},
                    {ones, {Tensor::of<float>({1, 4}, {1.75F, -0.25F, 3.25F, 1.25F})}, integers({1, 6})}});
  CHECK(pasted == Numbers{0, 0, 1, 1, 0, 0});
  const Tensor awkward = Tensor::of<float>(
      {5, 4}, {9, 9, 2, 2, NAN, 0, 9, 9, -1e30F, -1e30F, 1e30F, 1e30F, 5, 5, 5, 5, 0, 0, INFINITY, 9});
  check_kernel(
      "paste_masks", float_types,
      {{"over the edges",
        PasteMasksDef{},
        {fed({9, 1, 7, 7}), as_given(seeded_boxes({9}, 40)), integers({31, 37})}},
       {"awkward boxes", PasteMasksDef{}, {fed({5, 1, 4, 4}), as_given(awkward), integers({12, 16})}}});
}

}  // namespace
}  // namespace clarinet::tests
