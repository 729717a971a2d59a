// Detectors need a real exporter, so tests/torchvision has those.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/harness/harness.hpp"

namespace clarinet::tests {
namespace {

using Names = std::vector<std::string>;

/// A model of seeded inputs, and arithmetic to write it with.
struct Spelled {
  Builder b;
  TensorMap inputs;

  Value input(const Shape& shape) {
    const std::string name = "x" + std::to_string(inputs.size());
    inputs[name] = seeded(shape, DType::F32, static_cast<unsigned>(inputs.size()));
    return b.input(name, DType::F32, {shape.begin(), shape.end()});
  }
  Value with(Function function, const Value& x, double number) {
    return b.add(function, {x, b.scalar(static_cast<float>(number))});
  }
  Value reshape(const Value& x, const Shape& shape) { return b.add(ReshapeDef{}, {x, b.integers(shape)}); }

  /// The kernels' operators after recognition, which must not have changed the result.
  Names kernels_for(const Value& y) {
    b.output("y", y);
    const Model recognised = recognise(b).build();
    check_close(reference_outputs(recognised, inputs).at("y"), reference_outputs(b.build(), inputs).at("y"),
                1e-4);
    return kernel_ops(prepared(recognised));
  }
};

bool has(const Names& names, const std::string& name) { return std::ranges::contains(names, name); }

Names layer_norm(int mean_axis, int variance_axis, Function centring) {
  Spelled m;
  const Value x = m.input({2, 6, 6});
  const Value apart = m.b.add(centring, {x, m.b.add(ReduceDef{.axes = {mean_axis}}, {x})});
  const Value variance = m.b.add(ReduceDef{.axes = {variance_axis}}, {m.with(Function::Pow, apart, 2)});
  return m.kernels_for(
      m.b.add(Function::Div, {apart, m.b.add(Function::Sqrt, {m.with(Function::Add, variance, 0.25)})}));
}

TEST_CASE("a spelled-out layer norm is one kernel") {
  CHECK(layer_norm(-1, 2, Function::Sub) == Names{"Normalize"});
  CHECK_FALSE(has(layer_norm(-1, 1, Function::Sub), "Normalize"));
  CHECK_FALSE(has(layer_norm(1, -1, Function::Sub), "Normalize"));
  CHECK_FALSE(has(layer_norm(-1, -1, Function::Add), "Normalize"));
}

/// After a product, whose epilogue has no room for a function that reads x twice.
Names gelu(bool uses_tanh, double factor) {
  Spelled m;
  const Value x = m.b.add(MatMulDef{}, {m.input({3, 8}), m.input({8, 8})});
  const Value cubic =
      m.b.add(Function::Add, {x, m.with(Function::Mul, m.with(Function::Pow, x, 3), 0.044715)});
  const Value sign = uses_tanh ? m.b.add(Function::Tanh, {m.with(Function::Mul, cubic, factor)})
                               : m.b.add(Function::Erf, {m.with(Function::Div, x, factor)});
  return m.kernels_for(
      m.with(Function::Mul, m.b.add(Function::Mul, {x, m.with(Function::Add, sign, 1)}), 0.5));
}

TEST_CASE("a spelled-out GELU joins the layer before it") {
  CHECK(gelu(false, std::numbers::sqrt2) == Names{"MatMul"});
  CHECK(gelu(true, std::sqrt(2 / std::numbers::pi)) == Names{"MatMul"});
  CHECK(gelu(false, 1.41).size() > 1);
  CHECK(gelu(true, 0.8).size() > 1);
}

/// As in Swin: a bias for each head, then a mask for each window in another shape.
Names attention(int softmax_axis, const Shape& bias, const Shape& windows) {
  Spelled m;
  const Value keys = m.b.add(TransposeDef{.order = {0, 1, 3, 2}}, {m.input({6, 2, 5, 8})});
  Value scores = m.b.add(MatMulDef{}, {m.with(Function::Mul, m.input({6, 2, 5, 8}), 0.5), keys});
  scores = m.b.add(Function::Add, {m.with(Function::Div, scores, 1.5), m.b.constant(seeded(bias))});
  if (!windows.empty()) {
    scores = m.b.add(Function::Add, {m.reshape(scores, windows), m.b.constant(seeded({3, 1, 5, 5}))});
    scores = m.reshape(scores, {6, 2, 5, 5});
  }
  return m.kernels_for(
      m.b.add(MatMulDef{}, {m.b.add(SoftmaxDef{.axis = softmax_axis}, {scores}), m.input({6, 2, 5, 4})}));
}

TEST_CASE("attention is one kernel, with its scales and biases") {
  CHECK(attention(-1, {6, 1, 1, 5}, {}) == Names{"Attention"});
  CHECK(attention(3, {1, 2, 5, 5}, {2, 3, 2, 5, 5}) == Names{"Attention"});
  CHECK_FALSE(has(attention(2, {1, 2, 5, 5}, {}), "Attention"));
  CHECK_FALSE(has(attention(-1, {6, 2, 5, 5}, {2, 3, 2, 5, 5}), "Attention"));
}

TEST_CASE("a frozen batch norm folds into its convolution") {
  Spelled m;
  const auto by_channel = [&](unsigned seed) {
    return m.reshape(m.b.constant(seeded({4}, DType::F32, seed)), {1, -1, 1, 1});
  };
  const Value deviation =
      m.b.add(Function::Sqrt, {m.with(Function::Add, m.b.add(Function::Abs, {by_channel(1)}), 1e-5)});
  const Value scale = m.b.add(Function::Mul, {by_channel(2), m.b.add(Function::Reciprocal, {deviation})});
  const Value shift = m.b.add(Function::Sub, {by_channel(3), m.b.add(Function::Mul, {by_channel(4), scale})});
  const Value map = m.b.add(ConvDef{}, {m.input({1, 3, 5, 5}), m.b.constant(seeded({4, 3, 1, 1}))});
  m.b.output("y", m.b.add(Function::Add, {m.b.add(Function::Mul, {map, scale}), shift}));
  const runtime::Prepared result = prepared(recognise(m.b).build());
  CHECK_FALSE(has(kernel_ops(result), "Elementwise"));
  for (const auto& running : result.nodes) CHECK(running.node->epilogue.empty());
}

TEST_CASE("what is written twice is computed once") {
  Spelled m;
  const Value x = m.input({4, 5});
  const auto softmax = [&](int axis, double factor) {
    return m.b.add(SoftmaxDef{.axis = axis}, {m.with(Function::Mul, x, factor)});
  };
  const Names kernels =
      m.kernels_for(m.b.add(ConcatDef{}, {softmax(1, 2), softmax(1, 2), softmax(0, 2), softmax(1, 3)}));
  CHECK(std::ranges::count(kernels, "Softmax") == 3);
  CHECK(std::ranges::count(kernels, "Elementwise") == 2);
}

TEST_CASE("a node that is read only for its shape launches nothing") {
  Builder b;
  const Value x = b.input("x", DType::F32, {"rows", 3});
  const Value sizes = b.add(ShapeOfDef{}, {b.add(TransposeDef{}, {b.add(SoftmaxDef{}, {x})})});
  b.output("y", b.add(Function::Neg, {b.add(ReshapeDef{}, {x, sizes})}));
  CHECK(kernel_ops(prepared(b.build())) == Names{"Elementwise"});
  check_against_reference(b.build(), {{{"x", seeded({5, 3})}}});
}

}  // namespace
}  // namespace clarinet::tests
