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
  /// Once kernels are chosen, a node is a view, is part of its reader's kernel, has a candidate, or else is
  /// left to the host.
  bool is_view = false;
  bool is_inlined = false;
  const ops::Candidate* candidate = nullptr;
  ops::Wishes wishes;
  /// How many waits for the host lie between the start of a run and this node.
  int segment = 0;

  /// The inputs that are present, then the epilogue's operands.
  std::vector<ValueId> reads() const;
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

  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;
  ~Graph() = default;

  ValueId add_input(const TensorInfo& info);
  ValueId add_constant(std::string name, const Tensor& contents);
  /// A value for some node to produce.
  ValueId add_value(std::string name);
  void add_output(const Output& output);
  /// Of each input and output of this name.
  void set_format(const std::string& name, Format format);

  Position insert(Position before, Node node);
  Position append(Node node) { return insert(nodes_.end(), std::move(node)); }
  /// Its outputs keep their readers, so they must be produced again or become constants.
  Position erase(const Node& node);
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

  std::list<Node> nodes_;
  Values values_;
  std::vector<Links> links_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

Node make_node(std::string name, schema::OpUnion op, std::vector<ValueId> inputs,
               std::vector<ValueId> outputs);

std::vector<Axis> to_axes(const ops::Dims& dims);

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
