#include <cmath>

#include "cl/device.hpp"
#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

using enum Function;

std::vector<TensorMap> several_sizes() {
  std::vector<TensorMap> runs;
  for (const Shape& shape :
       {Shape{1, 3, 17, 12}, {3, 3, 40, 37}, {1, 3, 1, 1}, {0, 3, 8, 8}, {1, 3, 17, 12}}) {
    runs.push_back({{"x", seeded(shape, DType::F32, runs.size())}});
  }
  return runs;
}

TEST_CASE("a whole graph matches the reference at changing sizes") {
  Trial trial;
  // Tensor cores keep about 16 bits of a product in f32.
  if (has_mma()) trial.tolerance = 1e-3;
  SUBCASE("on in-order queues") {}
  SUBCASE("on an out-of-order queue") { trial.out_of_order = true; }
  SUBCASE("without the optimising passes") { trial.settings.optimise = false; }
  check_against_reference(branching_network(), several_sizes(), trial);
}

TEST_CASE("a whole graph stays near the reference in f16") {
  for (const bool out_of_order : {false, true}) {
    check_against_reference(
        branching_network(), several_sizes(),
        {.settings = {{.precision = Precision::F16}}, .out_of_order = out_of_order, .tolerance = 2e-2});
  }
}

TEST_CASE("shape arithmetic reaches kernels and sizes") {
  Builder b;
  const Value x = b.input("x", DType::F32, {"rows", "columns"});
  const Value sizes = b.add(ShapeOfDef{}, {x});
  const Value half =
      b.add(CastDef{.to = DType::I64}, {b.add(Mul, {b.add(CastDef{}, {sizes}), b.scalar(0.5F)})});
  b.output("corner", b.add(SliceDef{}, {x, b.integers({0, 0}), half}));
  b.output("scaled", b.add(Mul, {x, b.add(CastDef{}, {b.add(GatherDef{}, {sizes, b.integers({1})})})}));
  b.output("sizes", sizes);
  b.output("same", x);
  b.output("constant", b.constant(seeded({3})));
  check_against_reference(b.build(), {{{"x", seeded({7, 9})}}, {{"x", seeded({2, 20})}}});
}

TEST_CASE("inputs may have any layout, outputs outlive the session, and plans are bounded") {
  const Model model = branching_network();
  TensorMap first;
  {
    Session session{compile(model, device()), {.most_plans = 2}};
    const Tensor strided = seeded({1, 3, 30, 12}).in_format(Format::Yxfb).cropped(2, 5, 17);
    first = session.run({{"x", strided}});
    for (const TensorMap& inputs : several_sizes()) session.run(inputs);
    CHECK(numbers_of(session.run({{"x", strided.clone()}}).at("map")) == numbers_of(first.at("map")));
    CHECK(session.statistics().host_waits == 0);
  }
  check_close(first.at("map"),
              reference_outputs(model, {{"x", seeded({1, 3, 30, 12}).cropped(2, 5, 17)}}).at("map"), 1e-4);
}

TEST_CASE("an output is trimmed to its count") {
  Builder b;
  b.output("y", b.add(Neg, {b.input("x", DType::F32, {4, 2})}), {.count = b.input("count", DType::I32, {1})});
  Session session{compile(b.build(), device())};
  const auto rows = [&](int count) {
    return session.run({{"x", seeded({4, 2})}, {"count", Tensor::of<std::int32_t>({1}, {count})}})
        .at("y")
        .shape()[0];
  };
  CHECK(rows(3) == 3);
  CHECK(rows(0) == 0);
  CHECK(rows(9) == 4);
}

TEST_CASE("a wrong input is refused, and the next run works") {
  Builder b;
  const Value x = b.input("x", DType::F32, {"n", 1, "h", "h"});
  b.output("y", b.add(PoolDef{.window = {2, 2}}, {x}, "pool"));
  Session session{compile(b.build(), device())};
  const auto refusal = [&](const TensorMap& inputs) { return error_of([&] { session.run(inputs); }); };
  check_mentions(error_of([&] { session.enqueue(); }), {"upload() first"});
  check_mentions(refusal({}), {"input 'x' is missing", "f32 [n,1,h,h]"});
  check_mentions(refusal({{"image", seeded({1, 1, 2, 2})}}), {"'image'", "expected 'x'"});
  check_mentions(refusal({{"x", seeded({1, 1, 2, 2}, DType::I32)}}), {"holds i32", "expected f32"});
  check_mentions(refusal({{"x", seeded({1, 2, 2})}}), {"[1,2,2]", "expected [n,1,h,h]"});
  check_mentions(refusal({{"x", seeded({1, 1, 2, 3})}}), {"[1,1,2,3]", "h = 2"});
  check_mentions(refusal({{"x", seeded({1, 1, 1, 1})}}), {"node 'pool'", "window's 2"});
  CHECK(session.run({{"x", Tensor::of<float>({1, 1, 2, 2}, {1, 4, 2, 3})}}).at("y").real(0) == 4);
}

