#include <cstring>
#include <future>

#include "runtime/exec/compiled.hpp"
#include "tests/harness/footprints.hpp"
#include "tests/harness/models.hpp"
#include "tests/harness/random_graph.hpp"

namespace clarinet::tests {
namespace {

/// Blocks of two branches that meet in a sum.
Model residual_network(const std::vector<Axis>& shape, int blocks) {
  Builder b;
  Value x = b.input("x", DType::F32, shape, Format::Byxf);
  for (int i = 0; i < blocks; ++i) {
    const Value longer = conv(b, b.add(Function::Relu, {conv(b, x, 64, 3)}), 32);
    x = b.add(Function::Tanh, {b.add(Function::Add, {longer, conv(b, x, 32, 3)})});
  }
  b.output("y", x, Format::Byxf);
  return b.build();
}

CompiledModel compiled_with(const Model& model, const runtime::Settings& settings) {
  return CompiledModel{std::make_shared<const runtime::Compiled>(model, device().internal(), settings)};
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

TEST_CASE("chains: many small layers of fixed sizes share a dispatch, and no others do") {
  const auto dispatches = [](const std::vector<Axis>& axes, const Shape& shape, bool chains = true) {
    return plan_for(prepared(residual_network(axes, 6), {{.chains = chains}}, hopper), {shape})
        .dispatches.size();
  };
  CHECK(dispatches({1, 32, 9, 9}, {1, 32, 9, 9}) == 1);
  CHECK(dispatches({1, 32, 9, 9}, {1, 32, 9, 9}, false) == 18);
  CHECK(
      plan_for(prepared(residual_network({1, 32, 9, 9}, 2), {}, hopper), {{1, 32, 9, 9}}).dispatches.size() ==
      6);
  CHECK(dispatches({"n", 32, 9, 9}, {1, 32, 9, 9}) == 18);
  CHECK(dispatches({64, 32, 128, 128}, {64, 32, 128, 128}) == 18);
}

TEST_CASE("chains: a long one is cut, and lists no wait that another implies") {
  const runtime::Plan plan =
      plan_for(prepared(residual_network({1, 32, 5, 5}, 100), {}, hopper), {{1, 32, 5, 5}});
  CHECK(plan.dispatches.size() > 1);
  CHECK(plan.dispatches.size() < 5);
  for (const std::vector<int>& waits : plan.dispatches[0].waits) CHECK(waits.size() <= 2);
}

TEST_CASE("chains: no layer of a random graph touches bytes that a running one writes") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const RandomGraph graph = random_graph(seed);
    const runtime::Prepared model = prepared(graph.model, {.chains_all = true}, hopper);
    std::vector<Shape> shapes;
    for (const TensorInfo& input : graph.model.inputs())
      shapes.push_back(graph.inputs.at(input.name).shape());
    const runtime::Plan plan = plan_for(model, shapes);
    CHECK(first_race(model, plan, runtime::schedule_out_of_order(plan.dependencies), true) == "");
  }
}

TEST_CASE("chains: random graphs agree with the reference, also in one work-group") {
  if (!has_hopper()) return report_skip("the device is no Hopper GPU");
  const unsigned first = setting("FIRST_GRAPH", 0);
  for (unsigned seed = first; seed < first + setting("GRAPHS", 8); ++seed) {
    const RandomGraph graph = random_graph(seed);
    INFO("graph ", seed);
    const double tolerance = graph.dtype == DType::F16 ? 3e-2 : 1e-3;
    const TensorMap single = Session{compile(graph.model, device(), {.chains = false})}.run(graph.inputs);
    const runtime::Settings settings{.chains_all = true, .most_chain_groups = seed % 2};
    Session session{check_against_reference(graph.model, {graph.inputs}, {settings, false, tolerance})};
    for (const auto& [name, output] : session.run(graph.inputs))
      check_close(output, single.at(name), tolerance);
  }
}

TEST_CASE("chains: four sessions at once get the same bits on every run, as one work-group does") {
  if (!has_hopper()) return report_skip("the device is no Hopper GPU");
  const Model model = residual_network({2, 32, 41, 37}, 6);
  const CompiledModel chained = compile(model, device());
  Session alone{compiled_with(model, {.most_chain_groups = 1})};
  // Inputs alternate, so that a result left from the run before is wrong.
  const std::array<TensorMap, 2> inputs{TensorMap{{"x", seeded({2, 32, 41, 37})}},
                                        TensorMap{{"x", seeded({2, 32, 41, 37}, DType::F32, 1)}}};
  const std::array expected{alone.run(inputs[0]).at("y"), alone.run(inputs[1]).at("y")};
  CHECK(alone.statistics().launches == 1);
  check_close(expected[0], reference_outputs(model, inputs[0]).at("y"), 1e-3);
  std::array<std::future<int>, 4> wrong_runs;
  for (std::future<int>& each : wrong_runs) {
    each = std::async(std::launch::async, [&] {
      Session session{chained};
      int wrong = 0;
      for (unsigned run = 0; run < setting("CHAIN_RUNS", 200); ++run)
        wrong += same_bits(session.run(inputs[run % 2]).at("y"), expected[run % 2]) ? 0 : 1;
      return wrong;
    });
  }
  for (std::future<int>& each : wrong_runs) CHECK(each.get() == 0);
}

TEST_CASE("chains: a fault names its node, and a profile times each layer") {
  if (!has_hopper()) return report_skip("the device is no Hopper GPU");
  Builder b;
  const Value x = conv(b, b.input("x", DType::F32, {1, 32, 9, 9}, Format::Byxf), 32, 3, 1, "first");
  const Value picked = b.add(GatherDef{.axis = 2}, {x, b.input("index", DType::I32, {2})}, "pick");
  b.output("y", conv(b, picked, 32, 1, 1, "last"), Format::Byxf);
  Session session{compiled_with(b.build(), {.chains_all = true}), {.profile = true}};
  const auto run = [&](int index) {
    session.run({{"x", seeded({1, 32, 9, 9})}, {"index", Tensor::of<std::int32_t>({2}, {0, index})}});
  };
  check_mentions(error_of([&] { run(9); }), {"node 'pick'", "index outside"});
  run(8);
  CHECK(session.statistics().launches == 1);
  const std::vector<LaunchTime> times = session.launch_times();
  REQUIRE(times.size() >= 3);
  CHECK(times.front().node == "first");
  CHECK(times.back().node == "last");
  CHECK(times.back().microseconds > 0);
  CHECK(times.back().start >= times.front().start + times.front().microseconds - 2);
}

}  // namespace
}  // namespace clarinet::tests
