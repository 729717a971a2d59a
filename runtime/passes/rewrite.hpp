#pragma once

#include "clarinet/builder.hpp"
#include "runtime/graph/graph.hpp"

namespace clarinet::runtime {

/// A change to a graph, as data. The node that a rule matched is always removed, and the new nodes take its
/// place.
class Edit {
 public:
  Edit(const Graph& graph, const Node& matched) : graph_{&graph}, matched_{&matched} {}

  /// What it took of the graph's budget for folding.
  double work = 0;

  /// Removes an earlier node too.
  Edit& remove(const Node& node);
  /// Adds a node that produces values which exist already.
  Edit& add(Node node);
  /// Makes one of the removed nodes' outputs a constant.
  Edit& set_constant(ValueId id, Tensor contents);

  /// These give a new value, named after the matched node.
  ValueId constant(Tensor contents);
  ValueId integers(const Shape& values) { return constant(Tensor::of({std::ssize(values)}, values)); }
  template <class Op>
  ValueId compute(Op op, std::vector<ValueId> inputs) {
    return compute(make_node(matched_->name, Builder::to_union(std::move(op)), std::move(inputs), {}));
  }
  ValueId compute(Node node);
  ValueId compute(schema::Function function, std::vector<ValueId> inputs) {
    return compute(schema::ElementwiseDef{.function = function}, std::move(inputs));
  }
  ValueId reshape(ValueId id, const Shape& shape) {
    return compute(schema::ReshapeDef{}, {id, integers(shape)});
  }

  /// Gives the first new node, or else the one after the matched node.
  Graph::Position apply_to(Graph& graph) &&;

 private:
  ValueId new_value();

  const Graph* graph_;
  const Node* matched_;
  std::vector<const Node*> removed_;
  std::vector<Node> added_;
  std::vector<std::pair<ValueId, Tensor>> constants_;
  int new_values_ = 0;
};

/// A rule reads the graph and returns an edit or nothing.
using Rule = std::optional<Edit> (*)(const Graph&, const Node&);

/// Visits the nodes in order, new ones included, and applies the first rule that matches each.
void rewrite(Graph& graph, std::initializer_list<Rule> rules);

/// The producer of a value that nothing else uses, or null.
const Node* sole_producer(const Graph& graph, ValueId id);

/// A copy of `producer` that also does the work of `consumer`, and so has its outputs.
Node absorbing(const Node& producer, const Node& consumer);

}  // namespace clarinet::runtime
