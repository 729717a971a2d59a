#pragma once

#include "base/image_input.hpp"
#include "clarinet/model_generated.h"
#include "clarinet/tensor.hpp"

// FitImages on the host: its reference, and what preprocess() runs.
namespace CLARINET_API clarinet {

schema::FitImagesDef resampling_for(const ImageInput& input);

/// The filter at a distance in pixels. Pillow's cubic, which is the antialiased one, is softer than OpenCV's
/// and PyTorch's.
float filter_at(ImageFilter filter, bool antialias, float distance);

/// From dense pixels of the place's size, to f32 [3 or 1, height, width].
Tensor resample(const std::uint8_t* pixels, const FittedImage& fitted, const schema::FitImagesDef& how);

}  // namespace CLARINET_API clarinet
