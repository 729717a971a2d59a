#include "base/image_input.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace clarinet {

namespace {

/// Whether a first axis that is free counts grey images, as in [N,28,28], and not colours.
bool starts_with_batch(const std::vector<Axis>& shape) {
  const std::string name = lower_case(shape[0].name);
  if (name.empty() || name == "c" || name.contains("channel")) return false;
  return name == "n" || name == "b" || name.contains("batch") ||
         (shape[1].name.empty() && shape[2].name.empty());
}

}  // namespace

const TensorInfo* image_input_among(const std::vector<TensorInfo>& inputs) {
  auto found =
      std::ranges::find_if(inputs, [](const TensorInfo& input) { return input.preprocessing.has_value(); });
  if (found == inputs.end()) {
    found = std::ranges::find_if(inputs, [](const TensorInfo& input) {
      return (input.shape.size() == 3 || input.shape.size() == 4) && !follows_from_image(input);
    });
  }
  return found == inputs.end() ? nullptr : &*found;
}

bool follows_from_image(const TensorInfo& input) {
  return (input.name == "pixel_mask" && input.shape.size() == 3) ||
         (input.name == "orig_target_sizes" && input.shape.size() == 2);
}

Preprocessing default_steps(Task task) {
  return {.fit = task == Task::Classification ? Fitting::Crop
                 : task == Task::Detection    ? Fitting::Letterbox
                                              : Fitting::Stretch,
          .filter = ImageFilter::Bilinear};
}

ImageInput::ImageInput(const TensorInfo& input)
    : channel_axis{input.shape.size() - 3}, y_axis{channel_axis + 1}, x_axis{channel_axis + 2} {
  const auto holds_colours = [&](std::size_t axis) {
    return input.shape[axis].size == 1 || input.shape[axis].size == colours;
  };
  const bool has_rank = input.shape.size() == 3 || input.shape.size() == 4;
  if (has_rank && !holds_colours(channel_axis) && holds_colours(x_axis))
    std::tie(y_axis, x_axis, channel_axis) = std::tuple{channel_axis, y_axis, x_axis};
  if (!has_rank || (!holds_colours(channel_axis) && input.shape[channel_axis].name.empty()) ||
      (!is_float(input.dtype) && input.dtype != DType::U8)) {
    fail(ErrorKind::Input, "found an image, but input '{}' is {} {}: expected a .npy file", input.name,
         to_string(input.dtype), to_string(input.shape));
  }
  if (input.shape[channel_axis].size == 1 ||
      (input.shape.size() == 3 && starts_with_batch(input.shape) && channel_axis == 0))
    channels = 1;

  steps = input.preprocessing.value_or(Preprocessing{});
  for (auto [side, axis] : {std::pair{&steps.height, y_axis}, std::pair{&steps.width, x_axis}}) {
    if (!input.shape[axis].name.empty()) continue;
    require(input.shape[axis].size > 0, "input '{}' needs an image of {}x{}, expected at least one pixel",
            input.name, input.shape[x_axis].size, input.shape[y_axis].size);
    require(*side == 0 || *side == input.shape[axis].size,
            "the size for images is {}x{}, expected that of input '{}', {}", steps.width, steps.height,
            input.name, to_string(input.shape));
    *side = static_cast<int>(input.shape[axis].size);
    steps.multiple = 0;
    if (steps.fit > Fitting::Stretch) steps.fit = Fitting::Stretch;
  }
  if (steps.fit > Fitting::Stretch && steps.height == 0) steps.fit = Fitting::Stretch;
  steps.fit = steps.fit.value_or(Fitting::Cover);
  steps.filter = steps.filter.value_or(ImageFilter::Bicubic);
  steps.antialias = steps.antialias.value_or(true);
  for (auto [values, otherwise] : {std::pair{&steps.mean, 0.0F}, std::pair{&steps.deviation, 1.0F}})
    values->resize(channels, values->empty() ? otherwise : float{values->front()});
}

}  // namespace clarinet
