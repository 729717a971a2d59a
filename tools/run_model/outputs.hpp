#pragma once

#include <list>

#include "base/files.hpp"
#include "clarinet/session.hpp"

namespace clarinet::tools {

/// One line for each output, then the likeliest classes or the detections.
void print_summary(const Model& model, const TensorMap& outputs);

/// A file name that no other output's is, and that stays inside its folder whatever the output is called.
std::string file_name_for(const std::string& output, std::size_t index);

/// Writes each output as a .npy file, which takes its name only when committed.
void stage_outputs(const std::filesystem::path& folder, const TensorMap& outputs,
                   std::list<PendingFile>& files);

}  // namespace clarinet::tools
