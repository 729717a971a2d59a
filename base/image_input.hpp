#pragma once

#include <array>

#include "clarinet/model.hpp"

namespace CLARINET_API clarinet {

inline constexpr std::int64_t most_pixels = std::int64_t{1} << 28;
inline constexpr int colours = 3;
/// Those of ITU-R 601, as in Pillow and OpenCV.
inline constexpr std::array<float, colours> grey_weights{0.299F, 0.587F, 0.114F};

/// Throws if the steps' numbers are out of range or contradict each other.
void check_fit(const Preprocessing& steps);

/// What a model's input asks of an image.
struct ImageInput {
  /// Throws if the input takes no image.
  explicit ImageInput(const TensorInfo& input);

  std::size_t channel_axis;
  std::size_t y_axis;
  std::size_t x_axis;
  int channels = colours;
  /// Nothing is left out but a size of which any will do, and there is a mean and a deviation for each
  /// channel.
  Preprocessing steps;
};

/// The one with preprocessing, or else the first of rank 3 or 4. Null if there is none.
const TensorInfo* image_input_among(const std::vector<TensorInfo>& inputs);

/// Whether the steps for frames fill this input themselves, as they do DETR's mask of pixels.
bool follows_from_image(const TensorInfo& input);

/// For a model that states none.
Preprocessing default_steps(Task task);

/// A row of PlaceImage's result. Each array holds x, y, x and y, as a box does.
struct ImagePlace {
  static constexpr std::int64_t columns = 13;
  /// Images start at multiples of this many pixels, so that an f32 holds the start.
  static constexpr std::int64_t alignment = 256;

  /// Where the image's first corner lies in the model's input.
  std::array<float, 4> origin{};
  /// The image's pixels for one of the input's.
  std::array<float, 4> scale{1, 1, 1, 1};
  std::array<float, 4> size{};
  float start = 0;
};

struct FittedImage {
  /// Of the model's input.
  std::int64_t height = 0;
  std::int64_t width = 0;
  ImagePlace place;
};

FittedImage fit_sizes(const Preprocessing& steps, std::int64_t height, std::int64_t width);

}  // namespace CLARINET_API clarinet
