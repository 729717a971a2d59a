#include <set>

#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;

std::vector<Case> layers() {
  return {{"ragged, padded with a zero point",
           ConvDef{.pads = {1, 1, 1, 1}, .pad_value = -9},
           {fed({2, 19, 6, 7}), weights({37, 19, 3, 3})}},
          {"whole words",
           ConvDef{.strides = {2, 1}, .pads = {1, 0, 0, 1}, .pad_value = 100},
           {fed({1, 144, 5, 5}), weights({16, 144, 2, 2})}},
          {"a first layer",
           ConvDef{.strides = {2, 2}, .pads = {3, 3, 3, 3}, .pad_value = -14},
           {fed({2, 3, 13, 12}), weights({16, 3, 7, 7})}},
          {"few channels",
           ConvDef{.dilations = {2, 1}, .pads = {3, 1, 2, 1}, .pad_value = -128},
           {fed({1, 5, 2, 6}), weights({8, 5, 3, 3})}},
          {"tokens", MatMulDef{.transpose_b = true}, {fed({2, 9, 40}), weights({12, 40})}}};
}

Operand levels(const Shape& shape, const std::vector<std::int8_t>& values) {
  return {Tensor::of(shape, values), false, false};
}

TEST_CASE("quantised: the references give values worked by hand") {
  CHECK(reference_of({"",
                      ConvDef{.pads = {0, 1, 0, 0}, .pad_value = -3},
                      {levels({1, 1, 1, 2}, {100, 127}), levels({1, 1, 1, 2}, {2, -128})}}) ==
        Numbers{-12806, -16056});
  const Operand reals{Tensor::of<float>({5}, {0.25F, 0.75F, -1.25F, 1000, -1000})};
  CHECK(
      reference_of({"", ElementwiseDef{.function = Function::Quantise, .alpha = 0.5F, .beta = 3}, {reals}}) ==
      Numbers{3, 5, 1, 127, -128});
  CHECK(reference_of({"",
                      ElementwiseDef{.function = Function::QuantiseFp8, .alpha = 1},
                      {{Tensor::of<float>({4}, {17, 19, 0.003F, -500})}}}) ==
        Numbers{16, 20, 0.00390625, -448});
}

TEST_CASE("quantised: every e4m3 number, and each point between two, converts as on the host") {
  Tensor bytes{DType::F8, {256}};
  for (int i = 0; i < 256; ++i) bytes.data()[i] = static_cast<std::byte>(i);
  CHECK(Numbers{bytes.real(1), bytes.real(8), bytes.real(0x39), bytes.real(0xfe)} ==
        Numbers{0x1p-9, 0x1p-6, 1.125, -448});
  Tensor reals{DType::F32, {4, 256}};
  for (int i = 0; i < 1024; ++i)
    reals.set_real(i, std::lerp(bytes.real(i / 4), bytes.real((i / 4 + 1) % 256), i % 4 / 4.0));
  reals.set_real(2, INFINITY);
  reals.set_real(3, -465);
  Builder b;
  b.output("reals", b.add(ElementwiseDef{.function = Function::Dequantise, .alpha = 1},
                          {b.input("bytes", DType::F8, {256})}));
  b.output("levels", b.add(ElementwiseDef{.function = Function::QuantiseFp8, .alpha = 1},
                           {b.input("x", DType::F32, {4, 256})}));
  const TensorMap found = Session{compile(b.build(), device())}.run({{"bytes", bytes}, {"x", reals}});
  const auto text_of = [](const Tensor& tensor) {
    std::string text;
    for (const double number : numbers_of(tensor))
      text += std::isnan(number) ? "nan " : fmt::format("{} ", number + 0.0);
    return text;
  };
  CHECK(text_of(found.at("reals")) == text_of(bytes));
  CHECK(text_of(found.at("levels")) == text_of(reals.cast(DType::F8)));
}

TEST_CASE("quantised: a long sum in fp8 loses no term") {
  Tensor ones{DType::F32, {64, 20000}};
  std::ranges::fill(ones.values<float>(), 1);
  Builder b;
  b.output("y", b.add(MatMulDef{.transpose_b = true},
                      {b.input("x", DType::F8, {64, 20000}), b.constant(ones.cast(DType::F8))}));
  const Model model = b.build();
  const Tensor sums = Session{compile(model, device())}.run({{"x", ones.cast(DType::F8)}}).at("y");
  CHECK(numbers_of(sums) == Numbers(sums.size(), 20000));
}

