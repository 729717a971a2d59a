#include "onnx/node_import.hpp"

#include <algorithm>

namespace clarinet::importer {
namespace {

using onnx::AttributeProto;

int to_int(const std::string& attribute, std::int64_t value) {
  require(std::in_range<int>(value), "{} holds {}, expected a 32-bit number", attribute, value);
  return static_cast<int>(value);
}

}  // namespace

NodeImport::NodeImport(GraphImport& graph, onnx::NodeProto& proto)
    : Emitter{graph.builder, proto.name(), proto.output_size() > 0 ? proto.output(0) : ""},
      graph_{graph},
      proto_{proto} {
  if (name_.empty()) name_ = output_name_;
}

Expression NodeImport::input(int index) const {
  require(has_input(index), "input {} is left out, expected a value", index);
  return with(graph_.find(proto_.input(index)));
}

std::vector<Value> NodeImport::inputs() const {
  std::vector<Value> values(input_count());
  for (int i = 0; i < input_count(); ++i) values[i] = optional_input(i);
  return values;
}

AttributeProto* NodeImport::find(const std::string& attribute) const {
  auto& attributes = *proto_.mutable_attribute();
  const auto found = std::find_if(attributes.begin(), attributes.end(),
                                  [&](const auto& each) { return each.name() == attribute; });
  return found == attributes.end() ? nullptr : &*found;
}

const AttributeProto* NodeImport::find(const std::string& attribute,
                                       AttributeProto::AttributeType type) const {
  const AttributeProto* found = find(attribute);
  if (found != nullptr && found->has_type() && found->type() != type) {
    fail(ErrorKind::Model, "{} is {}, expected {}", attribute,
         AttributeProto::AttributeType_Name(found->type()), AttributeProto::AttributeType_Name(type));
  }
  return found;
}

std::int64_t NodeImport::integer(const std::string& attribute, std::int64_t otherwise) const {
  const AttributeProto* found = find(attribute, AttributeProto::INT);
  return found == nullptr ? otherwise : found->i();
}

int NodeImport::small_integer(const std::string& attribute, int otherwise) const {
  return to_int(attribute, integer(attribute, otherwise));
}

float NodeImport::real(const std::string& attribute, float otherwise) const {
  const AttributeProto* found = find(attribute, AttributeProto::FLOAT);
  return found == nullptr ? otherwise : found->f();
}

std::vector<float> NodeImport::reals(const std::string& attribute) const {
  const AttributeProto* found = find(attribute, AttributeProto::FLOATS);
  return found == nullptr ? std::vector<float>{}
                          : std::vector<float>{found->floats().begin(), found->floats().end()};
}

std::string NodeImport::text(const std::string& attribute, const std::string& otherwise) const {
  const AttributeProto* found = find(attribute, AttributeProto::STRING);
  return found == nullptr ? otherwise : found->s();
}

std::vector<std::string> NodeImport::texts(const std::string& attribute) const {
  const AttributeProto* found = find(attribute, AttributeProto::STRINGS);
  return found == nullptr ? std::vector<std::string>{}
                          : std::vector<std::string>{found->strings().begin(), found->strings().end()};
}

Tensor NodeImport::tensor(const std::string& attribute) {
  if (has(attribute) && find(attribute)->has_sparse_tensor())
    return graph_.model.tensors.take(*find(attribute)->mutable_sparse_tensor());
  require(find(attribute, AttributeProto::TENSOR) != nullptr, "{} is missing, expected a tensor", attribute);
  graph_.state_type(output_name_, find(attribute)->t().data_type());
  return graph_.model.tensors.take(*find(attribute)->mutable_t());
}

Shape NodeImport::integers(const std::string& attribute, int input_index) const {
  if (const AttributeProto* found = find(attribute, AttributeProto::INTS))
    return {found->ints().begin(), found->ints().end()};
  if (input_index < 0 || !has_input(input_index)) return {};
  const std::optional<Tensor> known = contents(input_index);
  if (!known)
    fail(ErrorKind::Model, "its {} '{}' are computed in the run, expected a constant", attribute,
         proto_.input(input_index));
  const Tensor values = known->cast(DType::I64);
  return {values.values<std::int64_t>().begin(), values.values<std::int64_t>().end()};
}

std::vector<int> NodeImport::small_integers(const std::string& attribute, int input_index) const {
  std::vector<int> values;
  for (const std::int64_t value : integers(attribute, input_index))
    values.push_back(to_int(attribute, value));
  return values;
}

Value NodeImport::integers_value(const std::string& attribute, int input_index) {
  return has(attribute) ? builder().integers(integers(attribute)) : optional_input(input_index);
}

int NodeImport::axis(int otherwise) const {
  const int given = small_integer("axis", otherwise);
  require(given >= -rank(0) && given < rank(0), "found axis {}, expected {} to {}", given, -rank(0),
          rank(0) - 1);
  return given < 0 ? given + rank(0) : given;
}

onnx::GraphProto NodeImport::graph(const std::string& attribute) const {
  require(find(attribute, AttributeProto::GRAPH) != nullptr, "{} is missing, expected a graph", attribute);
  return find(attribute)->g();
}

}  // namespace clarinet::importer
