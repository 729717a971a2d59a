#include "runtime/exec/compiled.hpp"
#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;

std::vector<Case> convolutions() {
  return {
      {"ragged everywhere, batched",
       ConvDef{.pads = {1, 1, 1, 1}},
       {fed({2, 19, 9, 11}), weights({37, 19, 3, 3}), weights({37})},
       true},
      {"whole vectors, many tiles",
       ConvDef{.pads = {1, 1, 1, 1}},
       {fed({3, 72, 14, 14}), weights({136, 72, 3, 3}), weights({136})},
       true},
      {"pointwise", ConvDef{}, {fed({2, 64, 7, 7}), weights({288, 64, 1, 1})}, true},
      {"a deep sum for few pixels",
       ConvDef{.pads = {1, 1, 1, 1}},
       {fed({1, 712, 5, 4}), weights({40, 712, 3, 3}), weights({40})}},
      {"strided pointwise", ConvDef{.strides = {2, 2}}, {fed({2, 32, 9, 13}), weights({64, 32, 1, 1})}},
      {"first layer",
       ConvDef{.strides = {2, 2}, .pads = {3, 3, 3, 3}},
       {fed({2, 3, 29, 37}), weights({64, 3, 7, 7}), weights({64})}},
      {"first layer of stride 1",
       ConvDef{.pads = {1, 1, 1, 1}},
       {fed({1, 3, 12, 17}), weights({16, 3, 3, 3})}},
      {"patches", ConvDef{.strides = {16, 16}}, {fed({2, 3, 48, 32}), weights({24, 3, 16, 16})}},
      {"strided, dilated, asymmetric",
       ConvDef{.strides = {2, 3}, .dilations = {2, 1}, .pads = {0, 2, 3, 1}},
       {fed({2, 24, 13, 12}), weights({8, 24, 3, 4})}},
      {"same padding",
       ConvDef{.strides = {2, 2}, .padding = Padding::SameLower},
       {fed({1, 16, 8, 7}), weights({16, 16, 3, 2})}},
      {"small groups",
       ConvDef{.pads = {1, 1, 1, 1}, .groups = 16},
       {fed({2, 64, 6, 5}), weights({64, 4, 3, 3}), weights({64})},
       true},
      {"wide groups", ConvDef{.groups = 2}, {fed({1, 48, 5, 5}), weights({128, 24, 1, 3})}},
      {"one pixel, one filter", ConvDef{}, {fed({9, 5, 1, 1}), weights({1, 5, 1, 1})}},
      {"one spatial axis", ConvDef{.strides = {2}, .pads = {1, 2}}, {fed({2, 12, 21}), weights({10, 12, 5})}},
      {"filters fed at run time", ConvDef{}, {fed({1, 16, 6, 6}), fed({8, 16, 3, 3}, 1), fed({8}, 2)}},
  };
}

Case ragged_groups() {
  return {"ragged groups", ConvDef{.groups = 3}, {fed({2, 9, 5, 6}), weights({6, 3, 2, 2}), weights({6})}};
}

std::vector<Case> transposed_convolutions() {
  return {
      {"doubling",
       ConvTransposeDef{.strides = {2, 2}},
       {fed({2, 24, 5, 7}), weights({24, 19, 2, 2}), weights({19})},
       true},
      {"overlapping, padded",
       ConvTransposeDef{.strides = {2, 3}, .pads = {1, 0, 2, 1}, .output_padding = {1, 2}},
       {fed({2, 16, 4, 5}), weights({16, 8, 4, 5})}},
      {"gaps between the taps",
       ConvTransposeDef{.strides = {3, 2}, .dilations = {1, 2}},
       {fed({1, 12, 3, 4}), weights({12, 4, 2, 3}), weights({4})}},
      {"grouped, with a given size",
       ConvTransposeDef{.strides = {2, 2}, .groups = 2, .output_size = {8, 9}},
       {fed({1, 8, 4, 4}), weights({8, 4, 3, 3})}},
  };
}

std::vector<Case> products() {
  return {
      {"batched, fed at run time", MatMulDef{}, {fed({2, 3, 21, 19}), fed({2, 3, 19, 37}, 1)}, true},
      {"a classifier", MatMulDef{.transpose_b = true}, {fed({3, 200}), weights({100, 200})}, true},
      {"tokens", MatMulDef{}, {fed({2, 70, 64}), weights({64, 96})}},
      {"broadcast weights", MatMulDef{}, {fed({2, 3, 5, 8}), weights({3, 8, 6})}},
  };
}

Case broadcast_left() { return {"broadcast left side", MatMulDef{}, {fed({5, 8}), fed({2, 3, 8, 6}, 1)}}; }

std::vector<Case> with(std::vector<Case> cases, const std::vector<Case>& more) {
  cases.append_range(more);
  return cases;
}

