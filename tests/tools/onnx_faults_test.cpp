// Wrong results that users have met in other runtimes, each with the right one.
#include <cmath>
#include <utility>

#include "clarinet/onnx.hpp"
#include "tests/harness/onnx_models.hpp"

namespace clarinet::tests {
namespace {

using namespace onnx_text;
using Numbers = std::vector<double>;

Session session_of(const std::string& graph, Precision precision = Precision::F16,
                   const SessionOptions& options = {}) {
  const TemporaryFolder folder;
  return Session{
      compile(import_onnx(folder.write("m.onnx", model(13, graph))), device(), {.precision = precision}),
      options};
}

Tensor run(const std::string& graph, const Tensor& x, Precision precision = Precision::F16) {
  const std::vector<Axis> shape{x.shape().begin(), x.shape().end()};
  return session_of(input("x", shape) + graph, precision).run({{"x", x}}).at("y");
}

Tensor filled(const Shape& shape, float first, float step) {
  Tensor tensor{DType::F32, shape};
  for (float& value : tensor.values<float>()) value = std::exchange(first, first + step);
  return tensor;
}

std::string scalar(const std::string& name, float value) {
  return initialiser(name, Tensor::of<float>({}, {value}));
}

std::string subgraph(const std::string& name, const std::string& graph) {
  return "attribute {name: '" + name + "' type: GRAPH g {" + graph + "}}";
}

std::string output(const std::string& name) { return "output {name: '" + name + "'}"; }

const std::string loop_inputs = "input {name: 'turn'} input {name: 'go'} input {name: 'so_far'}";
const std::string yes = "initializer {name: 'yes' data_type: 9 int32_data: 1}";

TEST_CASE("f16 mode suppresses large and distant boxes") {
  const std::string graph = initialiser("scores", Tensor::of<float>({1, 1, 2}, {0.9F, 0.8F})) +
                            initialiser("most", Shape{9}) + scalar("iou", 0.5F) +
                            node("NonMaxSuppression", "x scores most iou", "y");
  for (const float at : {0.F, 120060.F}) {
    const Tensor kept =
        run(graph, Tensor::of<float>({1, 2, 4}, {at, at, at + 300, at + 300, at, at, at + 300, at + 290}));
    CHECK(kept.shape() == Shape{1, 3});
    CHECK(numbers_of(kept) == Numbers{0, 0, 0});
  }
}

TEST_CASE("f16 mode keeps scores and sizes exact") {
  CHECK(numbers_of(run(scalar("least", 0.05F) + node("Greater", "x least", "y"),
                       Tensor::of<float>({2}, {0.050002F, 0.05F}))) == Numbers{1, 0});
  CHECK(numbers_of(run(node("Shape", "x", "size") + node("Cast", "size", "real", integer("to", 1)) +
                           node("Cast", "real", "y", integer("to", 7)),
                       filled({2049}, 0, 0))) == Numbers{2049});
}

TEST_CASE("f16 mode neither overflows nor saturates in norms, softmax and means") {
  const std::string last = integers("axes", {-1});
  const std::string norm =
      scalar("two", 2) + scalar("epsilon", 1e-5F) + node("ReduceMean", "x", "mean", last) +
      node("Sub", "x mean", "centred") + node("Pow", "centred two", "square") +
      node("ReduceMean", "square", "variance", last) + node("Add", "variance epsilon", "safe") +
      node("Sqrt", "safe", "deviation") + node("Div", "centred deviation", "y");
  check_close(run(norm, Tensor::of<float>({1, 4}, {300, -300, 300, -300})),
              Tensor::of<float>({1, 4}, {1, -1, 1, -1}), 1e-5);
  const std::string masked = scalar("huge", -1e12F) + initialiser("scores", filled({2}, 0, 0)) +
                             node("Mul", "x huge", "mask") + node("Add", "scores mask", "sum") +
                             node("Softmax", "sum", "y");
  CHECK(numbers_of(run(masked, filled({2}, 0, 1))) == Numbers{1, 0});
  CHECK(numbers_of(run(node("ReduceMean", "x", "y"), filled({256, 256}, 1, 0))) == Numbers{1});
}

TEST_CASE("empty tensors pass through reductions and dense layers") {
  CHECK(numbers_of(run(node("ReduceMax", "x", "y"), filled({0, 4}, 0, 0))) == Numbers{-HUGE_VAL});
  const std::string filters = initialiser("w", seeded({2, 2, 3, 3}));
  CHECK(run(filters + node("Conv", "x w", "y"), filled({0, 2, 5, 5}, 0, 0)).shape() == Shape{0, 2, 3, 3});
  CHECK(run(filters + node("ConvTranspose", "x w", "y"), filled({0, 2, 5, 5}, 0, 0)).shape() ==
        Shape{0, 2, 7, 7});
  CHECK(run(initialiser("w", seeded({4, 3})) + node("Gemm", "x w", "y"), filled({0, 4}, 0, 0)).shape() ==
        Shape{0, 3});
}

TEST_CASE("an If that a shape decides may change the rank") {
  Session session =
      session_of(input("x", {"n", 1}) + initialiser("one", Shape{1}) + node("Shape", "x", "sizes") +
                 node("Gather", "sizes one", "width") + node("Equal", "width one", "is_one") +
                 node("If", "is_one", "y",
                      subgraph("then_branch", node("Squeeze", "x one", "a") + output("a")) +
                          subgraph("else_branch", node("Identity", "x", "b") + output("b"))));
  for (const std::int64_t rows : {3, 1, 0}) {
    CHECK(session.run({{"x", filled({rows, 1}, 1, 1)}}).at("y").shape() == Shape{rows});
    CHECK(session.statistics().host_waits == 0);
  }
}

TEST_CASE("a Loop grows what it carries") {
  const std::string body =
      loop_inputs + node("Gather", "x turn", "row") + node("Unsqueeze", "row first", "rows") +
      node("Concat", "so_far rows", "more", integer("axis", 0)) + output("go") + output("more");
  Session session = session_of(input("x", {"n", 2}) + yes + initialiser("first", Shape{0}) +
                               initialiser("none", filled({0, 2}, 0, 0)) + node("Shape", "x", "sizes") +
                               node("Gather", "sizes first", "turns") +
                               node("Loop", "turns yes none", "y", subgraph("body", body)));
  for (const std::int64_t rows : {0, 1, 3}) {
    const Tensor x = filled({rows, 2}, 1, 1);
    const Tensor y = session.run({{"x", x}}).at("y");
    CHECK(y.shape() == x.shape());
    CHECK(numbers_of(y) == numbers_of(x));
  }
}

TEST_CASE("sequences are split, indexed, grown in a Loop and joined") {
  const std::string body = loop_inputs + node("SequenceAt", "rows turn", "row") +
                           node("Neg", "row", "negated") + node("SequenceInsert", "so_far negated", "more") +
                           output("go") + output("more");
  const std::string graph =
      yes + "initializer {name: 'turns' data_type: 7 int64_data: 2}" +
      "initializer {name: 'last' data_type: 7 int64_data: -1}" +
      node("SplitToSequence", "x", "rows", integer("keepdims", 0)) + node("SequenceEmpty", "", "none") +
      node("Loop", "turns yes none", "grown", subgraph("body", body)) +
      node("SequenceAt", "rows last", "end") + node("SequenceInsert", "grown end last", "all") +
      node("ConcatFromSequence", "all", "y", integer("axis", 1) + integer("new_axis", 1));
  const Tensor y = run(graph, filled({3, 2}, 1, 1));
  CHECK(y.shape() == Shape{2, 3});
  CHECK(numbers_of(y) == Numbers{-1, 5, -3, -2, 6, -4});
}

TEST_CASE("a Loop that never ends is an error that names it") {
  const std::string body = loop_inputs + node("Neg", "so_far", "next") + output("go") + output("next");
  Session session = session_of(
      input("x", {2}) + yes + node("Loop", "- yes x", "y", subgraph("body", body) + " name: 'forever'"),
      Precision::F32, {.most_turns = 50});
  check_mentions(error_of([&] { session.run({{"x", filled({2}, 1, 1)}}); }), {"forever", "50"});
}

TEST_CASE("a reshape of a convolution whose output is transposed follows the logical order") {
  Tensor identity = filled({6, 6, 1, 1}, 0, 0);
  for (std::size_t i = 0; i < 36; i += 7) identity.values<float>()[i] = 1;
  Numbers found = numbers_of(run(initialiser("w", identity) + initialiser("pairs", Shape{1, -1, 2}) +
                                     node("Conv", "x w", "same") +
                                     node("Transpose", "same", "last", integers("perm", {0, 2, 3, 1})) +
                                     node("Reshape", "last pairs", "y"),
                                 filled({1, 6, 2, 2}, 0, 1)));
  found.resize(8);
  CHECK(found == Numbers{0, 4, 8, 12, 16, 20, 1, 5});
}

TEST_CASE("nearest resizing to a size does not round its scale") {
  const Tensor y =
      run(initialiser("size", Shape{25}) +
              node("Resize", "x - - size", "y",
                   text("coordinate_transformation_mode", "asymmetric") + text("nearest_mode", "floor")),
          filled({13}, 0, 1));
  REQUIRE(y.size() == 25);
  for (std::int64_t i = 0; i < 25; ++i) CHECK(static_cast<std::int64_t>(y.real(i)) == 13 * i / 25);
}

TEST_CASE("an index out of range is an error that names the node") {
  const std::string indices = node("Cast", "x", "at", integer("to", 7));
  const std::string name = "name: 'stray'";
  for (const std::string& reader :
       {node("Gather", "x at", "y", name), node("GatherElements", "x at", "y", name),
        node("ScatterElements", "x at x", "y", name),
        initialiser("map", seeded({1, 1, 4, 4})) + initialiser("boxes", filled({2, 4}, 0, 1)) +
            node("RoiAlign", "map boxes at", "y", name)}) {
    check_mentions(error_of([&] { run(indices + reader, filled({2}, 0, 1e6F)); }), {"stray"});
  }
}

}  // namespace
}  // namespace clarinet::tests
