#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "clarinet/onnx.hpp"
#include "tools/import_onnx/model_file.hpp"
#include "tools/import_onnx/node_import.hpp"

namespace clarinet {
namespace importer {
namespace {

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::int64_t standard_opset(const onnx::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (is_standard(opset.domain())) return opset.version();
  }
  const auto is_own = [](const onnx::NodeProto& node) { return is_standard(node.domain()); };
  require(std::none_of(model.graph().node().begin(), model.graph().node().end(), is_own),
          "the model names no opset of ONNX's own, expected one");
  return 0;
}

using NodesByOperator = std::map<std::string, std::vector<const onnx::NodeProto*>>;

void find_unsupported(const onnx::GraphProto& graph, const Converters& converters,
                      NodesByOperator& unsupported) {
  for (const onnx::NodeProto& node : graph.node()) {
    if (!converters.contains(operator_name(node))) unsupported[operator_name(node)].push_back(&node);
    for (const onnx::AttributeProto& attribute : node.attribute())
      find_unsupported(attribute.g(), converters, unsupported);
  }
}

void refuse_unsupported(const onnx::GraphProto& graph, const Converters& converters) {
  NodesByOperator unsupported;
  find_unsupported(graph, converters, unsupported);
  std::vector<std::string> entries;
  for (const auto& [name, nodes] : unsupported) {
    const onnx::NodeProto& first = *nodes.front();
    entries.push_back(
        fmt::format("{} ({}, such as node '{}')", name, nodes.size(),
                    first.name().empty() && first.output_size() > 0 ? first.output(0) : first.name()));
  }
  require(entries.empty(), "found unsupported operators: {}; expected those in docs/operators.md",
          fmt::join(entries, ", "));
}

TensorInfo input_info(const onnx::ValueInfoProto& input) {
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  require(type.has_shape(), "it has no shape, expected a tensor of known rank");
  require(type.elem_type() != onnx::TensorProto::DOUBLE,
          "it holds doubles, expected a model exported in f32");
  TensorInfo info{input.name(), dtype_from_onnx(type.elem_type())};
  for (const auto& size : type.shape().dim()) {
    if (size.has_dim_value() && size.dim_value() >= 0) {
      info.shape.emplace_back(size.dim_value());
    } else {
      const bool has_name =
          !size.dim_param().empty() && size.dim_param() != "?" && size.dim_param() != "None";
      info.shape.emplace_back(has_name ? size.dim_param()
                                       : fmt::format("{}.{}", input.name(), info.shape.size()));
    }
  }
  return info;
}

/// Older exports list the initialisers among the inputs.
void add_inputs(GraphImport& import, const onnx::GraphProto& graph,
                std::optional<Preprocessing> preprocessing) {
  std::set<std::string_view> initialisers;
  for (const onnx::TensorProto& tensor : graph.initializer()) initialisers.insert(tensor.name());
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (initialisers.contains(input.name())) continue;
    TensorInfo info =
        with_context(fmt::format("input '{}'", input.name()), [&] { return input_info(input); });
    if (info.shape.size() == 3 || info.shape.size() == 4)
      info.preprocessing = std::exchange(preprocessing, std::nullopt);
    import.values[input.name()] = import.builder.input(info);
  }
  require(!preprocessing, "preprocessing is given, expected an input of rank 3 or 4 for it");
}

/// ONNX has no place for an output's count or role, so the model's metadata gives them.
void add_outputs(GraphImport& import, const onnx::ModelProto& model) {
  std::map<std::string, std::string> metadata;
  for (const auto& entry : model.metadata_props()) metadata[entry.key()] = entry.value();
  for (const onnx::ValueInfoProto& output : model.graph().output()) {
    Builder::OutputOptions options;
    const Value value = with_context(fmt::format("output '{}'", output.name()), [&] {
      if (const std::string count = metadata["clarinet.count." + output.name()]; !count.empty())
        options.count = import.find(count);
      const std::string role = metadata["clarinet.role." + output.name()];
      for (const Role known : schema::EnumValuesRole()) {
        if (role == snake_case(schema::EnumNameRole(known))) options.role = known;
      }
      require(role.empty() || options.role != Role::None,
              "its role is '{}', expected boxes, labels, scores, masks or images", role);
      return import.find(output.name());
    });
    import.builder.output(output.name(), value, options);
  }
}

Converters all_converters() {
  Converters converters;
  for (const auto add :
       {add_layer_converters, add_elementwise_converters, add_shape_converters, add_resize_converters,
        add_index_converters, add_norm_converters, add_einsum_converter, add_control_converters,
        add_sequence_converters, add_clarinet_converters}) {
    add(converters);
  }
  return converters;
}

Model import_model(const std::filesystem::path& path, const ImportOptions& options) {
  onnx::ModelProto model = read_model_file(path);
  onnx::GraphProto& graph = *model.mutable_graph();
  ModelImport shared{all_converters(), TensorReader{path}, standard_opset(model), options.half_weights};
  refuse_unsupported(graph, shared.converters);

  Builder builder;
  GraphImport import{shared, builder};
  add_inputs(import, graph, options.preprocessing);
  import.add_initialisers(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) import.add_node(node);
  add_outputs(import, model);
  import.builder.set_class_names(options.class_names);
  return recognise(builder, options.recognition).build();
}

}  // namespace
}  // namespace importer

std::vector<std::string> onnx_operators() {
  std::vector<std::string> names;
  for (const auto& [name, converter] : importer::all_converters()) names.push_back(name);
  return names;
}

Tensor load_onnx_tensor(const std::filesystem::path& path) {
  return with_context(path.string(), [&] {
    const Bytes file = read_file(path);
    onnx::TensorProto proto;
    require(proto.ParseFromArray(file.data.get(), static_cast<int>(file.size)) && proto.has_data_type(),
            "found {} bytes that are no tensor, expected one of ONNX's", file.size);
    return importer::TensorReader{path}.take(proto);
  });
}

Model open_model(const std::filesystem::path& path, const RecognitionOptions& options) {
  if (extension_of(path) == ".onnx") return import_onnx(path, {.recognition = options});
  require(options.paste_masks,
          "{}: found unpasted masks asked of a stored model, expected that at its import", path.string());
  return Model::load(path);
}

Model import_onnx(const std::filesystem::path& path, const ImportOptions& options) {
  return with_context(path.string(), [&] { return importer::import_model(path, options); });
}

}  // namespace clarinet
