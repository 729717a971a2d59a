#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

const runtime::Settings in_half{{.precision = Precision::F16}};

struct Block {
  std::int64_t terms = 200;
  bool rms = false;
  bool transposed = false;
  double gamma = 1;
  bool returns_norm = false;

  Model build() const {
    Builder b;
    const auto vector = [&](std::int64_t length, unsigned seed, double scale = 1) {
      return b.constant(seeded({length}, DType::F32, seed, scale));
    };
    const Value x = b.input("x", DType::F16, {2, 45, terms});
    Value normed = b.add(NormalizeDef{.axis = -1, .rms = rms}, {x});
    normed = b.add(Function::Mul, {normed, vector(terms, 1, gamma)});
    if (!rms) normed = b.add(Function::Add, {normed, vector(terms, 2)});
    const Value weights = b.constant(seeded(transposed ? Shape{192, terms} : Shape{terms, 192}));
    const Value product = b.add(MatMulDef{.transpose_b = transposed}, {normed, weights}, "product");
    b.output("y", b.add(Function::Relu, {rms ? product : b.add(Function::Add, {product, vector(192, 3)})}));
    if (returns_norm) b.output("normed", normed);
    return b.build();
  }

  /// Rows with a mean, of which one is constant and one is zero.
  TensorMap inputs() const {
    Tensor x = seeded({2, 45, terms}, DType::F16);
    for (std::int64_t i = 0; i < x.size(); ++i)
      x.set_real(i, i < terms ? 7.3 : i < 2 * terms ? 0 : x.real(i) + static_cast<double>(i / terms % 5));
    return {{"x", x}};
  }
};

TEST_CASE("fold_norm: on Hopper a norm is the prologue of its only reader, if the weights stay in range") {
  const auto ops = [](const Block& block, const runtime::Settings& settings = in_half) {
    return kernel_ops(prepared(block.build(), settings, hopper));
  };
  const std::vector<std::string> fused{"MatMul"};
  const std::vector<std::string> apart{"Normalize", "MatMul"};
  CHECK(ops({}) == fused);
  CHECK(ops({.rms = true, .transposed = true}) == fused);
  CHECK(ops({.gamma = 3e4}) == apart);
  CHECK(ops({.returns_norm = true}) == apart);
  CHECK(ops({}, {{.precision = Precision::F32}}).back() == "MatMul");
  CHECK(ops({}, {{.precision = Precision::F16, .hopper = false}}) == apart);
}

TEST_CASE("fold_norm: the weights and the bias are those worked by hand") {
  Builder b;
  const auto constant = [&](const Shape& shape, const std::vector<float>& values) {
    return b.constant(Tensor::of(shape, values));
  };
  const Value normed = b.add(NormalizeDef{.axis = -1}, {b.input("x", DType::F16, {4, 2})});
  const Value affine =
      b.add(Function::Add, {b.add(Function::Mul, {normed, constant({2}, {2, 3})}), constant({2}, {1, -1})});
  b.output("y", b.add(MatMulDef{}, {affine, constant({2, 2}, {1, 2, 4, 8})}));
  const runtime::Prepared compiled = prepared(b.build(), in_half, hopper);
  const runtime::Node& product = *compiled.nodes.back().node;
  const auto numbers = [&](ops::ValueId id) {
    return numbers_of(compiled.graph.value(id).data.value_or(Tensor{}));
  };
  CHECK(numbers(product.inputs[1]) == std::vector<double>{-5, -10, 5, 10});
  CHECK(numbers(product.epilogue.at(0).operand) == std::vector<double>{-3, -6});
}

TEST_CASE("fold_norm: every tile matches the reference, and so do two tasks") {
  if (!has_hopper()) return report_skip("the device is no Hopper GPU");
  for (const Block& block : {Block{}, Block{.terms = 24, .rms = true, .transposed = true}}) {
    const Model model = block.build();
    Trial trial{.settings = in_half, .tolerance = 1e-2};
    CHECK(check_against_reference(model, {block.inputs()}, trial).describe().at(0).kernel == "fused");
    trial.settings.chains_all = true;
    CHECK(check_against_reference(model, {block.inputs()}, trial).describe().at(0).kernel != "fused");
    for (const std::string& variant : variants_for(model, "product", in_half)) {
      INFO(variant);
      trial.settings.forced_variants["product"] = variant;
      check_against_reference(model, {block.inputs()}, trial);
    }
  }
}

}  // namespace
}  // namespace clarinet::tests
