// If, Loop, Scan and calls of functions. What constants decide is written out, and the rest becomes
// subgraphs.
#include <algorithm>

#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

/// A tensor or a sequence.
struct Item {
  Value value;
  std::optional<Sequence> sequence;
  int stated_type = onnx::TensorProto::UNDEFINED;
};

/// A Loop, or an operator that is one.
struct LoopSource {
  /// Either may be the default Value.
  Value count;
  Value condition;
  std::vector<Item> carried;
  int body_nodes;
  /// From the iteration's number, the condition and the carried items, as ONNX's Loop has it.
  std::function<std::vector<Item>(GraphImport&, const std::vector<Item>&)> body;
};

Item item_named(GraphImport& scope, const std::string& name) {
  const Sequence* sequence = scope.find_sequence(name);
  return sequence != nullptr ? Item{{}, *sequence} : Item{scope.find(name), {}, scope.stated_type(name).type};
}

void set_item(GraphImport& scope, const std::string& name, const Item& item) {
  if (item.sequence) {
    scope.sequences[name] = *item.sequence;
  } else {
    scope.values[name] = item.value;
    scope.state_type(name, item.stated_type);
  }
}

/// Imports a subgraph into `scope`, and gives its outputs.
std::vector<Item> import_body(GraphImport& scope, onnx::GraphProto graph, const std::vector<Item>& inputs) {
  require(graph.input_size() == std::ssize(inputs), "a subgraph has {} inputs, expected {}",
          graph.input_size(), inputs.size());
  for (int i = 0; i < graph.input_size(); ++i) set_item(scope, graph.input(i).name(), inputs[i]);
  scope.add_initialisers(graph);
  scope.add_nodes(graph);
  std::vector<Item> outputs;
  for (const onnx::ValueInfoProto& output : graph.output())
    outputs.push_back(item_named(scope, output.name()));
  return outputs;
}

