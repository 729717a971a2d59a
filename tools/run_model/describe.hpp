#pragma once

#include "clarinet/compile.hpp"

namespace clarinet::tools {

/// A JSON array with one node on each line.
std::string describe_as_json(const CompiledModel& model);

std::string describe_for_graphviz(const CompiledModel& model);

}  // namespace clarinet::tools
