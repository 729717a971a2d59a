#pragma once

#include "tools/run_model/arguments.hpp"

namespace clarinet::tools {

/// Runs the model on each JPEG and PNG below a folder. One that fails is reported, and this throws once the
/// others are done and their results are written.
void run_on_folder(const std::filesystem::path& folder, const Arguments& arguments, const Model& model,
                   const std::function<CompiledModel()>& compiled);

}  // namespace clarinet::tools
