#include "onnx/node_import.hpp"

#include <algorithm>
#include <cmath>

namespace clarinet::importer {
namespace {

using onnx::AttributeProto;

int to_int(const std::string& attribute, std::int64_t value) {
  require(std::in_range<int>(value), "{} holds {}, expected a 32-bit number", attribute, value);
  return static_cast<int>(value);
}

}  // namespace

Expression Expression::operator()(schema::Function function, float alpha, float beta) const {
  return node->add(schema::ElementwiseDef{.function = function, .alpha = alpha, .beta = beta}, {*this});
}

Expression apply(schema::Function function, const Operand& a, const Operand& b) {
  const Expression& given = a.value.node != nullptr ? a.value : b.value;
  const auto value_of = [&](const Operand& side) {
    if (side.value.node != nullptr) return side.value;
    // A half would round a factor such as a third.
    const bool is_half = given.node->builder().info(given).dtype == DType::F16 && &side == &b;
    return is_half ? given.node->constant(Tensor::of<float>({}, {static_cast<float>(side.number)}))
                   : given.node->number(side.number, given);
  };
  return given.node->add(function, {value_of(a), value_of(b)});
}

NodeImport::NodeImport(GraphImport& graph, onnx::NodeProto& proto)
    : graph_{graph}, proto_{proto}, name_{proto.name().empty() ? output_name() : proto.name()} {}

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
  graph_.state_type(output_name(), find(attribute)->t().data_type());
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

Expression NodeImport::number(double value, const Value& like) {
  Tensor tensor{builder().info(like).dtype, {}};
  tensor.set_real(0, value);
  return with(builder().constant(tensor));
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

Expression NodeImport::as(DType dtype, const Value& value) {
  return builder().info(value).dtype == dtype ? with(value) : add(schema::CastDef{.to = dtype}, {value});
}

Expression NodeImport::exactly_as(DType dtype, const Value& value) {
  const DType from = builder().info(value).dtype;
  const bool may_round =
      is_float(from) != is_float(dtype) && clarinet::size_of(from) >= 4 && clarinet::size_of(dtype) >= 4;
  return may_round ? add(schema::CastDef{.to = dtype, .exact = true}, {value}) : as(dtype, value);
}

Expression NodeImport::move_axis(const Value& value, int from, int to) {
  std::vector<int> order = axis_order(Format::Bfyx, builder().info(value).shape.size());
  const auto count = static_cast<int>(order.size());
  for (int* axis : {&from, &to}) {
    require(*axis >= -count && *axis < count, "found axis {}, expected {} to {}", *axis, -count, count - 1);
    *axis = (*axis + count) % count;
  }
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return from == to ? with(value) : transpose(value, order);
}

Expression NodeImport::iota(const Value& count, int trailing) {
  const Expression numbers = add(schema::IotaDef{}, {count});
  std::vector<int> added = axis_order(Format::Bfyx, 1 + trailing);
  return trailing == 0 ? numbers : unsqueeze(numbers, {added.begin() + 1, added.end()});
}

Expression NodeImport::slice(const Value& vector, std::int64_t start, std::int64_t end) {
  return add(schema::SliceDef{}, {vector, builder().integers({start}), builder().integers({end})});
}

}  // namespace clarinet::importer
