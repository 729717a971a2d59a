#include "clarinet/compile.hpp"

#include <cstdlib>

#include "runtime/exec/compiled.hpp"
#include "runtime/format/reflection.hpp"
#include "runtime/graph/subgraphs.hpp"

namespace clarinet {
namespace {

std::string format_name(const ops::Layout& layout) {
  for (const Format format : schema::EnumValuesFormat()) {
    if (format != Format::Bfyx && layout.shape.size() != 4) break;
    if (layout.same_places(
            ops::Layout::dense(layout.shape, ops::Arrangement::of(format, layout.shape.size())))) {
      return to_string(format);
    }
  }
  return "strided";
}

TensorDescription describe_value(const ops::Value& value) {
  const ops::Layout& layout = value.device.layout;
  return {value.name,
          value.device.dtype,
          runtime::to_axes(layout.shape),
          runtime::to_axes(layout.pitches),
          runtime::to_axes({layout.offset})[0],
          format_name(layout)};
}

std::vector<NodeDescription> describe_graph(const runtime::Compiled& compiled) {
  const runtime::Graph& graph = compiled.prepared.graph;
  std::vector<NodeDescription> nodes;
  std::map<const runtime::Node*, std::vector<std::string>> variants;
  for (const auto& running : compiled.prepared.nodes) variants[running.node] = running.variants;
  const auto add = [&](const runtime::Node& node, const char* kernel) {
    NodeDescription& described =
        nodes.emplace_back(NodeDescription{.name = node.name,
                                           .op = schema::EnumNameOp(node.op.type),
                                           .attributes = runtime::attributes_to_json(node.op),
                                           .kernel = kernel,
                                           .fused = node.fused});
    described.waits = makes_host_wait(graph, node);
    if (node.def->flow == ops::Flow::Dense) described.multiplies = node.numerics.input;
    if (const auto own = variants.find(&node); own != variants.end()) described.variants = own->second;
    for (std::size_t i = 0; i < node.bodies.size(); ++i)
      described.bodies.push_back(describe_graph(compiled.body(node, i)));
    for (const runtime::ValueId id : node.reads()) described.inputs.push_back(graph.value(id).name);
    for (const runtime::ValueId id : node.outputs)
      described.outputs.push_back(describe_value(graph.value(id)));
  };
  for (const runtime::Node& node : graph.nodes()) {
    const char* kernel = node.family != nullptr ? node.family->name.c_str() : node.is_view ? "view" : "host";
    for (const runtime::Node* stage : node.stages()) add(*stage, stage == &node ? kernel : "fused");
  }
  return nodes;
}

}  // namespace

std::filesystem::path default_cache_dir() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path{value == nullptr ? "" : value};
  };
  if (const auto base = variable("XDG_CACHE_HOME"); base.is_absolute()) return base / "clarinet";
  const auto home = variable("HOME");
  return home.is_absolute() ? home / ".cache" / "clarinet" : std::filesystem::path{};
}

CompiledModel compile(const Model& model, const Device& device, const CompileOptions& options) {
  return CompiledModel{
      ocl::make_shared<const runtime::Compiled>(model, device.internal(), runtime::Settings{options})};
}

const std::vector<TensorInfo>& CompiledModel::inputs() const { return compiled_->inputs; }
const std::vector<TensorInfo>& CompiledModel::outputs() const { return compiled_->outputs; }
void CompiledModel::finish_builds() const { compiled_->finish_builds(); }
int CompiledModel::programs_built() const { return compiled_->programs_built(); }

std::vector<NodeDescription> CompiledModel::describe() const { return describe_graph(*compiled_); }

}  // namespace clarinet
