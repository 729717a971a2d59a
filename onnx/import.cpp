#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/image_input.hpp"
#include "base/model_limits.hpp"
#include "base/text.hpp"
#include "clarinet/onnx.hpp"
#include "onnx/makers.hpp"
#include "onnx/node_import.hpp"

namespace clarinet {
namespace importer {
namespace {

/// Walks the nodes as they will be imported, with each function written out where it is called.
struct Survey {
  const ModelImport& model;
  std::map<std::string, std::vector<const onnx::NodeProto*>> unsupported = {};
  std::size_t count = 0;

  void visit(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, std::int64_t opset,
             int depth) {
    for (const onnx::NodeProto& node : nodes) {
      check_graph_depth(depth);
      check_node_count(++count);
      if (const onnx::FunctionProto* function = model.functions.called_by(node)) {
        visit(function->node(), standard_opset(function->opset_import(), opset), depth + 1);
      } else if (!model.converters.contains(operator_name(node))) {
        unsupported[operator_name(node)].push_back(&node);
      } else {
        require(opset > 0 || !is_standard(node.domain()),
                "the model names no opset of ONNX's own, expected one");
      }
      for (const onnx::AttributeProto& attribute : node.attribute())
        visit(attribute.g().node(), opset, depth + 1);
    }
  }
};

void refuse_unsupported(const GraphImport& import, const onnx::GraphProto& graph) {
  Survey survey{import.model};
  survey.visit(graph.node(), import.opset, 0);
  std::vector<std::string> entries;
  for (const auto& [name, nodes] : survey.unsupported) {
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

/// Many exports list the initialisers among the inputs. They run faster as constants.
void add_inputs(GraphImport& import, const onnx::GraphProto& graph, const ImportOptions& options) {
  std::set<std::string_view> initialisers;
  for (const onnx::TensorProto& tensor : graph.initializer()) initialisers.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) initialisers.insert(tensor.values().name());
  for (const std::string& name : options.inputs) initialisers.erase(name);
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (initialisers.contains(input.name())) continue;
    const TensorInfo info =
        with_context(fmt::format("input '{}'", input.name()), [&] { return input_info(input); });
    import.values[input.name()] = import.builder.input(info);
    import.state_type(input.name(), input.type().tensor_type().elem_type());
  }
}

/// ONNX has no place for an output's count or role, so the model's metadata gives them.
void add_outputs(GraphImport& import, const onnx::ModelProto& model,
                 std::map<std::string, std::string> metadata) {
  for (const onnx::ValueInfoProto& output : model.graph().output()) {
    Builder::OutputOptions options;
    const Value value = with_context(fmt::format("output '{}'", output.name()), [&] {
      if (const std::string count = metadata["clarinet.count." + output.name()]; !count.empty())
        options.count = import.find(count);
      const std::string role = metadata["clarinet.role." + output.name()];
      for (const Role known : schema::EnumValuesRole()) {
        if (role == snake_case(schema::EnumNameRole(known))) options.role = known;
      }
      require(
          role.empty() || options.role != Role::None,
          "its role is '{}', expected one of the format's, such as boxes, labels, scores, masks or images",
          role);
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
        add_sequence_converters, add_clarinet_converters, add_activation_converters, add_cast_converters,
        add_reduce_converters, add_window_converters, add_mask_converters, add_attention_converters,
        add_recurrent_converters, add_microsoft_converters, add_quantised_converters}) {
    add(converters);
  }
  return converters;
}

onnx::ModelProto read_model(const std::filesystem::path& path) {
  const Bytes file = read_file(path);
  return parse_model({file.data.get(), file.size});
}

/// Without a path, it reads no file.
Model import_model(onnx::ModelProto model, const std::filesystem::path& path, const ImportOptions& options) {
  onnx::GraphProto& graph = *model.mutable_graph();
  ModelImport shared{all_converters(), TensorReader{path, options.on_data_file}, Functions{model},
                     options.half_weights};
  Builder builder;
  GraphImport import{.model = shared, .builder = builder, .opset = standard_opset(model.opset_import(), 0)};
  refuse_unsupported(import, graph);
  add_inputs(import, graph, options);
  import.add_initialisers(graph);
  import.add_nodes(graph);
  Export exported{.path = path, .on_file = options.on_data_file};
  for (const auto& entry : model.metadata_props()) exported.metadata[entry.key()] = entry.value();
  add_outputs(import, model, exported.metadata);
  Builder recognised = recognise(std::move(builder), options.recognition);
  const std::vector<TensorInfo> inputs = recognised.inputs();
  const TensorInfo* image = image_input_among(inputs);
  exported.outputs = recognised.outputs();
  exported.takes_sizes = std::ranges::contains(inputs, "orig_target_sizes", &TensorInfo::name);
  if (image != nullptr) exported.image = *image;
  describe(recognised,
           image == nullptr || exported.outputs.empty() ? Conventions{} : makers_conventions(exported),
           {options.preprocessing, options.class_names, options.head});
  return recognised.build();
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

bool is_onnx(const std::filesystem::path& path) { return extension_of(path) == ".onnx"; }

Model open_model(const std::filesystem::path& path, const RecognitionOptions& options) {
  if (is_onnx(path)) return import_onnx(path, {.recognition = options});
  require(options.paste_masks,
          "{}: found unpasted masks asked of a stored model, expected that at its import", path.string());
  return Model::load(path);
}

Model import_onnx(const std::filesystem::path& path, const ImportOptions& options) {
  return with_context(path.string(),
                      [&] { return importer::import_model(importer::read_model(path), path, options); });
}

Model import_onnx_bytes(std::span<const std::byte> bytes, const ImportOptions& options) {
  return importer::import_model(importer::parse_model(bytes), {}, options);
}

}  // namespace clarinet
