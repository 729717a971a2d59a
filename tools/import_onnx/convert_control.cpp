// If and Loop. What constants decide is written out, and the rest becomes subgraphs.
#include <algorithm>

#include "tools/import_onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

/// A tensor or a sequence.
struct Item {
  Value value;
  std::optional<Sequence> sequence;
};

Item item_named(GraphImport& scope, const std::string& name) {
  const Sequence* sequence = scope.find_sequence(name);
  return sequence != nullptr ? Item{{}, *sequence} : Item{scope.find(name)};
}

void set_item(GraphImport& scope, const std::string& name, const Item& item) {
  if (item.sequence) {
    scope.sequences[name] = *item.sequence;
  } else {
    scope.values[name] = item.value;
  }
}

/// Imports a subgraph into `scope`, and gives its outputs.
std::vector<Item> import_body(GraphImport& scope, onnx::GraphProto graph, const std::vector<Item>& inputs) {
  require(graph.input_size() == std::ssize(inputs), "a subgraph has {} inputs, expected {}",
          graph.input_size(), inputs.size());
  for (int i = 0; i < graph.input_size(); ++i) set_item(scope, graph.input(i).name(), inputs[i]);
  scope.add_initialisers(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) scope.add_node(node);
  std::vector<Item> outputs;
  for (const onnx::ValueInfoProto& output : graph.output())
    outputs.push_back(item_named(scope, output.name()));
  return outputs;
}

std::vector<Item> inlined(NodeImport& node, const char* attribute, const std::vector<Item>& inputs) {
  GraphImport scope{node.scope().model, node.builder(), &node.scope()};
  return import_body(scope, node.graph(attribute), inputs);
}

std::vector<Value> give(NodeImport& node, const std::vector<Item>& items) {
  for (int i = 0; i < std::min(node.output_count(), static_cast<int>(items.size())); ++i)
    set_item(node.scope(), node.proto().output(i), items[i]);
  return {};
}

/// The tensors that stand for these items: two for a sequence, which is packed in `scope` first.
std::vector<Value> tensors_of(GraphImport& scope, const NodeImport& owner, std::vector<Item>& items) {
  onnx::NodeProto proto;
  proto.set_name(owner.name());
  NodeImport node{scope, proto};
  std::vector<Value> tensors;
  for (Item& item : items) {
    if (item.sequence) item.sequence = packed(node, *item.sequence);
    if (item.sequence) tensors.push_back(item.sequence->elements);
    tensors.push_back(item.sequence ? item.sequence->shapes : item.value);
  }
  return tensors;
}

/// The same items over other tensors.
std::vector<Item> with_tensors(std::vector<Item> items, const std::vector<Value>& tensors) {
  auto next = tensors.begin();
  for (Item& item : items) {
    if (item.sequence) item.sequence->elements = *next++;
    (item.sequence ? item.sequence->shapes : item.value) = *next++;
  }
  return items;
}

void add_outputs(Builder& body, const std::vector<Value>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) body.output(std::to_string(i), values[i]);
}

std::vector<Value> choose(NodeImport& node) {
  if (const std::optional<Tensor> known = node.contents(0))
    return give(node, inlined(node, known->integer(0) != 0 ? "then_branch" : "else_branch", {}));
  std::vector<Value> inputs{node.input(0)};
  std::vector<Builder> bodies(2);
  std::vector<Item> results;
  for (const int branch : {0, 1}) {
    GraphImport scope{node.scope().model, bodies[branch], &node.scope()};
    std::vector<Item> own = import_body(scope, node.graph(branch == 0 ? "then_branch" : "else_branch"), {});
    add_outputs(bodies[branch], tensors_of(scope, node, own));
    inputs.insert(inputs.end(), scope.captured.begin(), scope.captured.end());
    for (std::size_t i = 0; i < std::min(own.size(), results.size()); ++i) {
      if (own[i].sequence && results[i].sequence)
        own[i].sequence->rank = std::max(own[i].sequence->rank, results[i].sequence->rank);
    }
    results = std::move(own);
  }
  return give(node, with_tensors(results, node.builder().add_node(Builder::to_union(IfDef{}), inputs,
                                                                  node.name(), {}, std::move(bodies))));
}

Item true_in(Builder& builder) { return {builder.constant(Tensor::of<bool>({}, {true}))}; }

bool is_true(const Builder& builder, const Value& value) {
  const std::optional<Tensor> known = builder.contents(value);
  return known && known->size() == 1 && known->integer(0) != 0;
}

