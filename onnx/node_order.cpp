#include "onnx/model_file.hpp"

#include <set>
#include <unordered_map>

namespace clarinet::importer {
namespace {

/// Its inputs, and what its subgraphs take from outside.
std::vector<std::string_view> names_read(const onnx::NodeProto& node) {
  std::vector<std::string_view> names{node.input().begin(), node.input().end()};
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::GraphProto& body = attribute.g();
    std::set<std::string_view> read;
    for (const auto& output : body.output()) read.insert(output.name());
    for (const onnx::NodeProto& inner : body.node())
      std::ranges::copy(names_read(inner), std::inserter(read, read.end()));
    for (const auto& input : body.input()) read.erase(input.name());
    for (const auto& constant : body.initializer()) read.erase(constant.name());
    for (const onnx::NodeProto& inner : body.node()) {
      for (const std::string& output : inner.output()) read.erase(output);
    }
    names.append_range(read);
  }
  return names;
}

}  // namespace

std::vector<int> node_order(const onnx::GraphProto& graph) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& output : graph.node(i).output()) producers.try_emplace(output, i);
  }
  producers.erase("");
  std::vector<int> order;
  std::vector<bool> is_seen(graph.node_size());
  // Each node, with the names that it still waits for. A long chain would overflow the call stack.
  std::vector<std::pair<int, std::vector<std::string_view>>> pending;
  const auto visit = [&](int node) {
    if (!is_seen[node]) pending.emplace_back(node, names_read(graph.node(node)));
    is_seen[node] = true;
  };
  for (int next = 0; next < graph.node_size(); ++next) {
    for (visit(next); !pending.empty();) {
      auto& [node, names] = pending.back();
      if (names.empty()) {
        order.push_back(node);
        pending.pop_back();
        continue;
      }
      const auto producer = producers.find(names.back());
      names.pop_back();
      if (producer != producers.end()) visit(producer->second);
    }
  }
  return order;
}

}  // namespace clarinet::importer
