#include "runtime/graph/inference.hpp"
#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

/// The operator, its attributes and its inputs. Exporters store a small constant again for each reader.
std::string identity_of(const Graph& graph, const Node& node) {
  flatbuffers::FlatBufferBuilder attributes{128};
  attributes.ForceDefaults(true);
  attributes.Finish(node.op.Pack(attributes));
  std::string key = EnumNameOp(node.op.type);
  const auto append = [&](const void* bytes, std::size_t size) {
    key.append(fmt::format("{}:", size)).append(static_cast<const char*>(bytes), size);
  };
  append(attributes.GetBufferPointer(), attributes.GetSize());
  for (const ValueId id : node.inputs) {
    const ops::Value* value = id == ops::no_value ? nullptr : &graph.value(id);
    const bool is_literal =
        value != nullptr && graph.producer(id) == nullptr && value->data && runtime::is_small(*value);
    key += is_literal ? to_string(value->dtype) + ops::to_string(value->shape) : fmt::format("={},", id);
    if (is_literal) append(value->data->data(), value->data->byte_size());
  }
  return key;
}

}  // namespace

Rule merge_duplicates() {
  return [seen = std::unordered_map<std::string, std::vector<ValueId>>{}](Rewriter& out,
                                                                          const Use& root) mutable -> Edit {
    const Node& node = *root.node();
    if (!node.bodies.empty()) return {};
    const auto& first = seen.try_emplace(identity_of(out.graph, node), node.outputs).first->second;
    const auto place = std::ranges::find(node.outputs, root.id) - node.outputs.begin();
    return first[place] == root.id ? Edit{} : out.use(first[place]);
  };
}

}  // namespace clarinet::rules