void check_on_hopper(const std::vector<Case>& cases) {
  if (!has_hopper()) return report_skip("the device is no Hopper GPU");
  check_kernel("tensor_cores/wgmma", {DType::F16, DType::F32}, cases);
}

void check_on_mma(const std::vector<Case>& cases) {
  if (!has_mma()) return report_skip("the device is no NVIDIA GPU from sm_80");
  check_kernel("tensor_cores/mma", {DType::F16, DType::F32}, cases);
}

/// Runs each variant that fits the node "tested", or the family's one kernel. Gives the last run's nodes.
std::vector<NodeDescription> check_each_variant(const Model& model, const Tensor& x,
                                                runtime::Settings settings) {
  const std::vector<std::string> variants = variants_for(model, "tested", settings);
  std::vector<NodeDescription> nodes;
  for (std::size_t i = 0; i < std::max<std::size_t>(variants.size(), 1); ++i) {
    if (!variants.empty()) settings.forced_variants["tested"] = variants[i];
    INFO("variant ", i);
    nodes =
        check_against_reference(model, {{{"x", x}}}, {.settings = settings, .tolerance = 4e-3}).describe();
  }
  return nodes;
}

TEST_CASE("the dense references give values worked by hand") {
  const Operand map{Tensor::of<float>({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6})};
  const Operand filter{Tensor::of<float>({1, 1, 1, 2}, {10, 1})};
  const Operand bias{Tensor::of<float>({1}, {100})};
  CHECK(reference_of({"", ConvDef{.strides = {1, 2}, .pads = {0, 1, 0, 0}}, {map, filter, bias}}) ==
        Numbers{101, 123, 104, 156});
  CHECK(reference_of({"", ConvTransposeDef{.pads = {0, 1, 1, 0}}, {map, filter}}) == Numbers{21, 32, 3});
  const Operand matrix{Tensor::of<float>({2, 2}, {1, 2, 3, 4})};
  CHECK(reference_of({"", MatMulDef{}, {matrix, matrix}}) == Numbers{7, 10, 15, 22});
  CHECK(reference_of({"", MatMulDef{.transpose_b = true}, {matrix, matrix}}) == Numbers{5, 11, 11, 25});
}

TEST_CASE("convolution: hopper") { check_on_hopper(with(convolutions(), {ragged_groups()})); }
TEST_CASE("convolution: mma") { check_on_mma(with(convolutions(), {ragged_groups()})); }
TEST_CASE("convolution: tiled") { check_kernel("tiled", float_types, convolutions()); }
TEST_CASE("convolution: blocked") {
  check_kernel("blocked", float_types, with(convolutions(), {ragged_groups()}));
}
TEST_CASE("convolution: direct") {
  check_kernel("direct", float_types, with(convolutions(), {ragged_groups()}));
}

std::vector<Case> first_layers() {
  return {{"a photo",
           ConvDef{.strides = {2, 2}, .pads = {1, 1, 1, 1}, .pad_value = -14},
           {fed({2, 3, 9, 13}), weights({16, 3, 3, 3})},
           true},
          {"one column", ConvDef{.pads = {1, 1, 1, 1}}, {fed({2, 3, 4, 1}), weights({8, 3, 3, 3})}},
          {"ragged, and dilated down",
           ConvDef{.dilations = {2, 1}, .pads = {0, 1, 2, 0}},
           {fed({1, 1, 6, 5}), weights({27, 1, 3, 2})}}};
}

TEST_CASE("convolution: few channels") {
  check_kernel("few_channels", {DType::F32, DType::F16, DType::I8}, first_layers());
}

TEST_CASE("convolution: first layer") {
  if (!has_mma()) return report_skip("the device is no NVIDIA GPU from sm_80");
  check_kernel("first_layer", {DType::F16, DType::I8, DType::F8},
               with(first_layers(),
                    {{"patches", ConvDef{.strides = {4, 4}}, {fed({3, 4, 12, 21}), weights({100, 4, 4, 4})}},
                     {"more pixels than work-items",
                      ConvDef{.pads = {0, 4, 0, 3}},
                      {fed({1, 2, 270, 270}), weights({2, 2, 1, 8})}}}));
}

TEST_CASE("convolution: depthwise") {
  check_kernel("depthwise", float_types,
               {{"ragged, batched",
                 ConvDef{.pads = {1, 1, 1, 1}, .groups = 67},
                 {fed({2, 67, 7, 9}), weights({67, 1, 3, 3}), weights({67})},
                 true},
                {"strided",
                 ConvDef{.strides = {2, 2}, .pads = {2, 1, 1, 2}, .groups = 32},
                 {fed({2, 32, 11, 14}), weights({32, 1, 5, 5})}},
                {"dilated",
                 ConvDef{.dilations = {2, 3}, .pads = {2, 3, 2, 3}, .groups = 6},
                 {fed({1, 6, 8, 8}), weights({6, 1, 3, 3})}},
                {"transposed",
                 ConvTransposeDef{.strides = {2, 2}, .pads = {1, 1, 1, 1}, .groups = 8},
                 {fed({1, 8, 5, 3}), weights({8, 1, 4, 4})}}});
}

