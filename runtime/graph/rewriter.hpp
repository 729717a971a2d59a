#pragma once

#include <unordered_set>

#include "runtime/graph/pattern.hpp"

// The one way to change a graph.
namespace clarinet::rules {

/// Which values take the place of which. An empty one changes nothing.
struct Edit {
  Edit() = default;
  /// In place of the value that the rule was asked about.
  Edit(const Use& replacement);
  Edit(const std::vector<ValueId>& old, const std::vector<Use>& replacements);

  std::vector<std::pair<ValueId, ValueId>> changes;
};

class Rewriter;

/// A rule matches a pattern at `root`, adds the nodes that it wants, and says what they replace.
using Rule = std::function<Edit(Rewriter& out, const Use& root)>;

enum class Sweep : std::uint8_t {
  Forward,
  Backward,
  /// Forward, for patterns that span what was replaced: a value keeps its term, and no node goes before the
  /// end. A rule whose nodes do not validate has met a near miss, and declines.
  Recognition,
};

class Rewriter {
 public:
  explicit Rewriter(Graph& given) : graph{given}, terms_{given} {}

  /// Offers each value to the rules in turn, new values included, and applies the first edit. Nodes whose
  /// inputs change are validated again, and those that lose their last use go.
  void run(const std::vector<Rule>& rules, Sweep sweep = Sweep::Forward);
  /// For a value that no node makes. The next run() brings its readers up to date.
  void replace_source(ValueId id, ValueId replacement);

  Use use(ValueId id) { return terms_.use(graph, id); }
  /// A use's elements in this graph. Throws for one that a subgraph computes.
  Use local(const Use& given);

  /// New nodes go before the root's, and are named after it.
  std::vector<Use> add_all(Node node);
  Use add_like(Node node, const std::vector<Use>& inputs);
  template <class Op>
  Use add(Op op, const std::vector<Use>& inputs) {
    return add_like(runtime::make_node(name, std::move(op)), inputs);
  }
  Use add(schema::Function function, const std::vector<Use>& inputs) {
    return add(schema::ElementwiseDef{.function = function}, inputs);
  }
  Use constant(const Tensor& contents);
  Use integers(const Shape& values) { return constant(Tensor::of({std::ssize(values)}, values)); }
  Use reshape(const Use& x, const Shape& sizes) { return add(schema::ReshapeDef{}, {x, integers(sizes)}); }
  /// Each size must be fixed or among the value's own, but for one. Gives nothing otherwise.
  /// With `keeps_rows` axis 0 stays, whatever the shape says.
  Use reshaped(const Use& given, const Dims& shape, bool keeps_rows = false);

  Graph& graph;
  /// The root's node's.
  std::string name;

 private:
  Edit first_edit(const std::vector<Rule>& rules, const Node& node, Sweep sweep);
  void apply(ValueId old, ValueId replacement);

  Terms terms_;
  std::unordered_set<ValueId> changed_;
};

/// A copy of `producer` that also answers to the names of `consumer`, whose work it is to do.
Node absorbing(Node producer, const Node& consumer);

}  // namespace clarinet::rules
