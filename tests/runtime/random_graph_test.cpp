#include "tests/harness/random_graph.hpp"

namespace clarinet::tests {
namespace {

TEST_CASE("random graphs agree with the reference, with and without the passes") {
  const unsigned first = setting("FIRST_GRAPH", 0);
  for (unsigned seed = first; seed < first + setting("GRAPHS", 12); ++seed) {
    const RandomGraph graph = random_graph(seed);
    for (const bool optimise : {true, false}) {
      INFO(fmt::format("graph {}, {}", seed, optimise ? "optimised" : "plain"));
      const Trial trial{.settings = {.optimise = optimise},
                        .out_of_order = seed % 2 == 0,
                        .tolerance = graph.dtype == DType::F16 ? 3e-2 : 1e-3};
      CHECK_NOTHROW(check_against_reference(graph.model, {graph.inputs}, trial));
    }
  }
}

}  // namespace
}  // namespace clarinet::tests
