#pragma once

#include <list>

#include "base/files.hpp"
#include "clarinet/session.hpp"

namespace clarinet::tools {

/// One line for each output, then the likeliest classes or the detections.
void print_summary(const Model& model, const TensorMap& outputs);

/// Throws if a file that stage_outputs() would write has another use, or cannot be written.
void claim_outputs(const std::filesystem::path& folder, const Model& model, FileUses& files);

/// Writes each output as a .npy file, which takes its name only when committed.
void stage_outputs(const std::filesystem::path& folder, const TensorMap& outputs,
                   std::list<PendingFile>& files);

}  // namespace clarinet::tools
