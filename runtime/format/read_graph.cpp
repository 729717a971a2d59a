#include <queue>

#include "base/model_limits.hpp"
#include "runtime/format/contents.hpp"
#include "runtime/format/reflection.hpp"
#include "runtime/graph/inference.hpp"
#include "runtime/graph/subgraphs.hpp"

namespace clarinet::runtime {
namespace {

using flatbuffers::GetString;

/// A vector that the file leaves out is an empty one.
template <class T>
auto items(const flatbuffers::Vector<T>* stored) {
  using Item = typename flatbuffers::Vector<T>::return_type;
  return stored == nullptr ? std::vector<Item>{} : std::vector<Item>(stored->begin(), stored->end());
}

TensorInfo read_input(const schema::Input& stored) {
  TensorInfo info{GetString(stored.name()), stored.dtype(), {}, stored.format()};
  with_context(fmt::format("input '{}'", info.name), [&] { check_enums(stored); });
  for (const schema::Axis* axis : items(stored.shape())) {
    info.shape.emplace_back(axis->size()).name = GetString(axis->name());
  }
  if (stored.preprocessing() != nullptr) stored.preprocessing()->UnPackTo(&info.preprocessing.emplace());
  return info;
}

Tensor read_constant(const schema::Constant& stored, const Bytes& bytes) {
  const Shape shape = items(stored.shape());
  check_limits({stored.dtype(), ops::to_dims(shape)});
  const auto count = static_cast<std::size_t>(element_count(shape));
  const std::size_t element_bytes = size_of(stored.dtype());
  const std::size_t stored_bytes = flatbuffers::VectorLength(stored.data());
  if (const std::vector<double> values = items(stored.values()); !values.empty()) {
    require(stored_bytes == 0, "it has both data and values, expected one of them");
    require(values.size() == count, "found {} values, expected {} for the shape {}", values.size(), count,
            to_string(shape));
    Tensor tensor{stored.dtype(), shape};
    for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, values[i]);
    return tensor;
  }
  require(stored_bytes == count * element_bytes, "found {} bytes, expected {} for {} {}", stored_bytes,
          count * element_bytes, to_string(stored.dtype()), to_string(shape));
  if (count == 0) return {stored.dtype(), shape};
  require(reinterpret_cast<std::uintptr_t>(stored.data()->data()) % element_bytes == 0,
          "its data is not aligned, expected a multiple of {} bytes", element_bytes);
  return {stored.dtype(), shape, Format::Bfyx, bytes.share(stored.data()->data())};
}

/// What the readers of a model's graphs share.
struct Source {
  const Bytes& bytes;
  std::vector<const schema::Graph*> graphs = items(schema::GetModel(bytes.data.get())->graphs());
  std::vector<bool> is_taken = std::vector<bool>(graphs.size());
};

class Reader {
 public:
  explicit Reader(Source& source, int depth = 0) : source_{source}, depth_{depth} {}

  Graph read(int index) {
    require(index >= 0 && index < std::ssize(source_.graphs) && !source_.is_taken[index],
            "found graph number {}, expected one of the model's {}, each used once", index,
            source_.graphs.size());
    check_graph_depth(depth_);
    source_.is_taken[index] = true;
    const schema::Graph& stored = *source_.graphs[index];
    for (const schema::Input* input : items(stored.inputs())) {
      new_name(GetString(input->name()));
      graph_.add_input(read_input(*input));
    }
    for (const schema::Constant* constant : items(stored.constants())) {
      const std::string text = GetString(constant->name());
      const Tensor contents = with_context(fmt::format("constant '{}'", text),
                                           [&] { return read_constant(*constant, source_.bytes); });
      graph_.add_constant(new_name(text), contents);
    }
    read_nodes(items(stored.nodes()));
    for (const schema::Output* output : items(stored.outputs())) graph_.add_output(read_output(*output));
    require(!graph_.outputs().empty(), "the graph has no output, expected at least one");
    return std::move(graph_);
  }

 private:
  std::string new_name(const std::string& text) const {
    require(!text.empty(), "a value has no name, expected one");
    require(graph_.find(text) == no_value, "the value '{}' is defined twice, expected once", text);
    return text;
  }

