// The domain "clarinet": every operator of the schema under its own name, and the stages of a detector.
#include <flatbuffers/idl.h>
#include <fmt/ranges.h>

#include <sstream>

#include "base/text.hpp"
#include "clarinet/detector_stages.hpp"
#include "clarinet/schema_text.hpp"
#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using onnx::AttributeProto;

/// An attribute's values as JSON. An enumeration's is its name in snake case.
std::vector<std::string> json_values(const AttributeProto& attribute,
                                     const flatbuffers::EnumDef* enumeration) {
  std::vector<std::string> values;
  if (enumeration != nullptr) {
    for (const flatbuffers::EnumVal* known : enumeration->Vals()) {
      if (snake_case(known->name) == lower_case(attribute.s())) return {fmt::format("\"{}\"", known->name)};
      values.push_back(snake_case(known->name));
    }
    fail(ErrorKind::Model, "{} is '{}', expected one of {}", attribute.name(), attribute.s(),
         fmt::join(values, ", "));
  }
  if (attribute.type() == AttributeProto::INT) values.push_back(std::to_string(attribute.i()));
  if (attribute.type() == AttributeProto::FLOAT) values.push_back(fmt::format("{}", attribute.f()));
  for (const std::int64_t value : attribute.ints()) values.push_back(std::to_string(value));
  for (const float value : attribute.floats()) values.push_back(fmt::format("{}", value));
  return values;
}

/// The schema declares each operator's attributes, so its parser checks them and supplies their defaults.
schema::OpUnion attributes_of(const NodeImport& node, schema::Op type, flatbuffers::Parser& parser) {
  if (parser.root_struct_def_ == nullptr) {
    parser.opts.force_defaults = true;
    require(parser.Parse(schema_text) && parser.SetRootType("clarinet.schema.Node"),
            "the schema is damaged: {}", parser.error_);
  }
  const flatbuffers::StructDef& table =
      *parser.structs_.Lookup(fmt::format("clarinet.schema.{}", EnumNameOp(type)));
  std::vector<std::string> fields;
  for (const AttributeProto& attribute : node.proto().attribute()) {
    const flatbuffers::FieldDef* field = table.fields.Lookup(attribute.name());
    require(field != nullptr, "found the attribute '{}', expected one of those in docs/operators.md",
            attribute.name());
    const std::string values =
        fmt::format("{}", fmt::join(json_values(attribute, field->value.type.enum_def), ","));
    fields.push_back(
        fmt::format("{}: {}", field->name, IsVector(field->value.type) ? "[" + values + "]" : values));
  }
  const std::string json =
      fmt::format("{{op_type: {}, op: {{{}}}}}", EnumNameOp(type), fmt::join(fields, ", "));
  if (!parser.ParseJson(json.c_str()))
    fail(ErrorKind::Model, "found {}, expected the schema's types: {}", json, parser.error_);
  schema::NodeDef parsed;
  flatbuffers::GetRoot<schema::Node>(parser.builder_.GetBufferPointer())->UnPackTo(&parsed);
  return parsed.op;
}

std::vector<Value> outputs_of(const stages::Detections& found) {
  return {found.boxes, found.scores, found.labels, found.images, found.count};
}

void read(const NodeImport& node, const std::string& name, int& value) {
  value = node.small_integer(name, 0);
}
void read(const NodeImport& node, const std::string& name, float& value) { value = node.real(name, 0); }
void read(const NodeImport& node, const std::string& name, Shape& value) { value = node.integers(name); }
void read(const NodeImport& node, const std::string& name, std::vector<float>& value) {
  value = node.reals(name);
}
void read(const NodeImport& node, const std::string& name, schema::Ties& value) {
  value =
      node.choice<schema::Ties>(name, {{"by_row", schema::Ties::ByRow}, {"by_group", schema::Ties::ByGroup}});
}

template <class Options>
Options options_of(const NodeImport& node) {
  Options options;
  std::istringstream names{Options::attributes};
  const auto read_next = [&](auto& value) {
    std::string name;
    std::getline(names, name, ',');
    name.erase(0, name.find_last_of(" .") + 1);
    if (node.has(name)) read(node, name, value);
  };
  std::apply([&](auto&... values) { (read_next(values), ...); }, options.attribute_values());
  return options;
}

std::vector<Value> image_stage(NodeImport& node) {
  const stages::Image image =
      add_image(node.builder(), node.input(0), options_of<stages::ImageOptions>(node), node.name());
  return {image.padded, image.size, image.original_size};
}

std::vector<Value> proposal_stage(NodeImport& node) {
  const stages::Image image{node.input(0), node.input(1)};
  const std::vector<Value> inputs = node.inputs();
  const auto deltas = inputs.begin() + 1 + std::ssize(inputs) / 2;
  return outputs_of(add_proposals(node.builder(), image, {inputs.begin() + 2, deltas}, {deltas, inputs.end()},
                                  options_of<stages::ProposalOptions>(node), node.name()));
}

std::vector<Value> refined_boxes_stage(NodeImport& node) {
  const stages::Detections proposals{
      .boxes = node.input(2), .images = node.input(3), .count = node.optional_input(4)};
  return outputs_of(add_refined_boxes(node.builder(), node.input(0), node.input(1), proposals, node.input(5),
                                      node.input(6), options_of<stages::ClassOptions>(node), node.name()));
}

std::vector<Value> prior_boxes_stage(NodeImport& node) {
  return outputs_of(add_prior_boxes(node.builder(), node.input(0), node.input(1), node.input(2),
                                    node.input(3), options_of<stages::ClassOptions>(node), node.name()));
}

Value rescaled_boxes_stage(NodeImport& node) {
  return stages::add_rescaled_boxes(node.builder(), node.input(0),
                                    {.size = node.input(1), .original_size = node.input(2)}, node.name());
}

}  // namespace

void add_clarinet_converters(Converters& converters) {
  const auto parser = std::make_shared<flatbuffers::Parser>();
  for (const schema::Op type : std::span{schema::EnumValuesOp()}.subspan(1)) {
    converters[fmt::format("clarinet.{}", EnumNameOp(type))] = [type, parser](NodeImport& node) {
      const auto& names = node.proto().output();
      return node.builder().add_node(attributes_of(node, type, *parser), node.inputs(), node.name(),
                                     {names.begin(), names.end()});
    };
  }
  converters.insert({{"clarinet.ImageStage", image_stage},
                     {"clarinet.ProposalStage", proposal_stage},
                     {"clarinet.RefinedBoxesStage", refined_boxes_stage},
                     {"clarinet.PriorBoxesStage", prior_boxes_stage},
                     {"clarinet.RescaledBoxesStage", rescaled_boxes_stage}});
}

}  // namespace clarinet::importer
