#pragma once

#include <string>

#include "base/files.hpp"
#include "clarinet/types.hpp"

// What is done the same way for every table of the schema.
namespace clarinet::runtime {

/// The verifier accepts any number as an enum's value. This does not.
template <class Table>
void check_enums(const Table& table);

/// JSON in which every float is exact. Flatbuffers' own printer keeps six decimals.
std::string to_json(const schema::Model& model);
std::string attributes_to_json(const schema::OpUnion& op);

Bytes parse_json(const char* text);

/// The oldest format that has all that the operator uses, by the schema's own marks.
std::uint32_t version_of(const schema::OpUnion& op);
std::uint32_t version_of(const schema::PreprocessingDef& steps);
std::uint32_t version_of(const schema::HeadDef& head);
std::uint32_t version_of(Role role);

}  // namespace clarinet::runtime