  ValueId find(const std::string& text) const {
    const ValueId id = graph_.find(text);
    require(id != no_value || text.empty(),
            "it uses '{}', expected the name of an input, a constant or a node's output", text);
    return id;
  }

  Output read_output(const schema::Output& stored) const {
    const std::string text = GetString(stored.name());
    return with_context(fmt::format("output '{}'", text), [&] {
      check_enums(stored);
      const std::string value = GetString(stored.value());
      return Output{text, find(value.empty() ? text : value), stored.format(),
                    find(GetString(stored.count())), stored.role()};
    });
  }

  Node read_node(const schema::Node& stored) {
    Node node = make_node(GetString(stored.name()), schema::OpUnion{});
    const auto outputs = items(stored.outputs());
    if (node.name.empty() && !outputs.empty()) node.name = outputs[0]->str();
    with_context(fmt::format("node '{}'", node.name), [&] {
      // The verifier checks nothing behind a union whose type is NONE.
      require(stored.op_type() != schema::Op::NONE, "it has no operator, expected op_type and op");
      check_enums(stored);
      require(stored.op() != nullptr, "it has no attributes, expected op, even if empty");
      for (const flatbuffers::String* output : outputs)
        node.outputs.push_back(graph_.add_value(new_name(output->str())));
    });
    node.op.type = stored.op_type();
    node.op.value = schema::OpUnion::UnPack(stored.op(), stored.op_type(), nullptr);
    for (const int* index : graph_numbers(node.op)) {
      node.bodies.push_back(with_node_context(
          node, [&] { return std::make_shared<Graph>(Reader{source_, depth_ + 1}.read(*index)); }));
    }
    return node;
  }

  /// Appends the nodes in topological order, and otherwise in the file's.
  void read_nodes(const std::vector<const schema::Node*>& stored) {
    std::vector<Node> nodes;
    std::unordered_map<ValueId, std::size_t> producers;
    for (const schema::Node* node : stored) {
      nodes.push_back(read_node(*node));
      for (const ValueId id : nodes.back().outputs) producers[id] = nodes.size() - 1;
    }
    std::vector<std::vector<std::size_t>> later(nodes.size());
    std::vector<int> missing(nodes.size());
    std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      for (const flatbuffers::String* input : items(stored[i]->inputs())) {
        nodes[i].inputs.push_back(with_node_context(nodes[i], [&] { return find(input->str()); }));
        if (const auto producer = producers.find(nodes[i].inputs.back()); producer != producers.end()) {
          later[producer->second].push_back(i);
          ++missing[i];
        }
      }
      if (missing[i] == 0) ready.push(i);
    }
    while (!ready.empty()) {
      const std::size_t next = ready.top();
      ready.pop();
      graph_.insert(graph_.nodes().end(), nodes[next]);
      for (const std::size_t reader : later[next]) {
        if (--missing[reader] == 0) ready.push(reader);
      }
    }
    if (graph_.nodes().size() < nodes.size()) refuse_cycle(nodes, producers, missing);
  }

  /// Walking back through nodes that never became ready must end inside a cycle.
  [[noreturn]] static void refuse_cycle(const std::vector<Node>& nodes,
                                        const std::unordered_map<ValueId, std::size_t>& producers,
                                        const std::vector<int>& missing) {
    auto current = static_cast<std::size_t>(std::ranges::max_element(missing) - missing.begin());
    for (std::size_t step = 0; step < nodes.size(); ++step) {
      current = producers.at(*std::ranges::find_if(nodes[current].inputs, [&](ValueId id) {
        return producers.contains(id) && missing[producers.at(id)] > 0;
      }));
    }
    const std::string& name = nodes[current].name;
    throw Error{ErrorKind::Model,
                fmt::format("node '{}' depends on its own output, expected a graph with no cycle", name),
                name};
  }

  Source& source_;
  int depth_;
  Graph graph_;
};

}  // namespace

Graph read_graph(const Bytes& bytes) {
  Source source{bytes};
  require(!source.graphs.empty(), "the model has no graph, expected at least one");
  return Reader{source}.read(0);
}

}  // namespace clarinet::runtime
