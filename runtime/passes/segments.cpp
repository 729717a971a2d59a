#include <algorithm>

#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {

void assign_segments(Graph& graph) {
  for (Node& node : graph.nodes()) {
    for (const ValueId id : node.reads()) {
      const Node* producer = graph.producer(id);
      if (producer != nullptr)
        node.segment = std::max(node.segment, producer->segment + (producer->def->ends_segment ? 1 : 0));
    }
  }
  graph.nodes().sort([](const Node& a, const Node& b) {
    return std::pair{a.segment, a.def->ends_segment} < std::pair{b.segment, b.def->ends_segment};
  });
}

}  // namespace clarinet::runtime
