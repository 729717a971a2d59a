#include "runtime/graph/rewriter.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace clarinet::rules {

using namespace schema;
using ops::no_value;

Edit::Edit(const Use& replacement) {
  if (replacement) changes = {{no_value, replacement.id}};
}

Edit::Edit(const std::vector<ValueId>& old, const std::vector<Use>& replacements) {
  for (std::size_t i = 0; i < old.size(); ++i) changes.emplace_back(old[i], replacements[i].id);
}

Use Rewriter::local(const Use& given) {
  if (!given || given.graph == &graph) return given;
  if (const std::optional<Tensor>& data = given.value().data) return constant(*data);
  require(given->made.graph == &graph, "found '{}' in a subgraph, expected it outside", given.value().name);
  return given->made;
}

std::vector<Use> Rewriter::add_all(Node node) {
  std::vector<Use> outputs;
  for (const ValueId id : graph.add(std::move(node))) outputs.push_back(use(id));
  return outputs;
}

Use Rewriter::add_like(Node node, const std::vector<Use>& inputs) {
  node.inputs.clear();
  for (const Use& input : inputs) node.inputs.push_back(local(input).id);
  return add_all(std::move(node))[0];
}

Use Rewriter::constant(const Tensor& contents) {
  const ValueId id = graph.add_value(name);
  graph.make_constant(id, contents);
  return use(id);
}

Use Rewriter::reshaped(const Use& given, const Dims& shape, bool keeps_rows) {
  const Use x = local(given);
  const Dims own = x.shape();
  const std::ptrdiff_t first = keeps_rows ? 1 : 0;
  if (std::equal(own.begin() + first, own.end(), shape.begin() + first, shape.end())) return x;
  std::vector<Use> sizes(first, integers({0}));
  bool has_open_size = false;
  for (const Dim& wanted : std::span{shape}.subspan(first)) {
    const auto same = std::find(own.begin() + first, own.end(), wanted);
    if (wanted.fixed() || same == own.end()) {
      if (wanted == 0 || (!wanted.fixed() && std::exchange(has_open_size, true))) return {};
      sizes.push_back(integers({wanted.fixed() ? wanted.value() : -1}));
    } else {
      sizes.push_back(add(GatherDef{}, {add(ShapeOfDef{}, {x}), integers({same - own.begin()})}));
    }
  }
  return add(ReshapeDef{.allow_zero = !keeps_rows},
             {x, sizes.empty() ? integers({}) : add(ConcatDef{}, sizes)});
}

void Rewriter::replace_source(ValueId id, ValueId replacement) {
  graph.redirect(id, replacement);
  changed_.insert(replacement);
}

/// A value keeps its number, name and layout if its replacement is new.
void Rewriter::apply(ValueId old, ValueId replacement) {
  if (replacement < terms_.first_new || graph.use_count(replacement) > 0)
    return replace_source(old, replacement);
  graph.swap_producers(old, replacement);
  const ops::Value& now = graph.value(old);
  const ops::Value& before = graph.value(replacement);
  if (now.shape != before.shape || now.dtype != before.dtype) changed_.insert(old);
}

Edit Rewriter::first_edit(const std::vector<Rule>& rules, const Node& node, Sweep sweep) {
  for (const ValueId id : node.outputs) {
    for (auto rule = rules.begin(); rule != rules.end() && graph.use_count(id) > 0; ++rule) try {
        Edit edit = (*rule)(*this, use(id));
        if (edit.changes.empty()) continue;
        if (edit.changes[0].first == no_value) edit.changes[0].first = id;
        return edit;
      } catch (const Error& error) {
        if (sweep != Sweep::Recognition && !error.node().empty()) throw;
        if (sweep != Sweep::Recognition) with_node_context(node, [] { throw; });
        log_debug(fmt::format("'{}' runs node by node: {}", name, error.what()));
      }
  }
  return {};
}

void Rewriter::run(const std::vector<Rule>& rules, Sweep sweep) {
  const auto drop_unused = [&](ValueId first) {
    for (auto id = static_cast<ValueId>(graph.values().size()); id-- > first;) graph.erase_if_unused(id);
  };
  drop_unused(0);
  std::list<Node>& nodes = graph.nodes();
  const bool goes_back = sweep == Sweep::Backward;
  for (auto at = goes_back ? nodes.end() : nodes.begin(); at != (goes_back ? nodes.begin() : nodes.end());) {
    Node& node = goes_back ? *--at : *at;
    if (std::ranges::any_of(node.reads(), [&](ValueId id) { return changed_.contains(id); })) {
      graph.infer(node);
      changed_.insert(node.outputs.begin(), node.outputs.end());
    }
    terms_.first_new = static_cast<ValueId>(graph.values().size());
    if (sweep != Sweep::Recognition || !terms_.has(graph, node.outputs[0])) terms_.describe(graph, node);
    name = node.name;
    graph.cursor = at;
    const Edit edit = first_edit(rules, node, sweep);

    // The sweep goes on with the new nodes.
    auto next = edit.changes.empty() == goes_back ? at : std::next(at);
    while (!edit.changes.empty() && !goes_back && next != nodes.begin() &&
           std::prev(next)->outputs[0] >= terms_.first_new)
      --next;
    graph.cursor = next;
    for (const auto& [old, replacement] : edit.changes) apply(old, replacement);
    if (sweep != Sweep::Recognition) {
      for (const auto& [old, replacement] : edit.changes) {
        terms_.set(graph, old, nullptr);
        graph.erase_if_unused(old);
      }
      drop_unused(terms_.first_new);
    }
    at = *graph.cursor;
  }
  graph.cursor.reset();
  changed_.clear();
  if (sweep != Sweep::Recognition) terms_ = Terms{graph};
}

Node absorbing(Node producer, const Node& consumer) {
  if (consumer.name != producer.name && !std::ranges::contains(producer.fused, consumer.name))
    producer.fused.push_back(consumer.name);
  producer.fused.append_range(consumer.fused);
  return producer;
}

}  // namespace clarinet::rules
