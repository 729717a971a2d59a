#pragma once

#include "tools/run_model/arguments.hpp"

namespace clarinet::tools {

/// The sizes of "1x3x224x224", or of "" for a scalar. Empty if the text is not of that form.
std::optional<Shape> parse_shape(std::string_view text);

/// Every name that -i and --shape may be giving a value.
std::vector<std::string> names_fed(const Arguments& arguments);

/// The files and folders that -i names.
std::vector<std::string> input_paths(const Arguments& arguments, const std::vector<TensorInfo>& declared);

/// The tensors that -i and --shape give. With --bench, an input of fixed shape needs neither.
TensorMap gather_inputs(const Arguments& arguments, const std::vector<TensorInfo>& declared);

/// The folder of images that -i names for the model's only input, if it does.
std::optional<std::filesystem::path> folder_of(const Arguments& arguments, const Model& model);

/// For --draw: the first image among the inputs, as the model sees it.
Tensor canvas_of(const Arguments& arguments, const Model& model);

}  // namespace clarinet::tools
