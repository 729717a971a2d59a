#pragma once

#include <filesystem>

#include "clarinet/model.hpp"
#include "clarinet/tensor.hpp"

// Files of tensors and photos, and reading a classifier's output. Link clarinet::io.
namespace clarinet {

/// Any version, order and endianness. float64 becomes f32; int16, uint16 and uint32 become the next wider
/// type.
Tensor load_npy(const std::filesystem::path& path);
/// The contents of a .npy file, in logical order.
std::string to_npy(const Tensor& tensor);

/// A JPEG or PNG as u8 [height, width, 3] in RGB, turned upright as its EXIF data says.
Tensor load_image(const std::filesystem::path& path);

/// Makes an image into the given input, as its preprocessing says. Without one, the image is scaled to cover
/// the input's fixed size, if it has one, and a float input gets values from 0 to 1.
Tensor preprocess(const Tensor& image, const TensorInfo& input);

/// A .npy file or an image as the given input. Numbers change to the input's type if that is of the same kind
/// and holds them all.
Tensor load_input(const std::filesystem::path& path, const TensorInfo& input);

struct ClassScore {
  int index = 0;
  double probability = 0;
};

/// The likeliest classes in one image's scores, which may be logits or probabilities.
std::vector<ClassScore> top_classes(const Tensor& scores, int count);

}  // namespace clarinet
