#include "clarinet/builder.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/graph/inference.hpp"
#include "runtime/graph/subgraphs.hpp"
#include "runtime/model/builder_state.hpp"
#include "runtime/model/contents.hpp"
#include "runtime/model/reflection.hpp"

namespace clarinet {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using runtime::Graph;
using runtime::no_value;
using runtime::ValueId;

constexpr std::size_t data_alignment = 16;

std::string name_of(const Graph& graph, ValueId id) { return id == no_value ? "" : graph.value(id).name; }

/// The part of a graph that its outputs need.
struct Needed {
  std::vector<const runtime::Node*> nodes;
  /// The constants among it, with the results of nodes that only constants decide.
  std::vector<const ops::Value*> constants;

  explicit Needed(const Graph& graph) {
    std::vector<bool> is_used(graph.values().size());
    for (ValueId id = 0; id < std::ssize(is_used); ++id) is_used[id] = graph.is_returned(id);
    for (const runtime::Node& node : std::views::reverse(graph.nodes())) {
      if (graph.value(node.outputs[0]).is_constant ||
          std::ranges::none_of(node.outputs, [&](ValueId id) { return is_used[id]; }))
        continue;
      nodes.push_back(&node);
      for (const ValueId id : node.reads()) is_used[id] = true;
    }
    std::ranges::reverse(nodes);
    for (ValueId id = 0; id < std::ssize(is_used); ++id) {
      if (is_used[id] && graph.value(id).is_constant) constants.push_back(&graph.value(id));
    }
  }
};

Offset<schema::Constant> write_constant(FlatBufferBuilder& out, const ops::Value& value) {
  const Tensor tensor = value.data.value_or(Tensor{});
  out.ForceVectorAlignment(tensor.byte_size(), 1, data_alignment);
  const auto data =
      out.CreateVector(reinterpret_cast<const std::uint8_t*>(tensor.data()), tensor.byte_size());
  const auto shape = out.CreateVector(tensor.shape());
  return schema::CreateConstant(out, out.CreateString(value.name), tensor.dtype(), shape, data);
}

Offset<schema::Input> write_input(FlatBufferBuilder& out, const TensorInfo& info) {
  schema::InputDef input;
  input.name = info.name;
  input.dtype = info.dtype;
  input.format = info.format;
  for (const Axis& axis : info.shape) {
    input.shape.push_back(
        std::make_unique<schema::AxisDef>(schema::AxisDef{.size = axis.size, .name = axis.name}));
  }
  if (info.preprocessing) input.preprocessing = std::make_unique<Preprocessing>(*info.preprocessing);
  return schema::CreateInput(out, &input);
}

/// `graphs` are the model's, in the order that they are stored.
Offset<schema::Node> write_node(FlatBufferBuilder& out, const Graph& graph, const runtime::Node& node,
                                const std::vector<const Graph*>& graphs) {
  schema::NodeDef stored{.name = node.name, .op = node.op};
  for (auto body = node.bodies.begin(); int* number : runtime::graph_numbers(stored.op)) {
    *number = static_cast<int>(std::ranges::find(graphs, body++->get()) - graphs.begin());
  }
  for (const ValueId id : node.inputs) stored.inputs.push_back(name_of(graph, id));
  for (const ValueId id : node.outputs) stored.outputs.push_back(name_of(graph, id));
  return schema::CreateNode(out, &stored);
}

Offset<schema::Output> write_output(FlatBufferBuilder& out, const Graph& graph,
                                    const runtime::Output& output) {
  const schema::OutputDef stored{.name = output.name,
                                 .value = name_of(graph, output.value),
                                 .format = output.format,
                                 .count = name_of(graph, output.count),
                                 .role = output.role};
  return schema::CreateOutput(out, &stored);
}

template <class Items, class Write>
auto write_all(FlatBufferBuilder& out, const Items& items, const Write& write) {
  std::vector<decltype(write(*items.begin()))> offsets;
  offsets.reserve(items.size());
  for (const auto& item : items) offsets.push_back(write(item));
  return out.CreateVector(offsets);
}

Offset<schema::Graph> write_graph(FlatBufferBuilder& out, const Graph& graph,
                                  const std::vector<const Graph*>& graphs) {
  const Needed needed{graph};
  const auto constants =
      write_all(out, needed.constants, [&](const ops::Value* value) { return write_constant(out, *value); });
  const auto inputs =
      write_all(out, graph.inputs(), [&](const auto& input) { return write_input(out, input.info); });
  const auto outputs =
      write_all(out, graph.outputs(), [&](const auto& output) { return write_output(out, graph, output); });
  const auto nodes =
      write_all(out, needed.nodes, [&](const auto* node) { return write_node(out, graph, *node, graphs); });
  return schema::CreateGraph(out, inputs, outputs, constants, nodes);
}

}  // namespace

ValueId Builder::State::find(const Value& value) const {
  const auto found = ids.find(value.name);
  require(found != ids.end(), "found the value '{}', expected one from this builder", value.name);
  return found->second;
}

std::string Builder::State::unused(const std::string& wanted) const {
  std::string name = wanted;
  for (std::size_t number = ids.size(); ids.contains(name); ++number)
    name = fmt::format("{}_{}", wanted, number);
  return name;
}

