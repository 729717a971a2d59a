#pragma once

#include "clarinet/builder.hpp"
#include "runtime/recognise/pattern.hpp"

namespace clarinet::recognition {

using Value = Builder::Value;

/// What takes a value's place. With a count it has room for the most rows that there can be, and only that
/// many are in use.
struct Replacement {
  Value value;
  Value count = {};
  Role role = Role::None;
  /// For boxes: each row's image index.
  Value images = {};
  /// For pasted masks: the same over their boxes.
  Value unpasted = {};
};

/// The graph that recognition writes: the source's nodes, each computed once, and what replaces them.
/// Replaced nodes stay until the model is built, so a reader that no rule knows still finds its inputs.
class Rebuild {
 public:
  Builder builder;
  /// The node that is being replaced, which the new ones are named after.
  std::string name;
  /// For indices that suppression keeps: what taking those rows of each term gives.
  std::map<std::pair<const Term*, const Term*>, Replacement> kept_rows;
  /// The count of the last suppression.
  Value detections;

  const Graph& graph() const;
  const ops::Value& known(const Value& value) const;
  Use use(const Value& value);

  /// Adds a node like `model` over these inputs, unless there is one already.
  std::vector<Value> add_like(const runtime::Node& model, const std::vector<Value>& inputs,
                              const std::vector<std::string>& output_names = {});
  template <class Op>
  Value add(Op op, const std::vector<Value>& inputs) {
    return add_like(runtime::make_node(name, Builder::to_union(std::move(op)), {}, {}), inputs)[0];
  }
  Value add(schema::Function function, const std::vector<Value>& inputs) {
    return add(schema::ElementwiseDef{.function = function}, inputs);
  }

  /// A use's elements in this graph. Empty for one that a subgraph computes.
  Value value_of(const Use& use);
  /// Single elements as one vector. Empty if one is a subgraph's.
  Value vector_of(const std::vector<Use>& elements);
  /// Each size must be fixed or among the value's own, but for one. Empty otherwise.
  /// With `keeps_rows` axis 0 stays, whatever the shape says.
  Value reshaped(const Value& value, const Dims& shape, bool keeps_rows = false);

  /// Null unless the term's rows have a count on the device.
  const Replacement* counted(const Use& use) const;
  /// The padded rows of a counted term, in the shape that the use has. Empty if that mixes rows.
  Value padded(const Use& use);
  /// The uses' padded rows if all have the same count, and else their values and no count.
  std::pair<std::vector<Value>, Value> rows_of(const std::vector<Use>& uses);
  /// Gives the value that later nodes read in place of `root`.
  Value replace(const Use& root, const Replacement& replacement);

 private:
  Terms terms_;
  std::unordered_map<std::string, std::vector<Value>> computed_;
  std::unordered_map<const Term*, Replacement> counted_;
};

/// A rule looks at a term that is new, and gives nothing unless it knows a better way to compute it.
using Rule = std::optional<Replacement> (*)(Rebuild&, const Use& root);

std::optional<Replacement> resized_image(Rebuild& out, const Use& root);
std::optional<Replacement> empty_padding(Rebuild& out, const Use& root);

std::optional<Replacement> layer_norm(Rebuild& out, const Use& root);
std::optional<Replacement> gelu(Rebuild& out, const Use& root);
std::optional<Replacement> attention(Rebuild& out, const Use& root);

/// Fills kept_rows, from proposal filtering or a detector's last suppression.
std::optional<Replacement> suppression(Rebuild& out, const Use& root);
std::optional<Replacement> kept_rows(Rebuild& out, const Use& root);
std::optional<Replacement> rescaled_boxes(Rebuild& out, const Use& root);
std::optional<Replacement> roi_align(Rebuild& out, const Use& root);
std::optional<Replacement> selected_masks(Rebuild& out, const Use& root);
std::optional<Replacement> pasted_masks(Rebuild& out, const Use& root);
std::optional<Replacement> keypoints(Rebuild& out, const Use& root);
/// Any node that takes counted rows one by one takes the padded rows instead.
std::optional<Replacement> row_by_row(Rebuild& out, const Use& root);

}  // namespace clarinet::recognition
