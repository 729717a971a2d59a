#include "runtime/format/reflection.hpp"

#include <flatbuffers/idl.h>
#include <flatbuffers/minireflect.h>
#include <fmt/ranges.h>

#include <cmath>

#include <cstring>

#include "base/model_limits.hpp"
#include "clarinet/schema_text.hpp"
#include "runtime/format/contents.hpp"

namespace clarinet::runtime {
namespace {

namespace fb = flatbuffers;

const std::uint8_t* address_of(const void* table) { return static_cast<const std::uint8_t*>(table); }

struct EnumChecker : fb::IterationVisitor {
  void Field(std::size_t /*field*/, std::size_t /*set*/, fb::ElementaryType type, bool /*is_vector*/,
             const fb::TypeTable* type_table, const char* name, const std::uint8_t* value) override {
    const bool is_enum = type == fb::ET_UTYPE || (type == fb::ET_UCHAR && type_table != nullptr);
    if (!is_enum || value == nullptr || *value < type_table->num_elems) return;
    if (type == fb::ET_UTYPE)
      fail(ErrorKind::Model, "found operator number {}, expected 1 to {}", *value, type_table->num_elems - 1);
    fail(ErrorKind::Model, "{} has the value {}, expected one of {}", name, *value,
         fmt::join(type_table->names, type_table->names + type_table->num_elems, ", "));
  }
};

class JsonPrinter : public fb::ToStringVisitor {
 public:
  JsonPrinter() : ToStringVisitor{"\n", true, "  ", false} {}

  void Float(float value) override { number(value); }
  void Double(double value) override { number(value); }
  void String(const fb::String* text) override {
    fb::EscapeString(text->c_str(), text->size(), &s, true, true);
  }

 private:
  /// JSON has no word for infinity or NaN, and the parser takes them as strings.
  template <class T>
  void number(T value) {
    s += std::isfinite(value) ? fmt::format("{}", value) : fmt::format("\"{}\"", value);
  }
};

std::string print(const void* table, const fb::TypeTable* type) {
  JsonPrinter printer;
  fb::IterateObject(address_of(table), type, &printer);
  return std::move(printer.s);
}

const fb::Parser& parsed_schema() {
  static const auto parser = [] {
    auto result = std::make_unique<fb::Parser>();
    require(result->Parse(schema_text), "the schema is damaged: {}", result->error_);
    return result;
  }();
  return *parser;
}

/// By the last mark on the fields or values up to `last`.
template <class Member>
std::uint32_t version_up_to(const std::vector<Member*>& members, const Member* last) {
  std::uint32_t version = 1;
  for (const Member* member : members) {
    constexpr std::string_view mark = " Since format ";
    if (!member->doc_comment.empty() && member->doc_comment[0].starts_with(mark))
      version = std::stoul(member->doc_comment[0].substr(mark.size()));
    if (member == last) break;
  }
  return version;
}

std::uint32_t version_of_value(const fb::EnumDef& values, int value) {
  return version_up_to(values.Vals(), values.ReverseLookup(value));
}

/// `pack` writes only the fields that differ from their defaults.
template <class Pack>
std::uint32_t version_of_table(const fb::StructDef& type, const Pack& pack) {
  fb::FlatBufferBuilder builder{128};
  builder.Finish(pack(builder));
  const fb::Table& table = *fb::GetRoot<fb::Table>(builder.GetBufferPointer());
  std::uint32_t version = 1;
  for (const fb::FieldDef* field : type.fields.vec) {
    if (!table.CheckField(field->value.offset)) continue;
    version = std::max(version, version_up_to(type.fields.vec, field));
    const fb::EnumDef* values = field->value.type.enum_def;
    if (values != nullptr)
      version =
          std::max(version, version_of_value(*values, table.GetField<std::uint8_t>(field->value.offset, 0)));
  }
  return version;
}

}  // namespace

template <class Table>
void check_enums(const Table& table) {
  EnumChecker checker;
  fb::IterateObject(address_of(&table), Table::MiniReflectTypeTable(), &checker);
}

template void check_enums(const schema::Node&);
template void check_enums(const schema::Input&);
template void check_enums(const schema::Output&);
template void check_enums(const schema::Head&);

std::string to_json(const schema::Model& model) { return print(&model, schema::ModelTypeTable()) + "\n"; }

std::string attributes_to_json(const schema::OpUnion& op) {
  fb::FlatBufferBuilder builder;
  builder.ForceDefaults(true);
  builder.Finish(op.Pack(builder));
  const fb::TypeTable& ops = *schema::OpTypeTable();
  const fb::TypeTable* type = ops.type_refs[ops.type_codes[static_cast<int>(op.type)].sequence_ref]();
  return print(fb::GetRoot<std::uint8_t>(builder.GetBufferPointer()), type);
}

std::uint32_t version_of(const schema::OpUnion& op) {
  const fb::EnumDef& operators = *parsed_schema().enums_.Lookup("clarinet.schema.Op");
  const auto type = static_cast<int>(op.type);
  return std::max(version_of_value(operators, type),
                  version_of_table(*operators.ReverseLookup(type)->union_type.struct_def,
                                   [&](fb::FlatBufferBuilder& builder) { return op.Pack(builder); }));
}

std::uint32_t version_of(const schema::PreprocessingDef& steps) {
  return version_of_table(
      *parsed_schema().LookupStruct("clarinet.schema.Preprocessing"),
      [&](fb::FlatBufferBuilder& builder) { return schema::CreatePreprocessing(builder, &steps); });
}

std::uint32_t version_of(const schema::HeadDef& head) {
  schema::ModelDef model;
  model.head = std::make_unique<schema::HeadDef>(head);
  return version_of_table(*parsed_schema().root_struct_def_, [&](fb::FlatBufferBuilder& builder) {
    return schema::CreateModel(builder, &model);
  });
}

std::uint32_t version_of(Role role) {
  return version_of_value(*parsed_schema().enums_.Lookup("clarinet.schema.Role"), static_cast<int>(role));
}

Bytes parse_json(const char* text) {
  // Each node has this key, and counting it is far quicker than parsing.
  std::size_t nodes = 0;
  for (const char* at = std::strstr(text, "op_type"); at != nullptr; at = std::strstr(at + 1, "op_type"))
    check_node_count(++nodes);
  fb::IDLOptions options;
  options.allow_non_utf8 = true;
  // Otherwise -0.0 is taken for a default of 0.0 and dropped.
  options.force_defaults = true;
  fb::Parser parser{options};
  if (!parser.Parse(schema_text) || !parser.ParseJson(text)) {
    fail(ErrorKind::Model, "expected a model as JSON, but at {}", parser.error_);
  }
  return bytes_of(parser.builder_);
}

}  // namespace clarinet::runtime
