#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

/// The node that an overflow names in a call that does not block, or "" if there is none.
std::string overflowing(const Model& model, const Tensor& x, const std::vector<std::string>& kept) {
  try {
    Session session{compile(model, device(), {.precision = Precision::F16, .f32_nodes = kept})};
    session.start({{"x", x}});
    session.download();
  } catch (const Error& error) {
    check_mentions(error.what(), {"overflows half"});
    return error.node();
  }
  return "";
}

TEST_CASE("f16 mode: a reorder goes by its reader's name, which can be kept in f32") {
  Builder b;
  b.output("y", b.add(ConvDef{},
                      {b.input("x", DType::F32, {1, 16, 4, 4}), b.constant(seeded({16, 16, 1, 1}))}, "conv"));
  const Model model = b.build();
  const runtime::Prepared plain = prepared(model);
  CHECK(kernel_ops(plain) == std::vector<std::string>{"Reorder", "Conv"});
  CHECK(plain.nodes[0].node->name == "conv");
  const Tensor x = seeded({1, 16, 4, 4}, DType::F32, 0, 1e6);
  CHECK(overflowing(model, x, {}) == (has_mma() ? "conv" : ""));
  CHECK(overflowing(model, x, {"conv"}) == "");
}

TEST_CASE("f16 mode: a head that is kept in f32 is not merged with its sibling") {
  Builder b;
  const Value x = b.input("x", DType::F32, {1, 16, 4, 4});
  for (const char* name : {"first", "second"})
    b.output(name,
             b.add(SoftmaxDef{.axis = 1}, {b.add(ConvDef{}, {x, b.constant(seeded({4, 16, 1, 1}))}, name)}));
  const Model model = b.build();
  CHECK(std::ranges::count(kernel_ops(prepared(model)), "Conv") == 1);
  for (const char* name : {"first", "second"}) {
    const runtime::Prepared kept = prepared(model, {{.precision = Precision::F16, .f32_nodes = {name}}});
    for (const auto& running : kept.nodes) {
      if (running.node->op.type == schema::Op::Conv)
        CHECK(running.node->numerics.weights == (running.node->name == name ? DType::F32 : DType::F16));
    }
    CHECK(std::ranges::count(kernel_ops(kept), "Conv") == 2);
  }
}

DType stored_type(const Model& model, const Value& value) {
  const runtime::Prepared compiled = prepared(model, {{.precision = Precision::F16}});
  return compiled.graph.value(compiled.graph.find(value.name)).device.dtype;
}

TEST_CASE("f16 mode keeps wide what a constant or a reader shows to need it") {
  Builder b;
  const Value x = b.input("x", DType::F32, {1, 2, 4, 4});
  const Value plain = conv(b, x, 2);
  const Value marked =
      b.add(Function::Add, {conv(b, plain, 2), b.constant(Tensor::of<float>({4}, {0, 3.4e38F, 0, 1}))});
  const Value taken = b.add(GatherDef{.axis = 2}, {marked, b.integers({3, 0, 1, 2})});
  const Value bounded = b.add(Function::Sigmoid, {b.add(TransposeDef{.order = {0, 1, 3, 2}}, {taken})});
  const Value places = conv(b, bounded, 2);
  b.output("y",
           conv(b, b.add(GridSampleDef{}, {plain, b.add(TransposeDef{.order = {0, 2, 3, 1}}, {places})}), 2));
  b.output("z", conv(b, places, 2));
  const Model model = b.build();
  CHECK(stored_type(model, plain) == DType::F16);
  CHECK(stored_type(model, marked) == DType::F32);
  CHECK(stored_type(model, places) == DType::F32);
  CHECK(overflowing(model, seeded({1, 2, 4, 4}), {}) == "");
}

TEST_CASE("f16 mode: a residual stream is in half, and a norm's other inputs are not") {
  Builder b;
  const auto dense = [&](const Value& x) {
    return b.add(MatMulDef{}, {b.add(NormalizeDef{.axis = -1}, {x}), b.constant(seeded({16, 16}))});
  };
  const Value measured = b.add(Function::Exp, {b.input("x", DType::F32, {3, 16})});
  const Value first = dense(measured);
  const Value second = dense(first);
  const Value sum = b.add(Function::Add, {first, second});
  const Value last = b.add(Function::Add, {dense(sum), b.add(Function::Add, {sum, second})});
  b.output("y", b.add(NormalizeDef{.axis = -1}, {last}));
  const Model model = b.build();
  CHECK(stored_type(model, measured) == DType::F32);
  CHECK(stored_type(model, first) == DType::F16);
  CHECK(stored_type(model, sum) == DType::F16);
  CHECK(stored_type(model, last) == DType::F32);
}

}  // namespace
}  // namespace clarinet::tests
