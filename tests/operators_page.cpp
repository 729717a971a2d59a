// Prints docs/operators.md, from the schema, the registry and the importer's converters.
#include <flatbuffers/idl.h>
#include <fmt/ranges.h>

#include "clarinet/onnx.hpp"
#include "clarinet/schema_text.hpp"
#include "ops/core/op.hpp"

namespace {

using namespace clarinet;

constexpr const char* introduction = R"(# Operators

`build/bin/operators_page` writes this page. In ONNX's domain `clarinet` an enumeration's value is written in snake case;
in C++ and JSON it is written as here. [Detection](detection.md) gives the detection operators' arithmetic.
)";

std::string type_of(const flatbuffers::FieldDef& field) {
  const flatbuffers::Type& type = field.value.type;
  if (type.enum_def != nullptr) {
    std::vector<std::string> names;
    for (const flatbuffers::EnumVal* value : type.enum_def->Vals()) names.push_back(value->name);
    return fmt::format("{}", fmt::join(names, ", "));
  }
  if (IsVector(type)) return IsFloat(type.element) ? "floats" : "integers";
  if (IsBool(type.base_type)) return "0 or 1";
  return IsFloat(type.base_type) ? "float" : "integer";
}

std::string default_of(const flatbuffers::FieldDef& field) {
  if (IsVector(field.value.type) || field.IsScalarOptional()) return "";
  const flatbuffers::EnumDef* enumeration = field.value.type.enum_def;
  return enumeration != nullptr ? enumeration->FindByValue(field.value.constant)->name : field.value.constant;
}

void print_operator(const flatbuffers::StructDef& table, const ops::OpDef& definition) {
  fmt::print("\n## {}\n\n", table.name);
  for (const std::string& line : table.doc_comment) fmt::print("{}\n", line.substr(1));
  std::vector<std::string> ways;
  if (definition.view != nullptr) ways.emplace_back("a view");
  if (definition.reads_shapes_only || definition.ends_segment) ways.emplace_back("the host's work");
  for (const ops::KernelFamily& family : definition.kernels) ways.push_back("`" + family.name + "`");
  if (!ways.empty()) fmt::print("Runs as: {}.\n", fmt::join(ways, ", "));
  if (!table.fields.vec.empty()) fmt::print("\n| attribute | values | default | |\n|---|---|---|---|\n");
  for (const flatbuffers::FieldDef* field : table.fields.vec) {
    fmt::print("| `{}` | {} | {} |{} |\n", field->name, type_of(*field), default_of(*field),
               fmt::join(field->doc_comment, ""));
  }
}

}  // namespace

int main() {
  flatbuffers::Parser parser;
  if (!parser.Parse(schema_text)) return 1;
  std::vector<std::string> accepted = onnx_operators();
  std::erase_if(accepted, [](const std::string& name) { return name.starts_with("clarinet."); });
  fmt::print("{}\nThe importer lowers these {} ONNX operators onto those below: {}.\n", introduction,
             accepted.size(), fmt::join(accepted, ", "));
  for (const schema::Op type : std::span{schema::EnumValuesOp()}.subspan(1)) {
    print_operator(*parser.structs_.Lookup(fmt::format("clarinet.schema.{}", EnumNameOp(type))),
                   ops::definition_of(type));
  }
}
