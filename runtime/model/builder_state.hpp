#pragma once

#include "clarinet/builder.hpp"
#include "runtime/graph/graph.hpp"

namespace clarinet {

struct Builder::State {
  runtime::Graph graph;
  std::unordered_map<std::string, runtime::ValueId> ids;
  std::vector<std::string> class_names;
  std::unordered_map<std::string, Value> readbacks;

  runtime::ValueId find(const Value& value) const;
  std::string unused(const std::string& wanted) const;
  Value remember(runtime::ValueId id);
  Value on_host(const Value& value);
  /// Gives a node its inputs and outputs, and adds it.
  std::vector<Value> add(runtime::Node node, const std::vector<Value>& inputs,
                         const std::vector<std::string>& output_names);
  /// Adds another graph's node over these inputs.
  std::vector<Value> add_like(const runtime::Node& model, const std::vector<Value>& inputs,
                              const std::vector<std::string>& output_names);
};

}  // namespace clarinet
