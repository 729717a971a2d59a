#pragma once

#include <list>
#include <unordered_map>

#include "clarinet/model.hpp"
#include "ops/core/op.hpp"

namespace clarinet::runtime {

using ops::no_value;
using ops::ValueId;
using Values = std::vector<ops::Value>;

enum class Origin : std::uint8_t {
  Input,
  Constant,
  Host,  ///< shape arithmetic, computed once for each plan
  Device,
};

class Graph;

struct Node : ops::Node {
  const ops::OpDef* def = nullptr;
  /// The graphs that an If or a Loop runs.
  std::vector<std::shared_ptr<Graph>> bodies;
  /// The nodes that were folded or fused into this one.
  std::vector<std::string> fused;
  /// The longest chain of nodes that leads here.
  int depth = 0;
  /// Once kernels are chosen, a node is a view, has a kernel family, or else is left to the host.
  bool is_view = false;
  const ops::KernelFamily* family = nullptr;
  ops::LayoutRequest layouts;
  /// How many waits for the host lie between the start of a run and this node.
  int segment = 0;

  /// The inputs that are present, then the epilogue's operands. Its prologue's stand for input 0.
  std::vector<ValueId> reads() const;
  /// Its prologue's nodes from the first, then itself.
  std::vector<const Node*> stages() const;
};

struct Input {
  TensorInfo info;
  ValueId value = no_value;
};

struct Output {
  std::string name;
  ValueId value = no_value;
  Format format = Format::Bfyx;
  /// How many rows of axis 0 are in use, if not all.
  ValueId count = no_value;
  Role role = Role::None;
};

/// Nodes in topological order over numbered values. Every node is validated, and its outputs inferred, as it
/// is inserted, so a graph is always well formed.
class Graph {
 public:
  using Position = std::list<Node>::iterator;

  /// The host_work() that folding constants may still take. What does not fit is left to the device.
  double fold_budget = 1 << 24;

  /// add() puts nodes before this one, or else last. Erasing it moves the cursor to the next.
  std::optional<Position> cursor;

  Graph() = default;
  /// Constants share their memory with the original's.
  Graph(const Graph& other);
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;
  ~Graph() = default;

  /// no_value if no value has the name.
  ValueId find(const std::string& name) const;
  std::string unused_name(const std::string& wanted) const;
  /// A value for some node to produce. Its name is made unique.
  ValueId add_value(const std::string& name);
  ValueId add_input(const TensorInfo& info);
  ValueId add_constant(const std::string& name, const Tensor& contents);
  void add_output(const Output& output);
  /// Their names become free, and something must replace their values.
  std::vector<Input> take_inputs();
  std::vector<Output> take_outputs();
  /// Of each input and output of this name.
  void set_format(const std::string& name, Format format);

  void set_preprocessing(const std::string& input, const Preprocessing& steps);

  /// Adds a node with new outputs. An input that decides sizes goes through on_host().
  std::vector<ValueId> add(Node node, const std::vector<std::string>& output_names = {});
  /// The value itself if the host knows it, or else a Readback of it.
  ValueId on_host(ValueId id);
  /// Adds a node whose outputs exist already.
  Position insert(Position before, Node node);
  /// Validates a node and infers its outputs, as is due again once its inputs have changed.
  void infer(Node& node);
  /// Erases a value's node unless something uses its outputs, and so on up the graph.
  void erase_if_unused(ValueId id);
  /// Whatever used one value uses the other.
  void redirect(ValueId from, ValueId to);
  /// Each value gets the other's producer, type and contents, and keeps its name and its readers.
  void swap_producers(ValueId first, ValueId second);
  void make_constant(ValueId id, const Tensor& contents);
  /// Has a kernel produce outputs that the host could have.
  void move_to_device(const Node& node);
  void replace_input(Node& node, int index, ValueId id);
  /// Makes an output return `to` wherever it returned `from`.
  void redirect_output(std::size_t index, ValueId from, ValueId to);

  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  Values& values() { return values_; }
  const Values& values() const { return values_; }
  const ops::Value& value(ValueId id) const { return values_[id]; }
  ops::NodeView view(const Node& node) const { return {node, values_}; }
  const std::vector<Input>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }

  Origin origin(ValueId id) const { return links_[id].origin; }
  /// Null for inputs and plain constants.
  const Node* producer(ValueId id) const { return links_[id].producer ? &**links_[id].producer : nullptr; }
  /// A node appears once for each time that it reads the value.
  const std::vector<const Node*>& readers(ValueId id) const { return links_[id].readers; }
  /// It takes time with their distance.
  bool comes_before(const Node& first, const Node& second) const;
  bool is_returned(ValueId id) const { return links_[id].times_returned > 0; }
  /// Being returned counts as a use.
  std::size_t use_count(ValueId id) const { return links_[id].readers.size() + links_[id].times_returned; }

 private:
  struct Links {
    Origin origin = Origin::Device;
    std::optional<Position> producer;
    std::vector<const Node*> readers;
    std::size_t times_returned = 0;
  };

  Origin resolve_on_host(const Node& node);
  void link(Position node);

  std::list<Node> nodes_;
  Values values_;
  std::vector<Links> links_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::unordered_map<std::string, ValueId> ids_;
  std::unordered_map<ValueId, ValueId> readbacks_;
};

template <class Op>
Node make_node(std::string name, Op op, std::vector<ValueId> inputs = {}, std::vector<ValueId> outputs = {}) {
  Node node{{.name = std::move(name), .inputs = std::move(inputs), .outputs = std::move(outputs)}};
  if constexpr (std::is_same_v<Op, schema::OpUnion>)
    node.op = std::move(op);
  else
    node.op.Set(std::move(op));
  return node;
}

/// The nodes that the outputs need, in order. A node needs its inputs only if `reads_inputs` says so.
std::vector<const Node*> live_nodes(const Graph& graph, const std::function<bool(const Node&)>& reads_inputs);

/// The producer of a value on the device that nothing else uses, or null.
const Node* sole_producer(const Graph& graph, ValueId id);

std::vector<Axis> to_axes(const ops::Dims& dims);

std::vector<TensorInfo> input_infos(const Graph& graph);
std::vector<TensorInfo> output_infos(const Graph& graph);

/// Runs `work`, and names the node in any error from it.
template <class Work>
decltype(auto) with_node_context(const ops::Node& node, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error{error.kind(),
                fmt::format("node '{}' ({}): {}", node.name, schema::EnumNameOp(node.op.type), error.what()),
                node.name};
  }
}

}  // namespace clarinet::runtime
