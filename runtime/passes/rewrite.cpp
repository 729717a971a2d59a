#include "runtime/passes/rewrite.hpp"

#include <algorithm>

namespace clarinet::runtime {

Edit& Edit::remove(const Node& node) {
  removed_.push_back(&node);
  return *this;
}

Edit& Edit::add(Node node) {
  added_.push_back(std::move(node));
  return *this;
}

Edit& Edit::set_constant(ValueId id, Tensor contents) {
  constants_.emplace_back(id, std::move(contents));
  return *this;
}

ValueId Edit::new_value() { return static_cast<ValueId>(graph_->values().size()) + new_values_++; }

ValueId Edit::constant(Tensor contents) {
  const ValueId id = new_value();
  set_constant(id, std::move(contents));
  return id;
}

ValueId Edit::compute(Node node) {
  const ValueId id = new_value();
  node.outputs = {id};
  add(std::move(node));
  return id;
}

Graph::Position Edit::apply_to(Graph& graph) && {
  graph.fold_budget -= work;
  for (int i = 0; i < new_values_; ++i)
    graph.add_value(fmt::format("{}:{}", matched_->name, graph.values().size()));
  std::vector<ValueId> released = matched_->reads();
  for (const Node* node : removed_) {
    std::ranges::copy(node->reads(), std::back_inserter(released));
    graph.erase(*node);
  }
  const auto next = graph.erase(*matched_);
  for (const auto& [id, contents] : constants_) graph.make_constant(id, contents);
  auto first = next;
  for (Node& node : added_) {
    const auto position = graph.insert(next, std::move(node));
    if (first == next) first = position;
  }
  // Weights that were folded into others would otherwise stay in memory.
  for (const ValueId id : released) {
    if (graph.use_count(id) == 0) graph.values()[id].data.reset();
  }
  return first;
}

void rewrite(Graph& graph, std::initializer_list<Rule> rules) {
  for (auto position = graph.nodes().begin(); position != graph.nodes().end();) {
    std::optional<Edit> edit;
    for (const auto* rule = rules.begin(); rule != rules.end() && !edit; ++rule) {
      edit = with_node_context(*position, [&] { return (*rule)(graph, *position); });
    }
    position = edit ? std::move(*edit).apply_to(graph) : std::next(position);
  }
}

const Node* sole_producer(const Graph& graph, ValueId id) {
  return graph.use_count(id) == 1 && graph.origin(id) == Origin::Device ? graph.producer(id) : nullptr;
}

Node absorbing(const Node& producer, const Node& consumer) {
  Node node = producer;
  node.outputs = consumer.outputs;
  if (consumer.name != node.name && std::ranges::count(node.fused, consumer.name) == 0)
    node.fused.push_back(consumer.name);
  std::ranges::copy(consumer.fused, std::back_inserter(node.fused));
  return node;
}

}  // namespace clarinet::runtime
