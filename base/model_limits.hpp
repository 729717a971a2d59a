#pragma once

#include "base/fail.hpp"

// What every reader of models checks before it spends memory.
namespace clarinet {

/// Over all of a model's graphs.
inline void check_node_count(std::size_t count) {
  constexpr std::size_t most = 500'000;
  require(count <= most, "found more than {0} nodes, expected at most {0}", most);
}

/// The main graph's is 0.
inline void check_graph_depth(int depth) {
  constexpr int most = 32;
  require(depth <= most, "subgraphs or functions nest {} deep, expected at most {}", depth, most);
}

}  // namespace clarinet
