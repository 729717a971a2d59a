// The image pipeline on the host, for programs that feed a model's own input.
#include <stb_image_write.h>

#include <cmath>

#include "base/fail.hpp"
#include "base/resample.hpp"
#include "io/image_batch.hpp"

namespace clarinet {
namespace {

FittedImage fitted_to(const Tensor& image, const ImageInput& wanted) {
  check_image(image);
  return fit_sizes(wanted.steps, image.shape()[0], image.shape()[1]);
}

/// The same elements with the axes in another order.
Tensor transposed(const Tensor& tensor, const std::vector<std::size_t>& order) {
  Shape shape;
  Shape pitches;
  for (const std::size_t axis : order) {
    shape.push_back(tensor.shape()[axis]);
    pitches.push_back(tensor.pitches()[axis]);
  }
  return Tensor{tensor.dtype(), shape, pitches, 0, {std::shared_ptr<void>{}, tensor.data()}}.clone();
}

Tensor levels_of(const Tensor& image, const ImageInput& wanted, const schema::FitImagesDef& how) {
  const FittedImage fitted = fitted_to(image, wanted);
  return resample(image.in_format(Format::Bfyx).values<std::uint8_t>().data(), fitted, how);
}

}  // namespace

void check_image(const Tensor& image) {
  if (image.dtype() != DType::U8 || image.shape().size() != 3 || image.shape()[2] != colours ||
      image.size() == 0) {
    fail(ErrorKind::Input, "the image is {} {}, expected u8 [height,width,3]", to_string(image.dtype()),
         to_string(image.shape()));
  }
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
  const auto [height, width, place] = fitted_to(image, ImageInput{input});
  return {height,
          width,
          0.0 - place.origin[0] * place.scale[0],
          0.0 - place.origin[1] * place.scale[1],
          place.scale[0],
          place.scale[1]};
}

Tensor fit_image(const Tensor& image, const TensorInfo& input) {
  const ImageInput wanted{input};
  schema::FitImagesDef how = resampling_for(wanted);
  how.reverses = how.grey = false;
  return transposed(levels_of(image, wanted, how).cast(DType::U8), {1, 2, 0});
}

Tensor preprocess(const Tensor& image, const TensorInfo& input) {
  const ImageInput wanted{input};
  Tensor levels = levels_of(image, wanted, resampling_for(wanted));
  for (int channel = 0; channel < wanted.channels && is_float(input.dtype); ++channel) {
    for (float& level : levels.cropped(0, channel, 1).values<float>())
      level = (level / 255 - wanted.steps.mean[channel]) / wanted.steps.deviation[channel];
  }
  if (wanted.channel_axis > wanted.x_axis) levels = transposed(levels, {1, 2, 0});
  Shape shape = levels.shape();
  shape.insert(shape.begin(), input.shape.size() - 3, 1);
  return levels.reshaped(shape).cast(input.dtype);
}

}  // namespace clarinet
