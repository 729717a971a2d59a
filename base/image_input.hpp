#pragma once

#include <array>

#include "clarinet/model.hpp"

namespace CLARINET_API clarinet {

inline constexpr std::int64_t most_pixels = std::int64_t{1} << 28;
inline constexpr int colours = 3;
/// Those of ITU-R 601, as in Pillow and OpenCV.
inline constexpr std::array<float, colours> grey_weights{0.299F, 0.587F, 0.114F};

/// What a model's input asks of an image.
struct ImageInput {
  /// Throws if the input takes no image.
  explicit ImageInput(const TensorInfo& input);

  std::size_t channel_axis;
  std::size_t y_axis;
  std::size_t x_axis;
  int channels = colours;
  /// 0 if any will do.
  std::int64_t height = 0;
  std::int64_t width = 0;
  float crop_fraction = 1;
  /// For each channel.
  std::vector<float> mean;
  std::vector<float> deviation;
};

}  // namespace CLARINET_API clarinet
