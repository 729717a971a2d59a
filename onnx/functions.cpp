#include "onnx/model_file.hpp"

#include <google/protobuf/unknown_field_set.h>

#include <set>

#include "base/fail.hpp"

namespace clarinet::importer {
namespace {

// Fields that ONNX added after the oldest library that this builds with.
constexpr int node_overload = 8;
constexpr int function_defaults = 11;
constexpr int function_overload = 13;

std::vector<std::string> newer_field(const google::protobuf::Message& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.emplace_back(field.length_delimited());
  }
  return values;
}

std::string newer_text(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> values = newer_field(message, number);
  return values.empty() ? "" : values.back();
}

struct Arguments {
  std::string name;
  std::map<std::string, onnx::AttributeProto> attributes;
  std::set<std::string> absent;

  void apply_to(onnx::GraphProto& graph) const {
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      node.set_name(name + "/" +
                    (node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name()));
      for (std::string& input : *node.mutable_input()) {
        if (absent.contains(input)) input.clear();
      }
      for (onnx::AttributeProto& attribute : std::exchange(*node.mutable_attribute(), {})) {
        if (attribute.has_g()) apply_to(*attribute.mutable_g());
        const auto given = attributes.find(attribute.ref_attr_name());
        if (!attribute.ref_attr_name().empty() && given == attributes.end()) continue;
        (*node.add_attribute() = given != attributes.end() ? given->second : attribute)
            .set_name(attribute.name());
      }
    }
  }
};

}  // namespace

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::int64_t standard_opset(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
                            std::int64_t otherwise) {
  constexpr std::int64_t newest = 29;
  // Of two imports the last counts, as in ONNX Runtime.
  std::int64_t version = otherwise;
  for (const auto& opset : imports) version = is_standard(opset.domain()) ? opset.version() : version;
  require(version <= newest,
          "found opset {}, expected at most {}: export the model at an earlier one, or upgrade clarinet",
          version, newest);
  return version;
}

Functions::Functions(const onnx::ModelProto& model) {
  for (const onnx::FunctionProto& function : model.functions())
    functions_[{function.domain(), function.name(), newer_text(function, function_overload)}] = &function;
}

const onnx::FunctionProto* Functions::called_by(const onnx::NodeProto& node) const {
  // Most nodes call none, and reading an overload takes a copy of the node.
  const auto first = functions_.lower_bound({node.domain(), node.op_type(), ""});
  if (first == functions_.end() || first->first[1] != node.op_type()) return nullptr;
  const auto found = functions_.find({node.domain(), node.op_type(), newer_text(node, node_overload)});
  return found == functions_.end() ? nullptr : found->second;
}

onnx::GraphProto Functions::body_of(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                                    const std::string& name) {
  require(call.input_size() <= function.input_size(), "found {} inputs, expected at most the function's {}",
          call.input_size(), function.input_size());
  Arguments arguments{name};
  for (const std::string& bytes : newer_field(function, function_defaults)) {
    onnx::AttributeProto attribute;
    require(attribute.ParseFromString(bytes), "found a damaged default, expected an attribute");
    arguments.attributes[attribute.name()] = attribute;
  }
  for (const onnx::AttributeProto& attribute : call.attribute())
    arguments.attributes[attribute.name()] = attribute;
  arguments.attributes.erase("");
  for (int i = 0; i < function.input_size(); ++i) {
    if (i >= call.input_size() || call.input(i).empty()) arguments.absent.insert(function.input(i));
  }
  onnx::GraphProto graph;
  *graph.mutable_node() = function.node();
  arguments.apply_to(graph);
  return graph;
}

}  // namespace clarinet::importer