TEST_CASE("transposed convolution: hopper") { check_on_hopper(transposed_convolutions()); }
TEST_CASE("transposed convolution: mma") { check_on_mma(transposed_convolutions()); }
TEST_CASE("transposed convolution: tiled") { check_kernel("tiled", float_types, transposed_convolutions()); }
TEST_CASE("transposed convolution: blocked") {
  check_kernel("blocked", float_types, transposed_convolutions());
}
TEST_CASE("transposed convolution: direct") {
  check_kernel("direct", float_types, transposed_convolutions());
}

TEST_CASE("matrix product: hopper") { check_on_hopper(products()); }
TEST_CASE("matrix product: mma") { check_on_mma(products()); }

TEST_CASE("matrix product: mma and hopper keep f32's range, infinities and NaNs") {
  if (!has_mma()) return report_skip("the device is no NVIDIA GPU from sm_80");
  constexpr float infinity = INFINITY;
  const std::vector<float> values{3.3e38F, -1e-30F, infinity, NAN, 0, 1, -0.3F, 1e30F};
  const std::int64_t count = std::ssize(values);
  Builder b;
  b.output("y", b.add(MatMulDef{.transpose_b = true},
                      {b.input("x", DType::F32, {count, 1}), b.constant(Tensor::of({count, 1}, values))},
                      "tested"));
  const Model model = b.build();
  runtime::Settings settings{.preferred_family = "tensor_cores"};
  const std::vector<std::string> variants = variants_for(model, "tested", settings);
  REQUIRE(!variants.empty());
  for (const std::string& variant : variants) {
    settings.forced_variants["tested"] = variant;
    const CompiledModel compiled{
        std::make_shared<const runtime::Compiled>(model, device().internal(), settings)};
    const Tensor found = Session{compiled}.run({{"x", Tensor::of({count, 1}, values)}}).at("y");
    for (std::int64_t i = 0; i < count * count; ++i) {
      const double expected = values[i / count] * values[i % count];
      const double product = found.real(i);
      INFO(fmt::format("{}: {} times {} gives {}", variant, values[i / count], values[i % count], product));
      if (std::isfinite(expected)) {
        CHECK(std::abs(product - expected) <= 0x1p-17 * std::abs(expected));
      } else if (std::isfinite(values[i / count]) && std::isfinite(values[i % count])) {
        CHECK(!std::isfinite(product));
      } else {
        CHECK((std::isnan(expected) ? std::isnan(product) : product == expected));
      }
    }
  }
}

TEST_CASE("matrix product: a long sum in f32 on tensor cores keeps 19 bits") {
  if (!has_mma()) return report_skip("the device is no NVIDIA GPU from sm_80");
  Builder b;
  b.output("y", b.add(MatMulDef{}, {b.input("x", DType::F32, {24, 4096}), b.constant(seeded({4096, 128}))},
                      "tested"));
  const Model model = b.build();
  Trial trial{.settings = {.preferred_family = "tensor_cores"}, .tolerance = 8e-6};
  for (const std::string& variant : variants_for(model, "tested", trial.settings)) {
    INFO(variant);
    trial.settings.forced_variants["tested"] = variant;
    check_against_reference(model, {{{"x", seeded({24, 4096}, DType::F32, 1)}}}, trial);
  }
}

TEST_CASE("matrix product: tiled") {
  check_kernel("tiled", float_types, with(products(), {broadcast_left()}));
}
TEST_CASE("matrix product: blocked") {
  check_kernel("blocked", float_types, with(products(), {broadcast_left()}));
}
TEST_CASE("matrix product: direct") {
  check_kernel("direct", float_types, with(products(), {broadcast_left()}));
}

TEST_CASE("matrix product: general") {
  check_kernel("general", float_types,
               with(products(), {broadcast_left(),
                                 {"rank 5", MatMulDef{}, {fed({2, 1, 3, 4, 5}), fed({2, 1, 5, 3}, 1)}},
                                 {"a vector on the left", MatMulDef{}, {fed({7}), fed({2, 7, 5}, 1)}},
                                 {"two vectors", MatMulDef{}, {fed({7}), fed({7}, 1)}}}));
}

