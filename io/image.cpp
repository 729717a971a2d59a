#include <stb_image_resize.h>
#include <stb_image_write.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"

#include "base/image_input.hpp"
#include "clarinet/io.hpp"

namespace clarinet {
namespace {

Tensor scaled_middle(const Tensor& image, const Fit& fit) {
  const std::int64_t height = fit.height;
  const std::int64_t width = fit.width;
  const auto source_height = static_cast<double>(image.shape()[0]);
  const auto source_width = static_cast<double>(image.shape()[1]);
  if (image.shape() == Shape{height, width, colours} && fit.step == 1) return image;
  const auto top = static_cast<float>(fit.top / source_height);
  const auto left = static_cast<float>(fit.left / source_width);
  Tensor result{DType::U8, {height, width, colours}};
  if (stbir_resize_region(image.data(), static_cast<int>(source_width), static_cast<int>(source_height), 0,
                          result.data(), static_cast<int>(width), static_cast<int>(height), 0,
                          STBIR_TYPE_UINT8, colours, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                          STBIR_EDGE_CLAMP, STBIR_FILTER_CATMULLROM, STBIR_FILTER_CATMULLROM,
                          STBIR_COLORSPACE_LINEAR, nullptr, left, top, 1 - left, 1 - top) == 0) {
    fail(ErrorKind::Input, "the host has no memory to scale an image to {}x{}", width, height);
  }
  return result;
}

void check_image(const Tensor& image) {
  if (image.dtype() != DType::U8 || image.shape().size() != 3 || image.shape()[2] != colours ||
      image.size() == 0) {
    fail(ErrorKind::Input, "the image is {} {}, expected u8 [height,width,3]", to_string(image.dtype()),
         to_string(image.shape()));
  }
}

}  // namespace

std::string to_png(const Tensor& image) {
  check_image(image);
  const Tensor dense = image.in_format(Format::Bfyx);
  std::string file;
  const auto append = [](void* text, void* data, int size) {
    static_cast<std::string*>(text)->append(static_cast<char*>(data), size);
  };
  if (stbi_write_png_to_func(append, &file, static_cast<int>(dense.shape()[1]),
                             static_cast<int>(dense.shape()[0]), colours, dense.data(), 0) == 0) {
    fail(ErrorKind::File, "the host has no memory to encode an image of {}", to_string(image.shape()));
  }
  return file;
}

Fit fit_of(const Tensor& image, const TensorInfo& input) {
  check_image(image);
  const ImageInput wanted{input};
  const auto side = [&](std::int64_t asked, std::size_t axis, std::int64_t own) {
    return asked > 0 || input.shape[axis].name.empty() ? asked : own;
  };
  const std::int64_t height = side(wanted.height, wanted.y_axis, image.shape()[0]);
  const std::int64_t width = side(wanted.width, wanted.x_axis, image.shape()[1]);
  if (height * width > most_pixels || height * width == 0) {
    fail(ErrorKind::Input, "input '{}' needs an image of {}x{}, expected 1 to {} pixels", input.name, width,
         height, most_pixels);
  }
  const auto [rows, columns, source_rows, source_columns] =
      std::array{static_cast<double>(height), static_cast<double>(width),
                 static_cast<double>(image.shape()[0]), static_cast<double>(image.shape()[1])};
  // The middle of the image, in the input's proportions.
  const double step = wanted.crop_fraction * std::min(source_rows / rows, source_columns / columns);
  return {height, width, std::max(0.0, source_columns - step * columns) / 2,
          std::max(0.0, source_rows - step * rows) / 2, step};
}

Tensor fit_image(const Tensor& image, const TensorInfo& input) {
  const Fit fit = fit_of(image, input);
  return scaled_middle(image.in_format(Format::Bfyx), fit);
}

Tensor preprocess(const Tensor& image, const TensorInfo& input) {
  const Tensor scaled = fit_image(image, input);
  const ImageInput wanted{input};
  Shape shape(input.shape.size(), 1);
  shape[wanted.channel_axis] = wanted.channels;
  shape[wanted.y_axis] = scaled.shape()[0];
  shape[wanted.x_axis] = scaled.shape()[1];

  Tensor result{DType::F32, shape};
  const std::span<const std::uint8_t> pixels = scaled.values<std::uint8_t>();
  const std::int64_t pitch = result.pitches()[wanted.x_axis];
  for (int channel = 0; channel < wanted.channels; ++channel) {
    std::array<float, 256> of_level{};
    for (float level = 0; float& value : of_level) {
      value =
          input.dtype == DType::U8 ? level : (level / 255 - wanted.mean[channel]) / wanted.deviation[channel];
      ++level;
    }
    float* values = result.values<float>().data() + channel * result.pitches()[wanted.channel_axis];
    for (std::int64_t pixel = 0; pixel < scaled.size() / colours; ++pixel) {
      const std::uint8_t* colour = &pixels[colours * pixel];
      values[pixel * pitch] =
          of_level[wanted.channels == 1
                       ? std::lround(std::inner_product(colour, colour + colours, grey_weights.begin(), 0.0F))
                       : colour[channel]];
    }
  }
  return result.cast(input.dtype);
}

}  // namespace clarinet
