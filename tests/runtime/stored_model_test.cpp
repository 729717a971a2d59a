#include <cmath>
#include <set>

#include "tests/harness/harness.hpp"

namespace clarinet::tests {
namespace {

/// A sum that changes with the elements' order too.
double fingerprint(const Tensor& tensor) {
  double sum = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) sum += tensor.real(i) * static_cast<double>(1 + i % 3);
  return sum;
}

TEST_CASE("a model stored in format version 1 opens whole, and each of its operators means what it did") {
  const Model model = Model::load("tests/stored/version1.clnet");
  const schema::Model& stored = *GetModel(model.bytes().data());
  std::set<Op> used;
  for (const schema::Node* node : *stored.graphs()->Get(0)->nodes()) used.insert(node->op_type());
  CHECK(stored.min_reader_version() == 1);
  CHECK(used.size() == static_cast<std::size_t>(Op::Loop));

  const TensorMap outputs =
      Session{compile(model, device())}.run({{"x", seeded({1, 4, 6, 6})}, {"r", seeded({5, 4})}});
  const std::map<std::string, double> expected{
      {"boxes", 240.733},     {"control", -15.3316}, {"indexing", 17.8518},
      {"kept", 30},           {"layers", 1.67274},   {"masks", -24.3519},
      {"proposals", 455.107}, {"search", 83},        {"ssd", 23.8372}};
  CHECK(outputs.size() == expected.size());
  for (const auto& entry : expected) {
    INFO(entry.first);
    CHECK(fingerprint(outputs.at(entry.first)) == doctest::Approx(entry.second).epsilon(1e-4));
  }
}

TEST_CASE("a model stored in format version 2 opens whole, and what that added means what it did") {
  const Model model = Model::load("tests/stored/version2.clnet");
  CHECK(GetModel(model.bytes().data())->min_reader_version() == 2);
  Tensor x{DType::F32, {1, 4, 6, 6}};
  for (std::int64_t i = 0; i < x.size(); ++i) x.set_real(i, std::sin(static_cast<double>(i * i)));
  const TensorMap outputs = Session{compile(model, device())}.run({{"x", x}});
  const std::map<std::string, double> expected{
      {"attention", -1.13645}, {"keypoints", 117.794}, {"masks", 156.217}, {"boxes", 59.5327}};
  CHECK(outputs.size() == expected.size());
  for (const auto& [name, value] : expected)
    CHECK(fingerprint(outputs.at(name)) == doctest::Approx(value).epsilon(1e-4));
}

TEST_CASE("a model needs the oldest format that has all it uses") {
  const auto version = [](const auto& op) {
    Builder b;
    const Value x = b.input("x", DType::F32, {2, 4});
    b.output("y",
             b.add(op, std::vector<Value>(std::is_same_v<decltype(op), const AttentionDef&> ? 3 : 1, x)));
    return GetModel(b.build().bytes().data())->min_reader_version();
  };
  CHECK(version(NormalizeDef{.epsilon = 1}) == 1);
  CHECK(version(ElementwiseDef{.function = Function::Cos}) == 1);
  CHECK(version(AttentionDef{}) == 2);
  CHECK(version(NormalizeDef{.rms = true}) == 3);
  CHECK(version(ElementwiseDef{.function = Function::Tan}) == 3);
}

}  // namespace
}  // namespace clarinet::tests