TEST_CASE("a value that overflows half in f16 mode names its node, which run() then keeps in f32") {
  const auto model = [](float weight) {
    Builder b;
    const auto scaled = [&](const Value& x, float by, const char* name) {
      return b.add(MatMulDef{}, {x, b.constant(Tensor::of<float>({1, 1}, {by}))}, name);
    };
    b.output("y", scaled(scaled(b.input("x", DType::F32, {1, 1}), weight, "grow"), 2, "last"));
    return b.build();
  };
  Session session{compile(model(256), device(), {.precision = Precision::F16})};
  const auto run = [&](float x) {
    return session.run({{"x", Tensor::of<float>({1, 1}, {x})}}).at("y").real(0);
  };
  const auto without_blocking = [&](float x) {
    session.start({{"x", Tensor::of<float>({1, 1}, {x})}});
    return session.download().at("y").real(0);
  };
  check_mentions(error_of([&] { without_blocking(-300); }), {"node 'grow'", "overflows half"});
  CHECK(run(255) == 130560);
  CHECK(std::isinf(run(INFINITY)));
  CHECK(run(-300) == -153600);
  CHECK(without_blocking(-400) == -204800);
  session = Session{compile(model(1e5), device(), {.precision = Precision::F16})};
  CHECK(without_blocking(-3) == -6e5);
  check_mentions(error_of([&] { compile(model(1), device(), {.f32_nodes = {"grew"}}); }), {"no node 'grew'"});
}

TEST_CASE("a comparison names the first node that leaves the reference") {
  Builder b;
  const Value x = b.add(Function::Abs, {b.input("x", DType::F32, {2, 2})}, "first");
  const Value weights = b.constant(Tensor::of<float>({2, 2}, {1, 2, -1, -2}));
  b.output("y", b.add(SoftmaxDef{}, {b.add(MatMulDef{}, {x, weights}, "difference")}));
  // Halves cannot tell these apart.
  const TensorMap inputs{{"x", Tensor::of<float>({2, 2}, {4097, 4096, 4096, 4097})}};
  CHECK_FALSE(first_difference(b.build(), device(), {}, inputs));
  const Difference found =
      first_difference(b.build(), device(), {.precision = Precision::F16}, inputs).value_or(Difference{});
  CHECK(found.node == "difference");
  check_mentions(found.detail, {"has 0 as element 0", "expected 1"});
  CHECK_FALSE(first_difference(branching_network(), device(), {}, several_sizes()[0]));
}

TEST_CASE("a comparison allows for levels that round the other way") {
  Builder b;
  // The device fuses the sum with the quantising, and so does not round it to half.
  const Value x = b.input("x", DType::F16, {4000});
  const Value levels = b.add(ElementwiseDef{.function = Function::Quantise, .alpha = 0.01F},
                             {b.add(Function::Add, {x, b.constant(seeded({4000}, DType::F16, 1, 0.3))})});
  b.output("y", levels);
  const Model model = b.build();
  const TensorMap inputs{{"x", seeded({4000}, DType::F16, 2, 0.3)}};
  REQUIRE(numbers_of(Session{compile(model, device())}.run(inputs).at("y")) !=
          numbers_of(reference_outputs(model, inputs).at("y")));
  CHECK_FALSE(first_difference(model, device(), {}, inputs));
}

TEST_CASE("a profile gives each launch of the latest run, with its work") {
  Builder b;
  const Value map = conv(b, b.input("x", DType::F32, {2, 16, 5, 6}, Format::Byxf), 8, 3, 1, "layer");
  b.output("y", b.add(SoftmaxDef{.axis = 1}, {map}, "shares"));
  Session session{compile(b.build(), device()), {.profile = true}};
  for (int run = 0; run < 2; ++run) session.run({{"x", seeded({2, 16, 5, 6})}});
  const std::vector<LaunchTime> launches = session.launch_times();
  REQUIRE(launches.size() == 2);
  CHECK(launches[0].node == "layer");
  CHECK(launches[0].operations == 2 * (2 * 5 * 6) * 8 * (16 * 3 * 3));
  CHECK(launches[1].kernel == "softmax");
  CHECK(launches[1].bytes == 2 * 4 * (2 * 8 * 5 * 6));
  CHECK(launches[1].start > launches[0].start);
}

TEST_CASE("a plan that the device cannot hold names its largest node") {
  const std::int64_t elements = 2'000'000'000;
  const auto copies =
      static_cast<std::int64_t>(device().internal()->info().global_bytes / sizeof(std::int64_t)) / elements +
      1;
  Builder b;
  const Value x = b.input("x", DType::I64, {"n", 1});
  for (std::int64_t i = 0; i < copies; ++i)
    b.output(std::to_string(i), b.add(ExpandDef{}, {x, b.integers({1, 1000000})}, "huge"));
  Session session{compile(b.build(), device())};
  check_mentions(error_of([&] { session.run({{"x", seeded({elements / 1000000, 1}, DType::I64)}}); }),
                 {"node 'huge'", "out of device memory"});
  CHECK(session.run({{"x", Tensor::of<std::int64_t>({1, 1}, {7})}}).at("0").integer(999999) == 7);
}

}  // namespace
}  // namespace clarinet::tests
