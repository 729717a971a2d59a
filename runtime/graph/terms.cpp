#include "runtime/graph/terms.hpp"

#include "runtime/graph/subgraphs.hpp"

namespace clarinet::rules {

bool Use::is(const Kind& kind) const { return term != nullptr && term->kind == kind; }

std::vector<Use> Use::parts() const { return is(Form::Join) ? term->arguments : std::vector{*this}; }

bool Use::is_computed() const { return term->node == node() && graph->origin(id) == Origin::Device; }

Use Use::input(std::size_t index) const {
  return index < node()->inputs.size() ? terms->use(*graph, node()->inputs[index]) : Use{};
}

const Term* Terms::keep(Term term, const Use& made) {
  Term& kept = terms_.emplace_back(std::move(term));
  kept.made = {&kept, made.graph, made.id, this};
  kept.node = made.graph->producer(made.id);
  const std::optional<Tensor>& data = made.value().data;
  if (!kept.number && data && data->size() == 1) kept.number = data->real(0);
  return &kept;
}

void Terms::set(const Graph& graph, ValueId id, const Term* term) {
  std::vector<const Term*>& held = held_[&graph];
  held.resize(graph.values().size());
  held[id] = term;
}

bool Terms::has(const Graph& graph, ValueId id) {
  return id < std::ssize(held_[&graph]) && held_[&graph][id] != nullptr;
}

Use Terms::use(const Graph& graph, ValueId id) {
  if (id == ops::no_value) return {};
  if (!has(graph, id) && id >= first_new && graph.producer(id) != nullptr)
    describe(graph, *graph.producer(id));
  if (!has(graph, id)) set(graph, id, keep({}, {nullptr, &graph, id}));
  return {held_[&graph][id], &graph, id, this};
}

void Terms::describe_body(const Graph& body, std::size_t first_captured, const Use* captured) {
  for (std::size_t i = first_captured; i < body.inputs().size(); ++i)
    set(body, body.inputs()[i].value, captured[i - first_captured].term);
  for (const runtime::Node& node : body.nodes()) describe(body, node);
}

Term Terms::control_term(const runtime::Node& node, const std::vector<Use>& inputs, std::size_t output) {
  const auto result_of = [&](std::size_t branch) {
    return use(*node.bodies[branch], node.bodies[branch]->outputs()[output].value);
  };
  const schema::LoopDef* loop = node.op.AsLoop();
  if (loop == nullptr) return {schema::Op::If, {inputs[0], result_of(0), result_of(1)}};
  const bool only_counts = !loop->body_decides && (inputs[1].term == nullptr || inputs[1]->number == 1);
  if (!only_counts || std::cmp_greater_equal(output, loop->carried) || inputs[2 + output].count() != 0)
    return {};
  const std::vector<Use> parts = result_of(0).parts();
  const bool appends =
      parts.size() == 2 && parts[0].is(Form::Carried) && std::cmp_equal(parts[0]->numbers[0], output);
  return appends ? Term{Form::Stack, {inputs[0], parts[1]}} : Term{};
}

void Terms::describe(const Graph& graph, const runtime::Node& node) {
  std::vector<Use> inputs(node.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = use(graph, node.inputs[i]);
  if (const schema::LoopDef* loop = node.op.AsLoop()) {
    const Graph& body = *node.bodies[0];
    for (int i = 0; i <= loop->carried; ++i) {
      const ValueId id = body.inputs()[i].value;
      set(body, id, keep({i == 0 ? Form::Iteration : Form::Carried, {}, {i - 1}}, {nullptr, &body, id}));
    }
    describe_body(body, 1 + loop->carried, inputs.data() + 2 + loop->carried);
  } else {
    for (std::size_t branch = 0; branch < node.bodies.size(); ++branch)
      describe_body(*node.bodies[branch], 0, inputs.data() + first_input_of(node, branch));
  }

  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const Use output{nullptr, &graph, node.outputs[i]};
    auto found = !node.epilogue.empty() ? Term{}
                 : node.bodies.empty()  ? term_of(node, inputs, output)
                                        : control_term(node, inputs, i);
    Term* term = std::get_if<Term>(&found);
    if (term != nullptr && std::holds_alternative<schema::Op>(term->kind))
      term->numbers = {static_cast<std::int64_t>(i)};
    if (term != nullptr && term->kind == Kind{schema::Function::Clip}) {
      for (const float bound : {node.op.AsElementwise()->alpha, node.op.AsElementwise()->beta})
        term->arguments.push_back(keep({.number = bound}, output)->made);
    }
    set(graph, output.id, term != nullptr ? keep(std::move(*term), output) : std::get<const Term*>(found));
  }
}

}  // namespace clarinet::rules
