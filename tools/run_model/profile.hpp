#pragma once

#include "clarinet/session.hpp"

namespace clarinet::tools {

/// The launches of one warm run.
std::vector<LaunchTime> profile_of(const CompiledModel& model, SessionOptions options,
                                   const TensorMap& inputs);

void print_costliest(std::vector<LaunchTime> launches);

/// JSON in the Trace Event Format, with a track for each queue.
std::string trace_of(const std::vector<LaunchTime>& launches);

}  // namespace clarinet::tools