/// Empty unless constants decide that there are only a few turns.
std::vector<Item> unrolled(NodeImport& node, std::vector<Item> carried) {
  constexpr std::int64_t most_nodes = 20000;
  const std::optional<Tensor> turns = node.has_input(0) ? node.contents(0) : std::nullopt;
  if (!turns || turns->integer(0) < 1 ||
      turns->integer(0) > most_nodes / (1 + node.graph("body").node_size()) ||
      (node.has_input(1) && !is_true(node.builder(), node.input(1)))) {
    return {};
  }
  std::vector<std::vector<Value>> stacks;
  for (std::int64_t turn = 0; turn < turns->integer(0); ++turn) {
    std::vector<Item> inputs{{node.builder().constant(Tensor::of<std::int64_t>({}, {turn}))},
                             true_in(node.builder())};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const std::vector<Item> outputs = inlined(node, "body", inputs);
    if (outputs.size() <= carried.size() || (node.has_input(1) && !is_true(node.builder(), outputs[0].value)))
      return {};
    std::copy_n(outputs.begin() + 1, carried.size(), carried.begin());
    stacks.resize(outputs.size() - 1 - carried.size());
    for (std::size_t i = 0; i < stacks.size(); ++i)
      stacks[i].push_back(node.add(UnsqueezeDef{.axes = {0}}, {outputs[1 + carried.size() + i].value}));
  }
  for (const std::vector<Value>& stack : stacks) carried.push_back({node.joined(stack)});
  return carried;
}

/// Marks the axes on which a carried tensor leaves the body with another fixed size than it came. Says if any
/// is new.
bool find_changes(const TensorInfo& given, const TensorInfo& returned, std::vector<bool>& changing) {
  bool found = false;
  changing.resize(given.shape.size());
  for (std::size_t axis = 0; axis < std::min(given.shape.size(), returned.shape.size()); ++axis) {
    if (!given.shape[axis].name.empty() ||
        (returned.shape[axis].name.empty() && returned.shape[axis].size == given.shape[axis].size))
      continue;
    changing[axis] = found = true;
  }
  return found;
}

std::vector<Value> loop(NodeImport& node) {
  std::vector<Item> carried;
  for (int i = 2; i < node.input_count(); ++i)
    carried.push_back(item_named(node.scope(), node.proto().input(i)));
  if (const std::vector<Item> results = unrolled(node, carried); !results.empty()) return give(node, results);

  const std::vector<Value> initial = tensors_of(node.scope(), node, carried);
  std::vector<std::vector<bool>> changing(initial.size());
  // The body is imported again until the sizes that it takes for fixed are so.
  for (;;) {
    std::vector<Builder> bodies(1);
    Builder& body = bodies[0];
    GraphImport scope{node.scope().model, body, &node.scope()};
    std::vector<Item> inputs{{body.input("turn", DType::I64, {})}, true_in(body)};
    std::vector<Value> taken(initial.size());
    for (std::size_t i = 0; i < initial.size(); ++i)
      taken[i] = input_like(body, "carried", node.builder().info(initial[i]), changing[i]);
    std::ranges::copy(with_tensors(carried, taken), std::back_inserter(inputs));

    std::vector<Item> results = import_body(scope, node.graph("body"), inputs);
    require(results.size() > carried.size(),
            "the body has {} outputs, expected a condition and the {} carried", results.size(),
            carried.size());
    const Value condition = results[0].value;
    results.erase(results.begin());
    std::vector<Value> returned = tensors_of(scope, node, results);
    require(returned.size() >= taken.size(), "the body gives a tensor for a sequence, expected a sequence");
    bool is_settled = true;
    for (std::size_t i = 0; i < taken.size(); ++i)
      is_settled &= !find_changes(body.info(taken[i]), body.info(returned[i]), changing[i]);
    if (!is_settled) continue;

    const LoopDef op{.carried = static_cast<int>(taken.size()),
                     .body_decides = node.has_input(1) && !is_true(body, condition)};
    if (op.body_decides) returned.insert(returned.begin(), condition);
    add_outputs(body, returned);
    std::vector<Value> arguments{node.optional_input(0), node.optional_input(1)};
    arguments.insert(arguments.end(), initial.begin(), initial.end());
    arguments.insert(arguments.end(), scope.captured.begin(), scope.captured.end());
    return give(node, with_tensors(results, node.builder().add_node(Builder::to_union(op), arguments,
                                                                    node.name(), {}, std::move(bodies))));
  }
}

}  // namespace

void add_control_converters(Converters& converters) { converters.insert({{"If", choose}, {"Loop", loop}}); }

}  // namespace clarinet::importer
