// The dense variants that need aligned NHWC channels, which the tables of dense_test.cpp seldom give them.
#include <ranges>

#include "cl/device.hpp"
#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

Model convolution(DType dtype, const std::vector<Axis>& map, const Shape& filters, const ConvDef& op) {
  Builder b;
  const Value x = b.input("x", dtype, map, Format::Byxf);
  Value y = b.add(op, {x, b.constant(seeded(filters, dtype, 1, 0.25))}, "tested");
  if (dtype == DType::I8) y = b.add(ElementwiseDef{.function = Function::Dequantise, .alpha = 0.001F}, {y});
  y = b.add(Function::Add, {y, b.constant(seeded({filters[0], 1, 1}))});
  b.output("y", b.add(Function::Relu, {y}), Format::Byxf);
  return b.build();
}

/// Gives how many variants ran. Unless the run sweeps, a `turn` from 0 to 2 takes only every third of them.
int check_variants(const Model& model, const std::vector<TensorMap>& runs, const std::string& family,
                   const std::string& prefix, double tolerance, std::optional<int> turn) {
  int count = 0;
  std::vector<std::string> variants = variants_for(model, "tested", {.preferred_family = family});
  std::erase_if(variants, [&](const std::string& variant) { return !variant.starts_with(prefix); });
  for (const auto& [number, variant] : std::views::enumerate(variants)) {
    if (turn && !sweeps() && variants.size() >= 3 && number % 3 != *turn) continue;
    INFO(variant);
    check_against_reference(
        model, runs,
        {.settings = {.preferred_family = family, .forced_variants = {{"tested", variant}}},
         .tolerance = tolerance});
    ++count;
  }
  return count;
}

void check_kind(const std::string& prefix, DType dtype, const std::string& family = "tiled") {
  const double tolerance = dtype == DType::F16 ? 1e-2 : 1e-4;
  const bool is_winograd = prefix.starts_with("winograd");
  const std::int8_t padding = dtype == DType::I8 ? -5 : 0;
  const auto maps = [&](const std::vector<Shape>& shapes) {
    std::vector<TensorMap> runs(shapes.size());
    std::ranges::transform(shapes, runs.begin(),
                           [&](const Shape& shape) { return TensorMap{{"x", seeded(shape, dtype)}}; });
    return runs;
  };
  CHECK(check_variants(convolution(dtype, {"n", 48, "h", "w"}, {76, 48, 3, 3},
                                   {.pads = {1, 0, 2, 1}, .pad_value = padding}),
                       maps({{2, 48, 13, 18}, {1, 48, 1, 2}}), family, prefix, tolerance,
                       is_winograd ? std::nullopt : std::optional{0}) > 0);
  if (is_winograd) return;
  const ConvDef grouped{
      .strides = {2, 3}, .dilations = {2, 1}, .pads = {0, 2, 3, 1}, .groups = 2, .pad_value = padding};
  CHECK(check_variants(convolution(dtype, {"n", 32, "h", "w"}, {40, 16, 2, 3}, grouped),
                       maps({{3, 32, 9, 14}}), family, prefix, tolerance, 1) > 0);
  Builder b;
  Value product = b.add(MatMulDef{},
                        {b.input("a", dtype, {2, 3, 21, 32}), b.input("b", dtype, {2, 3, 32, 37})}, "tested");
  b.output("y", product);
  CHECK(check_variants(b.build(),
                       {{{"a", seeded({2, 3, 21, 32}, dtype)}, {"b", seeded({2, 3, 32, 37}, dtype, 1)}}},
                       family, prefix, tolerance, 2) > 0);
}

const ocl::Capabilities& can() { return device().internal()->info().can; }

TEST_CASE("variants: register blocks") {
  for (const DType dtype : {DType::F32, DType::I8}) check_kind("registers", dtype);
}

TEST_CASE("variants: Winograd") {
  check_kind("winograd", DType::F32);
  check_kind("winograd", DType::F16, "blocked");
}

TEST_CASE("variants: subgroups with block reads") {
  if (!can().block_reads) return report_skip("the device has no block reads");
  check_kind("subgroup", DType::F32);
}

TEST_CASE("variants: half arithmetic") {
  if (!can().half_math) return report_skip("the device has no half arithmetic");
  check_kind("half", DType::F16);
}

TEST_CASE("variants: a run of half sums that overflows costs no result") {
  if (!can().half_math) return report_skip("the device has no half arithmetic");
  // The first 16 products add up to 2^17 or more, and the next 16 take most of that back.
  Tensor filters = seeded({32, 32, 1, 1}, DType::F16);
  for (std::int64_t i = 0; i < filters.size(); ++i)
    filters.set_real(i, std::round(filters.real(i)) + (i % 32 < 16 ? 128 : -128));
  Tensor x{DType::F16, {1, 32, 3, 9}};
  for (std::int64_t i = 0; i < x.size(); ++i) x.set_real(i, static_cast<double>(64 + i % 27));
  Builder b;
  b.output("y",
           b.add(ConvDef{}, {b.input("x", DType::F16, {1, 32, 3, 9}, Format::Byxf), b.constant(filters)},
                 "tested"),
           Format::Byxf);
  CHECK(check_variants(b.build(), {{{"x", x}}}, "tiled", "half", 1e-3, 2) > 0);
}

TEST_CASE("variants: the matrix unit") {
  const std::map<std::string, bool> units{
      {"dpas8", can().dpas8},           {"dpas16", can().dpas16}, {"wmma_rdna3", can().wmma_rdna3},
      {"wmma_rdna4", can().wmma_rdna4}, {"mfma", can().mfma},     {"mma_sync", can().mma_sync}};
  const auto unit = std::ranges::find_if(units, [](const auto& each) { return each.second; });
  if (unit == units.end()) return report_skip("the device has no matrix unit");
  check_kind(unit->first, DType::F16);
}

}  // namespace
}  // namespace clarinet::tests
