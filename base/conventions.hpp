#pragma once

#include "clarinet/builder.hpp"
#include "clarinet/heads.hpp"

// How the importer tells vision/ what a model's maker has said of it.
namespace CLARINET_API clarinet {

struct Conventions {
  std::optional<schema::HeadDef> head = std::nullopt;
  std::optional<Preprocessing> preprocessing = std::nullopt;
  std::vector<std::string> class_names = {};
};

/// Those of the family that one of known_heads names. Throws if these are not its outputs.
Conventions conventions_of(const std::string& head, const std::vector<TensorInfo>& outputs);

/// Stands for a description that is unknown or contradicts the model. Only a photo is then refused.
inline Conventions unusable(std::string problem) { return {schema::HeadDef{.problem = std::move(problem)}}; }

/// Throws if the model's description is such a one.
void check_description(const Model& model);

void describe(Builder& builder, Conventions maker, const Description& user);

}  // namespace CLARINET_API clarinet
