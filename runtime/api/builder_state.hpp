#pragma once

#include "clarinet/builder.hpp"
#include "runtime/graph/graph.hpp"

namespace clarinet {

struct Builder::State {
  runtime::Graph graph;
  std::vector<std::string> class_names;
  std::optional<schema::HeadDef> head;

  runtime::ValueId find(const Value& value) const {
    require(graph.find(value.name) != runtime::no_value,
            "found the value '{}', expected one from this builder", value.name);
    return graph.find(value.name);
  }
  Value named(runtime::ValueId id) const { return {graph.value(id).name}; }
};

}  // namespace clarinet
