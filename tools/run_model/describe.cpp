#include <fmt/ranges.h>

#include "io/json.hpp"
#include "tools/run_model/run_model.hpp"

namespace clarinet::tools {
namespace {

Json to_json(const Axis& axis) { return axis.name.empty() ? Json(axis.size) : Json(axis.name); }

Json to_json(const std::vector<Axis>& axes) {
  Json list = Json::array();
  for (const Axis& axis : axes) list.push_back(to_json(axis));
  return list;
}

Json to_json(const NodeDescription& node) {
  Json outputs = Json::array();
  for (const TensorDescription& output : node.outputs) {
    outputs.push_back({{"name", output.name},
                       {"dtype", to_string(output.dtype)},
                       {"shape", to_json(output.shape)},
                       {"format", output.format},
                       {"pitches", to_json(output.pitches)},
                       {"offset", to_json(output.offset)}});
  }
  Json described{
      {"name", node.name},     {"op", node.op},           {"attributes", Json::parse(node.attributes)},
      {"inputs", node.inputs}, {"outputs", outputs},      {"kernel", node.kernel},
      {"fused", node.fused},   {"host_waits", node.waits}};
  if (!node.variants.empty()) described["variants"] = node.variants;
  if (node.multiplies) described["multiplies"] = to_string(*node.multiplies);
  for (const std::vector<NodeDescription>& body : node.bodies) {
    Json nodes = Json::array();
    for (const NodeDescription& inner : body) nodes.push_back(to_json(inner));
    described["bodies"].push_back(nodes);
  }
  return described;
}

/// A quoted label, in which nothing of the lines is taken for markup.
std::string label(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    for (const char letter : line) {
      const bool is_markup = letter == '"' || letter == '&' || (letter >= 0 && letter < ' ');
      if (letter == '\\') text += '\\';
      text += is_markup ? fmt::format("&#{};", static_cast<int>(std::max(letter, ' '))) : std::string{letter};
    }
    text += "\\n";
  }
  return '"' + text + '"';
}

}  // namespace

std::string describe_as_json(const CompiledModel& model) {
  std::vector<std::string> lines;
  for (const NodeDescription& node : model.describe()) lines.push_back(to_text(to_json(node), -1));
  return fmt::format("[\n{}\n]\n", fmt::join(lines, ",\n"));
}

std::string describe_for_graphviz(const CompiledModel& model) {
  std::string text = "digraph model {\n  node [shape=box];\n";
  std::map<std::string, int> producers;
  int id = 0;
  for (const TensorInfo& input : model.inputs()) {
    text += fmt::format("  {} [shape=ellipse, label={}];\n", id, label({input.name, to_string(input.shape)}));
    producers[input.name] = id++;
  }
  for (const NodeDescription& node : model.describe()) {
    std::vector<std::string> lines{node.name, fmt::format("{}: {}", node.op, node.kernel)};
    for (const std::string& fused : node.fused) lines.push_back("+ " + fused);
    std::string edges;
    for (const std::string& input : node.inputs) {
      if (producers.contains(input)) edges += fmt::format("  {} -> {};\n", producers[input], id);
    }
    for (const TensorDescription& output : node.outputs) {
      lines.push_back(
          fmt::format("{} {} {}", to_string(output.dtype), to_string(output.shape), output.format));
      producers[output.name] = id;
    }
    text += fmt::format("  {} [label={}];\n{}", id++, label(lines), edges);
  }
  return text + "}\n";
}

}  // namespace clarinet::tools
