#include <libexif/exif-data.h>
#include <stb_image.h>
#include <stb_image_resize.h>
#include <stb_image_write.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "base/image_input.hpp"
#include "base/text.hpp"
#include "clarinet/io.hpp"

namespace clarinet {
namespace {

constexpr std::int64_t most_pixels = std::int64_t{1} << 28;

/// From 1, upright, to 8.
int exif_orientation(const unsigned char* file, int size) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif{exif_data_new_from_data(file, size),
                                                            exif_data_unref};
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Tensor upright(const std::shared_ptr<std::byte>& pixels, std::int64_t height, std::int64_t width,
               int orientation) {
  Shape shape{height, width, colours};
  Shape pitches{width * colours, colours, 1};
  std::int64_t offset = 0;
  const auto flip = [&](int axis) {
    offset += (shape[axis] - 1) * pitches[axis];
    pitches[axis] = -pitches[axis];
  };
  if (orientation >= 5) {
    std::swap(shape[0], shape[1]);
    std::swap(pitches[0], pitches[1]);
  }
  if (orientation % 4 == 2 || orientation % 4 == 3) flip(1);
  if (orientation % 4 == 3 || orientation % 4 == 0) flip(0);
  return Tensor{DType::U8, shape, pitches, offset, pixels}.in_format(Format::Bfyx);
}

Tensor decode(const Bytes& file) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data.get());
  const auto size = static_cast<int>(file.size);
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, nullptr) == 0) {
    fail(ErrorKind::File, "found the start {}, expected a JPEG, a PNG or a .npy file",
         quoted_bytes(file.text().substr(0, 8)));
  }
  if (std::int64_t{width} * height > most_pixels) {
    fail(ErrorKind::File, "the image is {}x{}, expected at most {} pixels", width, height, most_pixels);
  }
  unsigned char* pixels = stbi_load_from_memory(bytes, size, &width, &height, nullptr, colours);
  if (pixels == nullptr)
    fail(ErrorKind::File, "found a damaged image ({}), expected a whole one: copy or download it again",
         stbi_failure_reason());
  return upright({reinterpret_cast<std::byte*>(pixels), stbi_image_free}, height, width,
                 exif_orientation(bytes, size));
}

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

Tensor load_image(const std::filesystem::path& path) {
  return with_context(path.string(), [&] { return decode(read_file(path)); });
}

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