TEST_CASE("convolution: hopper's work-groups walk over many tiles") {
  if (!has_hopper()) return report_skip("the device is no Hopper GPU");
  Builder builder;
  const Value x = builder.input("x", DType::F16, {"batch", 72, "height", "width"}, Format::Byxf);
  builder.output("y",
                 builder.add(ConvDef{.pads = {1, 0, 1, 0}},
                             {x, builder.constant(seeded({264, 72, 3, 1}, DType::F16))}, "tested"),
                 Format::Byxf);
  check_each_variant(builder.build(), seeded({2, 72, 17, 23}, DType::F16),
                     {.adjust_device = [](ocl::DeviceInfo& info) { info.compute_units = 1; }});
}

TEST_CASE("forcing a variant that does not fit is an error") {
  Builder b;
  const Value x = b.input("x", DType::F16, {1, 64, 5, 5});
  b.output("y", b.add(ConvDef{}, {x, b.constant(seeded({64, 64, 1, 1}, DType::F16))}, "tested"));
  const ocl::DeviceInfo gpu{.can = {.simt = true, .mma_sync = true, .wgmma = true}, .max_group_size = 1024};
  const auto refusal = [&](const std::string& node, const std::string& variant, const ocl::DeviceInfo& info) {
    return error_of([&] { prepared(b.build(), {.forced_variants = {{node, variant}}}, info); });
  };
  CHECK(refusal("tested", "wgmma_128x64", gpu) == "");
  check_mentions(refusal("tested", "wgmma_128x64_halo", gpu), {"'tested'", "'wgmma_128x64_halo'", "fits"});
  check_mentions(refusal("other", "wgmma_128x64", gpu), {"'other'"});
  check_mentions(refusal("tested", "wgmma_128x64", {}), {"'tested'", "fits"});
}

TEST_CASE("convolution: a depthwise layer runs inside the pointwise one after it") {
  for (int number = 0; number < 5; ++number) {
    INFO("layer ", number);
    const int channels = number % 3 == 0 ? 67 : 144;
    const int stride = 1 + number % 2;
    const int taps = number % 4 == 0 ? 5 : 3;
    Builder b;
    const auto weights_of = [&](const Shape& shape) {
      return b.constant(seeded(shape, DType::F16, 1, 0.25));
    };
    const Value x = b.input("x", DType::F16, {2, channels, 9, 13}, Format::Byxf);
    const Value inner = b.add(ConvDef{.strides = {stride, stride}, .pads = {1, 2, 1, 0}, .groups = channels},
                              {x, weights_of({channels, 1, taps, taps}), weights_of({channels})}, "inner");
    // Past the last channel, a vector's lanes divide 0 by 0.
    const Value divisors = b.add(Function::Exp, {weights_of({channels, 1, 1})});
    const Value divided = b.add(Function::Div, {b.add(Function::HardSwish, {inner}), divisors});
    b.output("y", b.add(ConvDef{}, {divided, weights_of({72, channels, 1, 1}), weights_of({72})}, "tested"),
             Format::Byxf);
    const auto nodes = check_each_variant(b.build(), seeded({2, channels, 9, 13}, DType::F16),
                                          {.preferred_family = has_mma() ? "tensor_cores" : "blocked"});
    CHECK(std::ranges::find(nodes, "inner", &NodeDescription::name)->kernel == "fused");
  }
}

TEST_CASE("convolution: on tensor cores, so does the narrow layer that expands its input") {
  if (!has_mma()) return report_skip("the device is no NVIDIA GPU from sm_80");
  const struct {
    const char* why;
    std::int64_t channels;
    int expanded;
    int stride;
    bool is_fused;
  } cases[] = {{"half a step", 16, 96, 2, true},
               {"two steps", 56, 200, 1, true},
               {"ragged", 24, 67, 1, true},
               {"too wide", 72, 96, 1, false}};
  for (const auto& [why, channels, expanded, stride, is_fused] : cases) {
    INFO(std::string{why});
    Builder b;
    const auto weights_of = [&](const Shape& shape) {
      return b.constant(seeded(shape, DType::F16, 1, 0.25));
    };
    const Value x = b.input("x", DType::F16, {2, channels, 9, 13}, Format::Byxf);
    Value y = b.add(ConvDef{}, {x, weights_of({expanded, channels, 1, 1}), weights_of({expanded})}, "first");
    // An operand with pixels of its own must not be read in the padding.
    y = b.add(Function::Relu, {b.add(Function::Add, {y, weights_of({9, 13})})});
    y = b.add(ConvDef{.strides = {stride, stride}, .pads = {1, 2, 1, 0}, .groups = expanded},
              {y, weights_of({expanded, 1, 3, 3}), weights_of({expanded})});
    b.output("y", b.add(ConvDef{}, {y, weights_of({40, expanded, 1, 1})}, "tested"), Format::Byxf);
    const auto nodes = check_each_variant(b.build(), seeded({2, channels, 9, 13}, DType::F16), {});
    CHECK((std::ranges::find(nodes, "first", &NodeDescription::name)->kernel == "fused") == is_fused);
  }
}

}  // namespace
}  // namespace clarinet::tests