TEST_CASE("quantised: tiled") { check_kernel("tiled", {DType::I8, DType::F8}, layers()); }
TEST_CASE("quantised: hopper") {
  if (!has_hopper()) return report_skip("the device is no Hopper GPU");
  check_kernel("tensor_cores/wgmma", {DType::I8, DType::F8}, layers());
}
TEST_CASE("quantised: mma") {
  if (!has_mma()) return report_skip("the device is no NVIDIA GPU from sm_80");
  check_kernel("tensor_cores/mma", {DType::I8, DType::F8}, layers());
}
TEST_CASE("quantised: blocked") { check_kernel("blocked", {DType::I8, DType::F8}, layers()); }
TEST_CASE("quantised: direct") { check_kernel("direct", {DType::I8, DType::F8}, layers()); }
TEST_CASE("quantised: depthwise") {
  check_kernel("depthwise", {DType::I8, DType::F8},
               {{"padded",
                 ConvDef{.pads = {1, 1, 1, 1}, .groups = 19, .pad_value = 7},
                 {fed({2, 19, 5, 6}), weights({19, 1, 3, 3})}}});
}

TEST_CASE("quantised: a zero point joins the bias, and shared levels never become floats") {
  Builder b;
  const auto step = [&](Function function, const Value& x, float scale) {
    return b.add(ElementwiseDef{.function = function, .alpha = scale}, {x});
  };
  const auto by_channel = [&](Function function, const Value& x, unsigned seed) {
    return b.add(function, {x, b.constant(seeded({16, 1, 1}, DType::F32, seed))});
  };
  const Value x = b.input("x", DType::I8, {1, 16, 5, 6}, Format::Byxf);
  const Value sums =
      step(Function::Dequantise, b.add(ConvDef{}, {x, b.constant(seeded({16, 16, 1, 1}, DType::I8))}), 1);
  b.output("y",
           by_channel(Function::Add, by_channel(Function::Mul, by_channel(Function::Sub, sums, 1), 2), 3),
           Format::Byxf);
  const Value shared = step(Function::Dequantise, x, 0.5F);
  for (const float scale : {0.25F, 2.0F})
    b.output(fmt::format("by {}", scale), step(Function::Quantise, shared, scale), Format::Byxf);
  const Model model = b.build();
  const runtime::Prepared compiled = prepared(model);
  REQUIRE(kernel_ops(compiled) == std::vector<std::string>{"Conv", "Elementwise", "Elementwise"});
  CHECK_FALSE(std::ranges::contains(compiled.nodes[0].node->epilogue, Function::Sub, &ops::Step::function));
  check_against_reference(model, {{{"x", seeded({1, 16, 5, 6}, DType::I8)}}});
}

/// Layers as ONNX Runtime's quantiser writes them, with scales that keep every result clear of a tie.
struct Levels : Builder {
  Value step(Function function, const Value& x, float scale, float zero = 0) {
    return add(ElementwiseDef{.function = function, .alpha = scale, .beta = zero}, {x});
  }
  Value rounded(const Value& x, float scale, float zero) {
    return step(Function::Dequantise, step(Function::Quantise, x, scale, zero), scale, zero);
  }
  Value layer(const Value& x, std::int64_t channels, std::int64_t filters) {
    const Value sums = add(ConvDef{}, {x, constant(seeded({filters, channels, 1, 1}, DType::I8))}, "layer");
    const auto by_channel = [&](const auto& number) {
      Tensor values{DType::F32, {filters, 1, 1}};
      for (int i = 0; i < filters; ++i) values.set_real(i, number(i));
      return constant(values);
    };
    const Value centred =
        add(Function::Sub, {step(Function::Dequantise, sums, 1), by_channel([](int i) { return 3 * i; })});
    const Value scaled =
        add(Function::Mul, {centred, by_channel([](int i) { return (1 + i % 3) * 0x1p-7; })});
    return rounded(add(Function::Add, {scaled, by_channel([](int i) { return (i - 9) * 0x3p-6 + 0x1p-9; })}),
                   0x1p-4F, 11);
  }
};

TEST_CASE("quantised: an activation between two roundings is a table, and a residual one more step") {
  Levels b;
  const Value x = b.input("x", DType::I8, {1, 64, 9, 9}, Format::Byxf);
  const Value active = b.rounded(b.add(Function::Silu, {b.layer(x, 64, 64)}), 0.031F, -119);
  const Value sum = b.add(Function::Add, {active, b.step(Function::Dequantise, x, 0.0217F, -3)});
  b.output("y", b.step(Function::Quantise, sum, 0.0433F, -70), Format::Byxf);
  const Model model = b.build();
  const runtime::Prepared compiled = prepared(model);
  REQUIRE(kernel_ops(compiled) == std::vector<std::string>{"Conv"});
  const std::vector<ops::Step>& steps = compiled.nodes[0].node->epilogue;
  CHECK(std::ranges::count_if(steps, &ops::Step::looks_up) == 1);
  CHECK_FALSE(std::ranges::contains(steps, Function::Silu, &ops::Step::function));
  const TensorMap inputs{{"x", seeded({1, 64, 9, 9}, DType::I8)}};
  const std::vector expected = numbers_of(reference_outputs(model, inputs).at("y"));
  REQUIRE(std::set(expected.begin(), expected.end()).size() > 50);
  check_against_reference(model, {inputs}, {.settings = {.chains_all = true}});
  if (!has_hopper()) return;
  for (const std::string& variant : variants_for(model, "layer", {})) {
    INFO(variant);
    check_against_reference(model, {inputs}, {.settings = {.forced_variants = {{"layer", variant}}}});
  }
}

