#include <algorithm>

#include "runtime/format/contents.hpp"
#include "runtime/format/reflection.hpp"
#include "runtime/graph/subgraphs.hpp"

namespace clarinet::runtime {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

constexpr std::size_t data_alignment = 16;

std::string name_of(const Graph& graph, ValueId id) { return id == no_value ? "" : graph.value(id).name; }

/// The part of a graph that its outputs need.
struct Needed {
  std::vector<const Node*> nodes;
  /// The constants among it, with the results of nodes that only constants decide.
  std::vector<const ops::Value*> constants;

  explicit Needed(const Graph& graph) {
    const auto is_computed = [&](const Node& node) { return !graph.value(node.outputs[0]).is_constant; };
    std::vector<bool> is_read(graph.values().size());
    for (const Node* node : live_nodes(graph, is_computed)) {
      if (!is_computed(*node)) continue;
      for (const ValueId id : nodes.emplace_back(node)->reads()) is_read[id] = true;
    }
    for (ValueId id = 0; id < std::ssize(is_read); ++id) {
      if ((is_read[id] || graph.is_returned(id)) && graph.value(id).is_constant)
        constants.push_back(&graph.value(id));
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
  std::tie(input.name, input.dtype, input.format) = std::tie(info.name, info.dtype, info.format);
  for (const Axis& axis : info.shape) {
    input.shape.push_back(
        std::make_unique<schema::AxisDef>(schema::AxisDef{.size = axis.size, .name = axis.name}));
  }
  if (info.preprocessing) input.preprocessing = std::make_unique<Preprocessing>(*info.preprocessing);
  return schema::CreateInput(out, &input);
}

/// `graphs` are the model's, in the order that they are stored.
Offset<schema::Node> write_node(FlatBufferBuilder& out, const Graph& graph, const Node& node,
                                const std::vector<const Graph*>& graphs) {
  schema::NodeDef stored{.name = node.name, .op = node.op};
  for (auto body = node.bodies.begin(); int* number : graph_numbers(stored.op)) {
    *number = static_cast<int>(std::ranges::find(graphs, body++->get()) - graphs.begin());
  }
  for (const ValueId id : node.inputs) stored.inputs.push_back(name_of(graph, id));
  for (const ValueId id : node.outputs) stored.outputs.push_back(name_of(graph, id));
  return schema::CreateNode(out, &stored);
}

Offset<schema::Output> write_output(FlatBufferBuilder& out, const Graph& graph, const Output& output) {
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

Bytes write_model(const Graph& main, const std::vector<std::string>& class_names,
                  const std::optional<schema::HeadDef>& head) {
  std::vector<const Graph*> graphs{&main};
  // One allocation, where growing by doubling would briefly hold the weights three times.
  std::size_t room = 4096;
  std::uint32_t version = head ? version_of(*head) : 1;
  for (const Input& input : main.inputs())
    version = std::max(version, version_of(input.info.preprocessing.value_or(Preprocessing{})));
  for (const Output& output : main.outputs()) version = std::max(version, version_of(output.role));
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    const Needed needed{*graphs[i]};
    room += 512 * (needed.nodes.size() + needed.constants.size());
    for (const ops::Value* constant : needed.constants) room += constant->data.value_or(Tensor{}).byte_size();
    for (const Node* node : needed.nodes) {
      version = std::max(version, version_of(node->op));
      for (const auto& body : node->bodies) graphs.push_back(body.get());
    }
  }
  require(room < FLATBUFFERS_MAX_BUFFER_SIZE, "the model needs about {} bytes, expected under 2 GiB", room);

  FlatBufferBuilder out{(room / data_alignment + 1) * data_alignment};
  out.ForceDefaults(true);
  const auto stored =
      write_all(out, graphs, [&](const Graph* graph) { return write_graph(out, *graph, graphs); });
  const auto names = out.CreateVectorOfStrings(class_names);
  const Offset<schema::Head> stored_head = head ? schema::CreateHead(out, &*head) : 0;
  schema::FinishModelBuffer(out, schema::CreateModel(out, version, stored, names, stored_head));
  return bytes_of(out);
}

}  // namespace clarinet::runtime
