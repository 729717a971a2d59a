#pragma once

#include "base/files.hpp"
#include "tools/run_model/arguments.hpp"

namespace clarinet::tools {

/// Runs the model on each image below a folder. One that fails is reported, and this throws once the others
/// are done and their results are written. A run that is stopped keeps the results that it has.
void run_on_folder(const std::filesystem::path& folder, const Arguments& arguments, const Model& model,
                   FileUses& uses, const std::function<CompiledModel()>& compiled);

}  // namespace clarinet::tools