Builder::Value Builder::State::remember(ValueId id) {
  ids[graph.value(id).name] = id;
  return {graph.value(id).name};
}

Builder::Value Builder::State::on_host(const Value& value) {
  const runtime::Origin origin = graph.origin(find(value));
  if (origin == runtime::Origin::Constant || origin == runtime::Origin::Host) return value;
  if (!readbacks.contains(value.name)) {
    readbacks[value.name] = add(
        runtime::make_node(value.name + ":host", to_union(schema::ReadbackDef{}), {}, {}), {value}, {})[0];
  }
  return readbacks[value.name];
}

std::vector<Builder::Value> Builder::State::add(runtime::Node node, const std::vector<Value>& inputs,
                                                const std::vector<std::string>& output_names) {
  const std::size_t count = runtime::with_node_context(node, [&] {
    const ops::InputSet decide_sizes = ops::definition_of(node.op.type).host_inputs;
    for (const Value& input : inputs) {
      const bool goes_to_host = decide_sizes.has(static_cast<int>(node.inputs.size()));
      node.inputs.push_back(input.name.empty() ? no_value : find(goes_to_host ? on_host(input) : input));
    }
    node.results = runtime::results_of(node, graph.values());
    return runtime::output_types(node, graph.values()).size();
  });
  std::vector<Value> outputs;
  for (std::size_t i = 0; i < count; ++i) {
    const bool named = i < output_names.size() && !output_names[i].empty();
    node.outputs.push_back(graph.add_value(unused(named ? output_names[i] : node.name)));
    outputs.push_back(remember(node.outputs.back()));
  }
  graph.append(std::move(node));
  return outputs;
}

std::vector<Builder::Value> Builder::State::add_like(const runtime::Node& model,
                                                     const std::vector<Value>& inputs,
                                                     const std::vector<std::string>& output_names) {
  runtime::Node node = runtime::make_node(model.name, model.op, {}, {});
  node.bodies = model.bodies;
  return add(std::move(node), inputs, output_names);
}

Builder::Builder() : state_{std::make_unique<State>()} {}
Builder::Builder(Builder&&) noexcept = default;
Builder& Builder::operator=(Builder&&) noexcept = default;
Builder::~Builder() = default;

Builder::Value Builder::input(const TensorInfo& info) {
  require(!info.name.empty() && !state_->ids.contains(info.name),
          "an input is called '{}', expected a new name", info.name);
  return state_->remember(state_->graph.add_input(info));
}

Builder::Value Builder::constant(const Tensor& tensor, const std::string& name) {
  return state_->remember(
      state_->graph.add_constant(state_->unused(name.empty() ? "constant" : name), tensor));
}

std::vector<Builder::Value> Builder::add_node(schema::OpUnion op, const std::vector<Value>& inputs,
                                              const std::string& name,
                                              const std::vector<std::string>& output_names,
                                              std::vector<Builder> bodies) {
  const std::string node_name = name.empty() ? state_->unused(schema::EnumNameOp(op.type)) : name;
  runtime::Node node = runtime::make_node(node_name, std::move(op), {}, {});
  for (Builder& body : bodies) node.bodies.push_back(std::make_shared<Graph>(std::move(body.state_->graph)));
  return state_->add(std::move(node), inputs, output_names);
}

Builder::Value Builder::on_host(const Value& value) { return state_->on_host(value); }

void Builder::output(const std::string& name, const Value& value, const OutputOptions& options) {
  const ValueId count = options.count.name.empty() ? no_value : state_->find(options.count);
  state_->graph.add_output({name, state_->find(value), options.format, count, options.role});
}

void Builder::set_class_names(std::vector<std::string> names) { state_->class_names = std::move(names); }

std::string Builder::unused_name(const std::string& wanted) const { return state_->unused(wanted); }

TensorInfo Builder::info(const Value& value) const {
  const ops::Value& known = state_->graph.value(state_->find(value));
  return {known.name, known.dtype, runtime::to_axes(known.shape)};
}

std::optional<Tensor> Builder::contents(const Value& value) const {
  return state_->graph.value(state_->find(value)).data;
}

Model Builder::build() const {
  std::vector<const Graph*> graphs{&state_->graph};
  // One allocation, where growing by doubling would briefly hold the weights three times.
  std::size_t room = 4096;
  std::uint32_t version = 1;
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    const Needed needed{*graphs[i]};
    room += 512 * (needed.nodes.size() + needed.constants.size());
    for (const ops::Value* constant : needed.constants) room += constant->data.value_or(Tensor{}).byte_size();
    for (const runtime::Node* node : needed.nodes) {
      version = std::max(version, runtime::version_of(node->op));
      for (const auto& body : node->bodies) graphs.push_back(body.get());
    }
  }
  require(room < FLATBUFFERS_MAX_BUFFER_SIZE, "the model needs about {} bytes, expected under 2 GiB", room);

  FlatBufferBuilder out{(room / data_alignment + 1) * data_alignment};
  out.ForceDefaults(true);
  const auto stored =
      write_all(out, graphs, [&](const Graph* graph) { return write_graph(out, *graph, graphs); });
  const auto class_names = out.CreateVectorOfStrings(state_->class_names);
  schema::FinishModelBuffer(out, schema::CreateModel(out, version, stored, class_names));
  return runtime::verified_model(runtime::bytes_of(out));
}

}  // namespace clarinet
