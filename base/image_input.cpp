#include "base/image_input.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"

namespace clarinet {

namespace {

/// Whether a first axis that is free counts grey images, as in [N,28,28], and not colours.
bool starts_with_batch(const std::vector<Axis>& shape) {
  const std::string name = lower_case(shape[0].name);
  if (name.empty() || name == "c" || name.find("channel") != std::string::npos) return false;
  return name == "n" || name == "b" || name.find("batch") != std::string::npos ||
         (shape[1].name.empty() && shape[2].name.empty());
}

}  // namespace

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

  const Preprocessing steps = input.preprocessing.value_or(Preprocessing{});
  const auto size = [](int stated, const Axis& axis) {
    return stated > 0 ? stated : axis.name.empty() ? axis.size : 0;
  };
  height = size(steps.height, input.shape[y_axis]);
  width = size(steps.width, input.shape[x_axis]);
  crop_fraction = steps.crop_fraction;
  for (int channel = 0; channel < channels; ++channel) {
    mean.push_back(steps.mean.empty() ? 0 : steps.mean[channel % steps.mean.size()]);
    deviation.push_back(steps.deviation.empty() ? 1 : steps.deviation[channel % steps.deviation.size()]);
  }
}

}  // namespace clarinet
