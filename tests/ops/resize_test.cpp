#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;

Operand scales(const std::vector<float>& values) {
  return {Tensor::of({std::ssize(values)}, values), true, false};
}

TEST_CASE("the resize references give values worked by hand") {
  const Operand square{Tensor::of<float>({1, 1, 2, 2}, {4, 4, 4, -4})};
  CHECK(reference_of({"", UpsamplingDef{.with_activation = true, .negative_slope = 0.5F}, {square}}) ==
        Numbers{4, 4, 4, 4, 4, 4, 4, 4, 4, 4, -2, -2, 4, 4, -2, -2});
  const Numbers faded = reference_of({"", UpsamplingDef{.sample_type = SampleType::Bilinear}, {square}});
  CHECK(Numbers(faded.begin(), faded.begin() + 8) == Numbers{2.25, 3, 3, 2.25, 3, 3.5, 2.5, 1.5});
  const Operand row{Tensor::of<float>({3}, {0, 10, 30})};
  CHECK(reference_of({"", ResizeDef{.mode = Interpolation::Linear}, {row, integers({6})}}) ==
        Numbers{0, 2.5, 7.5, 15, 25, 30});
  CHECK(reference_of({"",
                      ResizeDef{.mode = Interpolation::Linear, .coordinates = Coordinates::AlignCorners},
                      {row, integers({5})}}) == Numbers{0, 5, 10, 20, 30});
}

TEST_CASE("nearest resizing is exact for any ratio") {
  const auto counting = [](std::int64_t size) {
    Tensor tensor{DType::F32, {1, 1, 1, size}};
    for (std::int64_t i = 0; i < size; ++i) tensor.set_integer(i, i);
    return Operand{tensor};
  };
  const ResizeDef op{.axes = {3}, .coordinates = Coordinates::Asymmetric, .rounding = Rounding::Floor};
  const Numbers stretched = reference_of({"", op, {counting(13), integers({25})}});
  for (int i = 0; i < 25; ++i) CHECK(stretched[i] == 13 * i / 25);
  const Numbers repeated = reference_of({"", UpsamplingDef{.scale = 41}, {counting(3)}});
  for (int i = 0; i < 123; ++i) CHECK(repeated[i] == i / 41);
}

TEST_CASE("nearest upsampling in every type and layout") {
  check_kernel("resize", float_types,
               {{"ragged, activated",
                 UpsamplingDef{.scale = 3, .with_activation = true, .negative_slope = 0.1F},
                 {fed({2, 67, 3, 5})}},
                {"with the sum of a pyramid", UpsamplingDef{}, {fed({2, 32, 4, 3})}, true},
                {"scale 1", UpsamplingDef{.scale = 1}, {fed({1, 5, 2, 3})}}});
}

TEST_CASE("bilinear upsampling in every type and layout") {
  constexpr SampleType bilinear = SampleType::Bilinear;
  check_kernel("resize", float_types,
               {{"ragged, activated",
                 UpsamplingDef{.sample_type = bilinear, .num_filter = 67, .with_activation = true},
                 {fed({2, 67, 3, 5})}},
                {"one pixel, odd scale",
                 UpsamplingDef{.scale = 5, .sample_type = bilinear},
                 {fed({1, 16, 1, 1})},
                 true}});
}

TEST_CASE("resizing by sizes and by scales") {
  using enum Interpolation;
  const Operand absent{Tensor{}, true, false};
  check_kernel(
      "resize", {DType::F32},
      {{"shrinking and stretching",
        ResizeDef{.axes = {2, 3}, .mode = Linear},
        {fed({2, 3, 11, 6}), integers({7, 13})},
        true},
       {"cubic",
        ResizeDef{.mode = Cubic, .border = Border::Exclude},
        {fed({1, 8, 5, 5}), absent, scales({1, 1, 1.7F, 0.8F})}},
       {"antialiased",
        ResizeDef{.axes = {-1}, .mode = Linear, .antialias = true},
        {fed({4, 30}), integers({7})}},
       {"a region that leaves the input",
        ResizeDef{.axes = {1}, .mode = Linear, .coordinates = Coordinates::CropAndResize, .extrapolation = 9},
        {fed({3, 8}), integers({6}), absent, scales({0.4F, 1.3F})}}});
}

TEST_CASE("crop by size in every type and layout") {
  check_kernel(
      "view", number_types,
      {{"every axis", CropDef{.size = {2, 17, 2, 3}, .offsets = {1, 2, 0, 2}}, {fed({3, 20, 4, 5})}}});
}

TEST_CASE("crop by borders in every type and layout") {
  check_kernel(
      "view", number_types,
      {{"no upper border", CropDef{.lower = {1, 2, 0, 2}, .upper = {0, 0, 0, 0}}, {fed({3, 19, 2, 5})}},
       {"symmetric", CropDef{.lower = {0, 1, 1, 2}}, {fed({2, 6, 4, 7})}}});
  CHECK(reference_of({"",
                      CropDef{.lower = {1, 1}, .upper = {0, 1}},
                      {{Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6})}}}) == Numbers{5});
}

}  // namespace
}  // namespace clarinet::tests
