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

}  // namespace
}  // namespace clarinet::tests