/// The names of a subgraph that is written out in its node's own graph.
GraphImport inner_scope(NodeImport& node) { return {node.scope().model, node.builder(), &node.scope()}; }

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
  if (const std::optional<Tensor> known = node.contents(0)) {
    GraphImport scope = inner_scope(node);
    return give(node,
                import_body(scope, node.graph(known->integer(0) != 0 ? "then_branch" : "else_branch"), {}));
  }
  std::vector<Value> inputs{node.input(0)};
  std::vector<Builder> bodies(2);
  std::vector<Item> results;
  for (const int branch : {0, 1}) {
    GraphImport scope{node.scope().model, bodies[branch], &node.scope()};
    std::vector<Item> own = import_body(scope, node.graph(branch == 0 ? "then_branch" : "else_branch"), {});
    add_outputs(bodies[branch], tensors_of(scope, node, own));
    inputs.append_range(scope.captured);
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

/// Empty unless constants decide that there are only a few iterations.
std::vector<Item> unrolled(NodeImport& node, const LoopSource& source) {
  constexpr std::int64_t most_nodes = 20000;
  const bool has_condition = !source.condition.name.empty();
  const std::optional<Tensor> iterations =
      source.count.name.empty() ? std::nullopt : node.builder().contents(source.count);
  if (!iterations || iterations->integer(0) < 1 ||
      iterations->integer(0) > most_nodes / (1 + source.body_nodes) ||
      (has_condition && !is_true(node.builder(), source.condition))) {
    return {};
  }
  std::vector<Item> carried = source.carried;
  std::vector<std::vector<Value>> stacks;
  for (std::int64_t iteration = 0; iteration < iterations->integer(0); ++iteration) {
    std::vector<Item> inputs{{node.builder().constant(Tensor::of<std::int64_t>({}, {iteration}))},
                             true_in(node.builder())};
    inputs.append_range(carried);
    GraphImport scope = inner_scope(node);
    const std::vector<Item> outputs = source.body(scope, inputs);
    if (outputs.size() <= carried.size() || (has_condition && !is_true(node.builder(), outputs[0].value)))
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

std::vector<Item> add_loop(NodeImport& node, const LoopSource& source) {
  if (std::vector<Item> results = unrolled(node, source); !results.empty()) return results;
  std::vector<Item> carried = source.carried;

  const std::vector<Value> initial = tensors_of(node.scope(), node, carried);
  std::vector<std::vector<bool>> changing(initial.size());
  // The body is imported again until the sizes that it takes for fixed are so.
  for (;;) {
    std::vector<Builder> bodies(1);
    Builder& body = bodies[0];
    GraphImport scope{node.scope().model, body, &node.scope()};
    std::vector<Item> inputs{{body.input("iteration", DType::I64, {})}, true_in(body)};
    std::vector<Value> taken(initial.size());
    for (std::size_t i = 0; i < initial.size(); ++i)
      taken[i] = input_like(body, "carried", node.builder().info(initial[i]), changing[i]);
    std::ranges::copy(with_tensors(carried, taken), std::back_inserter(inputs));

    std::vector<Item> results = source.body(scope, inputs);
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
                     .body_decides = !source.condition.name.empty() && !is_true(body, condition)};
    if (op.body_decides) returned.insert(returned.begin(), condition);
    add_outputs(body, returned);
    std::vector<Value> arguments{source.count, source.condition};
    arguments.append_range(initial);
    arguments.append_range(scope.captured);
    return with_tensors(results, node.builder().add_node(Builder::to_union(op), arguments, node.name(), {},
                                                         std::move(bodies)));
  }
}

std::vector<Value> loop(NodeImport& node) {
  const onnx::GraphProto graph = node.graph("body");
  LoopSource source{
      node.optional_input(0),
      node.optional_input(1),
      {},
      graph.node_size(),
      [&](GraphImport& scope, const std::vector<Item>& inputs) { return import_body(scope, graph, inputs); }};
  for (int i = 2; i < node.input_count(); ++i)
    source.carried.push_back(item_named(node.scope(), node.proto().input(i)));
  return give(node, add_loop(node, source));
}

std::vector<Item> items_of(const std::vector<Value>& values) {
  std::vector<Item> items(values.size());
  std::ranges::transform(values, items.begin(), [](const Value& value) { return Item{value}; });
  return items;
}

std::vector<Value> values_of(std::span<const Item> items) {
  std::vector<Value> values(items.size());
  std::ranges::transform(items, values.begin(), &Item::value);
  return values;
}

Expression reversed(NodeImport& node, const Value& value) {
  return node.add(SliceDef{}, {value, node.vector({-1}), node.vector({-to_the_end}), node.vector({0}),
                               node.vector({-1})});
}

/// `inputs` are the states and then the tensors to scan.
std::vector<Value> scanned(NodeImport& node, std::vector<Value> inputs) {
  const int scans = node.small_integer("num_scan_inputs", 0);
  require(scans >= 1 && scans <= std::ssize(inputs), "num_scan_inputs is {}, expected 1 to {}", scans,
          inputs.size());
  const std::size_t states = inputs.size() - scans;
  const auto entry = [&](const char* attribute, std::size_t index) {
    const std::vector<int> values = node.small_integers(attribute);
    return index - states < values.size() ? values[index - states] : 0;
  };
  for (std::size_t i = states; i < inputs.size(); ++i) {
    inputs[i] = node.move_axis(inputs[i], entry("scan_input_axes", i), 0);
    if (entry(node.opset() < 9 ? "directions" : "scan_input_directions", i) != 0)
      inputs[i] = reversed(node, inputs[i]);
  }
  const onnx::GraphProto graph = node.graph("body");
  const auto step = [&](NodeImport& body, const Expression& index, std::vector<Value> arguments) {
    for (const Value& whole : std::span{inputs}.subspan(states))
      arguments.push_back(body.gather(body.scope().capture(whole), index));
    return values_of(import_body(body.scope(), graph, items_of(arguments)));
  };
  std::vector<Value> results = counted_loop(node, node.size_of(inputs.back(), 0),
                                            {inputs.begin(), inputs.end() - scans}, graph.node_size(), step);
  for (std::size_t i = states; i < results.size(); ++i) {
    if (entry("scan_output_directions", i) != 0) results[i] = reversed(node, results[i]);
    results[i] = node.move_axis(results[i], 0, entry("scan_output_axes", i));
  }
  return results;
}

std::vector<Value> scan(NodeImport& node) {
  const std::vector<Value> inputs = node.inputs();
  if (node.opset() >= 9) return scanned(node, inputs);
  // At first, every tensor had a batch axis.
  require(!node.has_input(0), "it has sequence_lens, expected none, as from opset 9");
  const auto step = [&](NodeImport& body, const Expression& index, std::vector<Value> rows) {
    for (const Value& whole : std::span{inputs}.subspan(1))
      rows.push_back(body.gather(body.scope().capture(whole), index));
    return scanned(body, rows);
  };
  constexpr int many_nodes = 20000;
  return counted_loop(node, node.size_of(node.input(1), 0), {}, many_nodes, step);
}

}  // namespace

std::vector<Value> counted_loop(NodeImport& node, const Value& count, const std::vector<Value>& initial,
                                int step_nodes, const LoopStep& step) {
  onnx::NodeProto proto = node.proto();
  const auto body = [&](GraphImport& scope, const std::vector<Item>& inputs) {
    NodeImport inner{scope, proto};
    std::vector<Item> results =
        items_of(step(inner, inner.with(inputs[0].value), values_of(std::span{inputs}.subspan(2))));
    results.insert(results.begin(), inputs[1]);
    return results;
  };
  return values_of(add_loop(node, {count, {}, items_of(initial), step_nodes, body}));
}

std::vector<Value> call(NodeImport& node, const onnx::FunctionProto& function) {
  GraphImport scope{.model = node.scope().model,
                    .builder = node.builder(),
                    .opset = standard_opset(function.opset_import(), node.opset())};
  onnx::GraphProto graph = Functions::body_of(function, node.proto(), node.name());
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.has_input(i))
      set_item(scope, function.input(i), item_named(node.scope(), node.proto().input(i)));
  }
  for (const std::string& output : function.output()) graph.add_output()->set_name(output);
  return give(node, import_body(scope, std::move(graph), {}));
}

void add_control_converters(Converters& converters) {
  converters.insert({{"If", choose}, {"Loop", loop}, {"Scan", scan}});
}

}  // namespace clarinet::importer
