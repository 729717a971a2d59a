#pragma once

#include "tests/harness/harness.hpp"

namespace clarinet::tests {

struct RandomGraph {
  Model model;
  TensorMap inputs;
  DType dtype;
};

/// A graph with random nodes, shapes, type and layouts, none of whose outputs is near constant. It favours
/// the neighbourhoods that the passes rewrite. Equal seeds give equal graphs.
RandomGraph random_graph(unsigned seed);

}  // namespace clarinet::tests
