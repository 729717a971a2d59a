#include <cmath>

#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

using enum Function;

/// Every function in one model, each with an output of its own.
void check_functions(const std::vector<Function>& functions, const Tensor& x, const Tensor& y) {
  Builder builder;
  const Value left = builder.input("x", x.dtype(), {x.size()});
  const Value right = builder.input("y", y.dtype(), {y.size()});
  for (const Function function : functions) {
    const ElementwiseDef op{.function = function, .alpha = 0.25F, .beta = function == Quantise ? 3 : 0.75F};
    const bool is_binary =
        (function >= Add && function <= PRelu) || (function >= Fmod && function <= BitwiseXor);
    std::vector<Value> operands = is_binary ? std::vector{left, right} : std::vector{left};
    for (Value& operand : operands) {
      if (function == Not || (function >= And && function <= Xor))
        operand = builder.add(Less, {operand, builder.constant(Tensor{x.dtype(), {}})});
    }
    builder.output(EnumNameFunction(function), builder.add(op, operands));
  }
  check_against_reference(builder.build(), {{{"x", x}, {"y", y}}}, {.tolerance = 1e-5});
}

TEST_CASE("the elementwise reference gives values worked by hand") {
  const auto at = [](Function function, float x) {
    return reference_of({"",
                         ElementwiseDef{.function = function, .alpha = 0.2F, .beta = 0.5F},
                         {{Tensor::of<float>({}, {x})}}})[0];
  };
  CHECK(at(HardSwish, 1) == doctest::Approx(2.0 / 3));
  CHECK(at(HardSigmoid, 1) == doctest::Approx(0.7));
  CHECK(at(Gelu, 1) == doctest::Approx(0.8413447));
  CHECK(at(GeluTanh, 1) == doctest::Approx(0.8411920));
  CHECK(at(Silu, -1) == doctest::Approx(-0.2689414));
  CHECK(at(Mish, 1) == doctest::Approx(0.8650984));
  CHECK(at(Elu, -1) == doctest::Approx(-0.1264241));
  CHECK(at(Softplus, 1000) == 1000);
}

TEST_CASE("a zero point is a whole number") {
  check_mentions(
      error_of([] {
        reference_of({"", ElementwiseDef{.function = Quantise, .alpha = 1, .beta = 0.75F}, {fed({3})}});
      }),
      {"zero point 0.75", "whole"});
}

TEST_CASE("every function matches the reference on floats") {
  Tensor x = seeded({83}, DType::F32, 0, 2);
  x.set_real(5, std::nan(""));
  x.set_real(6, 0);
  std::vector functions(std::begin(EnumValuesFunction()), std::end(EnumValuesFunction()));
  std::erase_if(functions, [](Function each) { return each >= BitwiseAnd && each <= BitwiseXor; });
  check_functions(functions, x, seeded({83}, DType::F32, 1));
}

TEST_CASE("integer functions are exact and survive division by zero") {
  constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  Tensor x = seeded({35}, DType::I64);
  Tensor y = seeded({35}, DType::I32, 1).cast(DType::I64);
  y.set_integer(0, 0);
  x.set_integer(1, lowest);
  y.set_integer(1, -1);
  check_functions(
      {Relu, Neg,  Abs,   Add,  Sub,         Mul, Div, Mod, Min, Max,        PRelu,     Sign,
       Pow,  Fmod, Equal, Less, LessOrEqual, Not, And, Or,  Xor, BitwiseAnd, BitwiseOr, BitwiseXor},
      x, y);
}

TEST_CASE("arithmetic broadcasts in every type and layout") {
  const auto op = [](Function function) { return ElementwiseDef{.function = function}; };
  check_kernel("copy", number_types,
               {{"by channel, ragged", op(Sub), {fed({2, 67, 3, 5}), fed({67, 1, 1}, 1)}, true},
                {"both sides", op(Mul), {fed({2, 1, 4, 1}), fed({1, 16, 1, 8}, 1)}},
                {"a scalar first", op(Sub), {fed({}), fed({3, 32}, 1)}},
                {"scalars", op(Add), {fed({}), fed({}, 1)}},
                {"rank 8", op(Max), {fed({2, 1, 2, 1, 2, 1, 2, 3}), fed({2, 1, 2, 1, 2, 1, 3}, 1)}}});
}

TEST_CASE("casts saturate reals and wrap integers") {
  for (const DType from : {DType::F32, DType::F16, DType::I64, DType::Bool}) {
    Builder builder;
    const Value x = builder.input("x", from, {37});
    for (const DType to : all_types) builder.output(to_string(to), builder.add(CastDef{.to = to}, {x}));
    Tensor values = seeded({37}, from == DType::I64 ? DType::I32 : from, 0, 150).cast(from);
    values.set_real(0, 0);
    values.set_real(1, std::nan(""));
    values.set_real(2, 3e10);
    check_against_reference(builder.build(), {{{"x", values}}});
  }
}

}  // namespace
}  // namespace clarinet::tests