TEST_CASE("quantised: levels are upsampled as they are, and slices are requantised together") {
  Levels b;
  const Value x = b.step(Function::Dequantise, b.input("x", DType::I8, {1, 16, 4, 6}, Format::Byxf), 0.5F, 2);
  const Value small =
      b.step(Function::Dequantise, b.input("small", DType::I8, {1, 8, 2, 3}, Format::Byxf), 0.25F);
  const auto half = [&](std::int64_t start) {
    return b.rounded(b.add(SliceDef{}, {x, b.integers({start}), b.integers({start + 8}), b.integers({1})}),
                     0.5F, 2);
  };
  const Value large = b.rounded(b.add(UpsamplingDef{.scale = 2}, {small}), 0.25F, 0);
  b.output("y", b.step(Function::Quantise, b.add(ConcatDef{.axis = 1}, {half(0), half(8), large}), 0.37F, -5),
           Format::Byxf);
  const Model model = b.build();
  const runtime::Prepared compiled = prepared(model);
  CHECK(std::ranges::count(kernel_ops(compiled), "Elementwise") == 1);
  for (const auto& running : compiled.nodes)
    CHECK(compiled.graph.value(running.node->outputs[0]).dtype == DType::I8);
  check_against_reference(
      model, {{{"x", seeded({1, 16, 4, 6}, DType::I8)}, {"small", seeded({1, 8, 2, 3}, DType::I8)}}});
}

TEST_CASE("quantised: a dense block requantises each concatenation once") {
  Levels b;
  std::vector<Value> parts;
  TensorMap inputs;
  for (int i = 0; i < 5; ++i) {
    const std::string name = std::to_string(i);
    const Shape shape{2, 8 + 4 * i, 3, 5};
    const auto own = static_cast<float>(i);
    inputs[name] = seeded(shape, DType::I8, i);
    const Value levels = b.input(name, DType::I8, {shape.begin(), shape.end()}, Format::Byxf);
    parts.push_back(b.step(Function::Dequantise, levels, 0.11F + 0.02F * own, 3 * own - 7));
    if (i == 0) continue;
    b.output("y" + name,
             b.step(Function::Quantise, b.add(ConcatDef{.axis = 1}, parts), 0.17F + 0.01F * own, own),
             Format::Byxf);
  }
  const Model model = b.build();
  CHECK(std::ranges::count(kernel_ops(prepared(model)), "Elementwise") == 4);
  check_against_reference(model, {inputs});
}

TEST_CASE("quantised: sums past 2^24 are exact") {
  Tensor all{DType::I8, {1, 1101}};
  std::ranges::fill(all.values<std::int8_t>(), 127);
  Builder b;
  b.output("y", b.add(MatMulDef{.transpose_b = true}, {b.input("x", DType::I8, {1, 1101}), b.constant(all)}));
  CHECK(Session{compile(b.build(), device())}.run({{"x", all}}).at("y").integer(0) == 17'758'029);
}

TEST_CASE(
    "quantised: a residual block is two launches with 8 bits between them, and its scales cost no program") {
  const auto block = [](float scale) {
    Builder b;
    const auto step = [&](Function function, const Value& x, float zero) {
      return b.add(ElementwiseDef{.function = function, .alpha = scale, .beta = zero}, {x});
    };
    const auto layer = [&](const Value& x) {
      const Value sums = b.add(ConvDef{}, {x, b.constant(seeded({16, 16, 1, 1}, DType::I8))});
      return step(Function::Quantise,
                  b.add(Function::Mul, {step(Function::Dequantise, sums, 0),
                                        b.constant(seeded({16, 1, 1}, DType::F32, 0, 0.002))}),
                  5);
    };
    const Value x = b.input("x", DType::I8, {1, 16, 5, 6}, Format::Byxf);
    const Value sum = b.add(
        Function::Add, {step(Function::Dequantise, layer(layer(x)), 5), step(Function::Dequantise, x, -3)});
    b.output("y", step(Function::Quantise, b.add(Function::Relu, {sum}), -128), Format::Byxf);
    return b.build();
  };
  const TensorMap inputs{{"x", seeded({1, 16, 5, 6}, DType::I8)}};
  const std::vector<NodeDescription> nodes = check_against_reference(block(0.25F), {inputs}).describe();
  REQUIRE(nodes.size() == 2);
  for (const NodeDescription& node : nodes) {
    CHECK(node.multiplies == DType::I8);
    CHECK(node.outputs[0].dtype == DType::I8);
  }
  CHECK(check_against_reference(block(0.5F), {inputs}).programs_built() == 0);
}

}  // namespace
}  // namespace clarinet::tests
