#pragma once

#include "runtime/model/builder_state.hpp"

namespace clarinet::runtime {

/// What stands for each of a graph's values in a builder that it is copied into.
class GraphCopy {
 public:
  using Value = Builder::Value;

  GraphCopy(const Graph& source, Builder& builder)
      : source_{source}, builder_{builder}, copies_(source.values().size()) {}

  void set(ValueId id, const Value& copy) { copies_[id] = copy; }

  /// A constant is added when it is first asked for.
  Value of(ValueId id) {
    if (id == no_value) return {};
    const ops::Value& value = source_.value(id);
    if (copies_[id].name.empty()) copies_[id] = builder_.constant(value.data.value_or(Tensor{}), value.name);
    return copies_[id];
  }

  std::vector<Value> inputs_of(const Node& node) {
    std::vector<Value> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), [&](ValueId id) { return of(id); });
    return inputs;
  }

  std::vector<std::string> output_names_of(const Node& node) const {
    std::vector<std::string> names(node.outputs.size());
    std::ranges::transform(node.outputs, names.begin(), [&](ValueId id) { return source_.value(id).name; });
    return names;
  }

 private:
  const Graph& source_;
  Builder& builder_;
  std::vector<Value> copies_;
};

}  // namespace clarinet::runtime
