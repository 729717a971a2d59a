#include <cmath>

#include "cl/device.hpp"
#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;

std::vector<Case> reductions() {
  return {{"global pooling, ragged", ReduceDef{.axes = {2, 3}}, {fed({2, 67, 5, 7})}, true},
          {"global maximum",
           ReduceDef{.kind = ReduceKind::Max, .axes = {2, 3}, .keep_axes = false},
           {fed({3, 32, 7, 7})}},
          {"long rows", ReduceDef{.kind = ReduceKind::Sum, .axes = {-1}}, {fed({9, 3001})}},
          {"axes apart",
           ReduceDef{.kind = ReduceKind::Min, .axes = {0, 2}, .keep_axes = false},
           {fed({3, 4, 2, 6})}},
          {"a product", ReduceDef{.kind = ReduceKind::Product, .axes = {1}}, {fed({12, 3})}},
          {"everything", ReduceDef{.keep_axes = false}, {fed({2, 3, 4, 5})}},
          {"nothing", ReduceDef{.kind = ReduceKind::Max, .axes = {0}}, {fed({0, 4})}}};
}

std::vector<Case> softmaxes() {
  return {{"over channels", SoftmaxDef{.axis = 1}, {fed({2, 19, 5, 7})}, true},
          {"long rows", SoftmaxDef{}, {fed({3, 1001})}},
          {"logarithm", SoftmaxDef{.axis = 2, .log = true}, {fed({2, 16, 9, 3})}},
          {"large values", SoftmaxDef{}, {{seeded({4, 10}, DType::F32, 0, 300)}}}};
}

TEST_CASE("the pooling references give values worked by hand") {
  const Operand row{Tensor::of<float>({1, 1, 4}, {-1, -2, -3, -8})};
  PoolDef op{.window = {3}, .strides = {2}, .pads = {1, 1}, .ceil_mode = true};
  CHECK(reference_of({"", op, {row}}) == Numbers{-1, -2, -8});
  op.kind = PoolKind::Average;
  CHECK(reference_of({"", op, {row}})[0] == -1.5);
  op.count_padding = true;
  CHECK(reference_of({"", op, {row}})[0] == -1);
  CHECK(reference_of({"", op, {row}})[2] == -4);
  CHECK(reference_of({"", ReduceDef{}, {row}}) == Numbers{-3.5});
  CHECK(reference_of({"", SoftmaxDef{}, {{Tensor::of<float>({2}, {0, std::log(3.0F)})}}})[0] ==
        doctest::Approx(0.25));
}

TEST_CASE("pooling in every type and layout") {
  constexpr PoolKind average = PoolKind::Average;
  check_kernel(
      "pool", float_types,
      {{"ragged, padded",
        PoolDef{.window = {3, 3}, .strides = {2, 2}, .pads = {1, 1, 1, 1}},
        {fed({2, 67, 9, 8})},
        true},
       {"rounding up", PoolDef{.window = {2, 2}, .strides = {2, 2}, .ceil_mode = true}, {fed({1, 16, 7, 5})}},
       {"dilated",
        PoolDef{.window = {2, 3}, .dilations = {2, 2}, .padding = Padding::SameUpper},
        {fed({1, 8, 7, 9})}},
       {"an average", PoolDef{.kind = average, .window = {5, 4}, .pads = {2, 0, 1, 3}}, {fed({2, 32, 6, 6})}},
       {"padding counted",
        PoolDef{.kind = average,
                .window = {3, 3},
                .strides = {2, 2},
                .pads = {1, 1, 1, 1},
                .ceil_mode = true,
                .count_padding = true},
        {fed({1, 16, 6, 6})}},
       {"one axis", PoolDef{.kind = average, .window = {2}}, {fed({2, 3, 9})}},
       {"three axes", PoolDef{.window = {2, 2, 2}}, {fed({1, 2, 3, 4, 5})}}});
}

TEST_CASE("reduction: cooperative") { check_kernel("cooperative", number_types, reductions()); }
TEST_CASE("reduction: serial") { check_kernel("serial", number_types, reductions()); }
TEST_CASE("reduction and softmax: subgroups") {
  if (!device().internal()->info().can.shuffles) return report_skip("the device has no subgroup shuffles");
  check_kernel("subgroups", {DType::F32, DType::I64}, reductions());
  check_kernel("subgroups", {DType::F16}, softmaxes());
}

TEST_CASE("softmax: cooperative") { check_kernel("cooperative", float_types, softmaxes()); }
TEST_CASE("softmax: serial") { check_kernel("serial", float_types, softmaxes()); }

}  // namespace
}  // namespace clarinet::tests
