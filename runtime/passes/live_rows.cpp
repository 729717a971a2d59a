#include <ranges>

#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

/// For each value, the count that bounds every use seen so far, or no_value if some use reads all rows.
class Demand {
 public:
  explicit Demand(const Graph& graph) : counts_(graph.values().size()) {}

  void add(ValueId id, ValueId count) {
    counts_[id] = counts_[id].value_or(count) == count ? count : no_value;
  }
  ValueId of(ValueId id) const { return counts_[id].value_or(no_value); }

 private:
  std::vector<std::optional<ValueId>> counts_;
};

/// A vector that lay along the rows would mix live and stale values.
bool has_whole_rows(const ops::Value& value) {
  return value.rank() > 0 && !(value.device.narrowed && value.device.layout.pitches[0] == 1);
}

}  // namespace

void mark_live_rows(Graph& graph) {
  Demand demand{graph};
  for (const Output& output : graph.outputs()) {
    demand.add(output.value, output.count);
    if (output.count != no_value) demand.add(output.count, no_value);
  }
  // Going backwards, a count is out of reach once the node that produces it has been passed.
  std::vector<bool> is_later(graph.values().size());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    for (const ValueId id : node.outputs) is_later[id] = true;
    if (graph.origin(node.outputs[0]) != Origin::Device) continue;
    ops::Value& output = graph.values()[node.outputs[0]];
    const ValueId count = demand.of(node.outputs[0]);
    if (count != no_value && !is_later[count] && graph.origin(count) != Origin::Constant &&
        node.outputs.size() == 1 && has_whole_rows(output)) {
      output.live_rows = count;
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == no_value) continue;
      const bool may_skip = node.def->rows_read != nullptr && output.rank() > 0;
      demand.add(node.inputs[i],
                 may_skip ? node.def->rows_read(graph.view(node), i, output.live_rows) : no_value);
    }
    for (const ops::Step& step : node.epilogue) {
      if (step.operand == no_value) continue;
      // Only the kernels of operators that state which rows they read are sure to skip the others.
      const bool skips = output.live_rows != no_value && node.def->rows_read != nullptr;
      demand.add(step.operand,
                 skips ? rows_of_operand(graph.value(step.operand), output, output.live_rows) : no_value);
    }
  }
}

}  // namespace clarinet::runtime
