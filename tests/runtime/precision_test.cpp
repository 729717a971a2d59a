#include "tests/harness/harness.hpp"

namespace clarinet::tests {
namespace {

/// The node that an overflow names, or "" if there is none.
std::string overflowing(const Model& model, const Tensor& x, const std::vector<std::string>& kept) {
  try {
    Session{compile(model, device(), {.precision = Precision::F16, .f32_nodes = kept})}.run({{"x", x}});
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

TEST_CASE("f16 mode: either of two heads that are merged can be kept in f32") {
  Builder b;
  const Value x = b.input("x", DType::F32, {1, 16, 4, 4});
  for (const char* name : {"first", "second"})
    b.output(name,
             b.add(SoftmaxDef{.axis = 1},
                   {b.add(ConvDef{}, {x, b.constant(seeded({4, 16, 1, 1}, DType::F32, 1, 1e6))}, name)}));
  const Model model = b.build();
  CHECK(std::ranges::count(kernel_ops(prepared(model)), "Conv") == 1);
  CHECK(overflowing(model, seeded({1, 16, 4, 4}), {}) != "");
  for (const char* name : {"first", "second"}) CHECK(overflowing(model, seeded({1, 16, 4, 4}), {name}) == "");
}

}  // namespace
}  // namespace clarinet::tests
