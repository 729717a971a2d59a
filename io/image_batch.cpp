#include "io/image_batch.hpp"

#include <bit>
#include <cmath>
#include <cstring>

namespace clarinet {
namespace {

/// Of the images of one run, unless it has only one.
constexpr std::int64_t most_batch_pixels = 20 << 20;

std::int64_t height_of(const FittedImage& image) { return std::llround(image.place.size[1]); }
std::int64_t width_of(const FittedImage& image) { return std::llround(image.place.size[0]); }
std::int64_t pixels_of(const FittedImage& image) { return height_of(image) * width_of(image); }
std::int64_t start_of(const FittedImage& image) {
  return std::llround(image.place.start) * ImagePlace::alignment;
}

/// Each length needs a plan, so there are eight for each power of two.
std::int64_t usual_length(std::int64_t pixels) {
  const auto step = std::max<std::int64_t>(
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(pixels))) / 8,
      ImagePlace::alignment);
  return (pixels + step - 1) / step * step;
}

/// YOLO's makers drop a detection whose mask has none of the input's pixels.
bool covers_nothing(const Detection& detection, const FittedImage& image) {
  if (detection.mask_role != Role::BoxedMaskLogits || !detection.mask_area) return false;
  const MaskArea area{detection, height_of(image), width_of(image)};
  const ImagePlace& place = image.place;
  const auto in_input = [&](int corner) {
    return std::llround(detection.box[corner] / place.scale[corner] + place.origin[corner]);
  };
  const auto in_image = [&](std::int64_t at, int axis) {
    return (static_cast<double>(at) + 0.5 - place.origin[axis]) * place.scale[axis];
  };
  for (std::int64_t y = std::max(in_input(1), 0LL); y < std::min<std::int64_t>(in_input(3), image.height);
       ++y) {
    for (std::int64_t x = std::max(in_input(0), 0LL); x < std::min<std::int64_t>(in_input(2), image.width);
         ++x) {
      if (area.covers(in_image(x, 0), in_image(y, 1))) return false;
    }
  }
  return true;
}

}  // namespace

void ImageBatch::clear() {
  places_.clear();
  held_.reset();
}

std::int64_t ImageBatch::end() const {
  constexpr std::int64_t step = ImagePlace::alignment;
  return places_.empty() ? 0
                         : (start_of(places_.back()) + pixels_of(places_.back()) + step - 1) / step * step;
}

bool ImageBatch::has_room_for(const FittedImage& image) const {
  const bool fits_input =
      model_.batch_is_fixed || (std::ssize(places_) + 1) * image.height * image.width <= most_input_pixels_;
  return places_.empty() ||
         (std::ssize(places_) < model_.batch && fits_input && end() + pixels_of(image) <= most_batch_pixels &&
          image.height == places_[0].height && image.width == places_[0].width);
}

Tensor ImageBatch::add(const FittedImage& image) {
  const std::int64_t start = end();
  if (const std::int64_t needed = usual_length(start + pixels_of(image)); needed * colours > memory_.size()) {
    const std::int64_t hoped =
        std::min(model_.batch * (pixels_of(image) + ImagePlace::alignment), most_batch_pixels);
    const Tensor larger{DType::U8, {std::max(needed, usual_length(hoped)), colours}};
    if (start > 0) std::memcpy(larger.data(), memory_.data(), start * colours);
    memory_ = larger;
  }
  const std::int64_t first = start / ImagePlace::alignment;
  places_.emplace_back(image).place.start = static_cast<float>(first);
  return memory_.cropped(0, start, pixels_of(image)).reshaped({height_of(image), width_of(image), colours});
}

void ImageBatch::hold(const FittedImage& image, const Tensor& pixels) {
  places_ = {image};
  held_ = pixels.reshaped({pixels_of(image), colours});
}

TensorMap ImageBatch::inputs() const {
  const Tensor places{DType::F32,
                      {model_.batch_is_fixed ? model_.batch : std::ssize(places_), ImagePlace::columns}};
  for (std::int64_t i = 0; i < places.shape()[0]; ++i) {
    const ImagePlace place = i < std::ssize(places_) ? places_[i].place : ImagePlace{};
    std::memcpy(&places.values<float>()[i * ImagePlace::columns], &place, sizeof(place));
  }
  TensorMap inputs{
      {PackedModel::places, places},
      {PackedModel::pixels,
       held_ ? *held_
             : memory_.cropped(0, 0, usual_length(start_of(places_.back()) + pixels_of(places_.back())))}};
  if (!model_.size_is_fixed)
    inputs[PackedModel::input_size] = {DType::U8, {places_[0].height, places_[0].width, 0}};
  return inputs;
}

Prediction ImageBatch::prediction(std::size_t index, const TensorMap& outputs) const {
  const FittedImage& image = places_[index];
  const std::vector<TensorInfo>& infos = model_.model.outputs();
  const auto number = static_cast<std::int64_t>(index);
  const std::int64_t batch = model_.batch_is_fixed ? model_.batch : std::ssize(places_);
  std::int64_t first = 0;
  std::int64_t count = 0;
  const auto images = std::ranges::find(infos, Role::Images, &TensorInfo::role);
  const Tensor owners = images == infos.end() ? Tensor{} : outputs.at(images->name);
  for (std::int64_t row = 0; row < owners.size(); ++row) {
    first += owners.integer(row) < number ? 1 : 0;
    count += owners.integer(row) == number ? 1 : 0;
  }
  Prediction prediction{height_of(image), width_of(image)};
  for (const TensorInfo& info : infos) {
    Tensor own = outputs.at(info.name);
    if (info.role == Role::ClassMap || info.role == Role::DepthMap)
      own = own.cropped(0, start_of(image), pixels_of(image)).reshaped({prediction.height, prediction.width});
    else if (info.role == Role::Images)
      own = {own.dtype(), {count}};
    else if (batch > 1 && info.role != Role::None)
      own = own.cropped(0, first, count);
    else if (batch > 1 && !own.shape().empty() && own.shape()[0] == batch)
      own = own.cropped(0, number, 1);
    prediction.outputs[info.name] = own;
  }
  if (is_detector(model_.model)) prediction.detections = detections_of(model_.model, prediction.outputs);
  std::erase_if(prediction.detections, [&](const Detection& each) { return covers_nothing(each, image); });
  return prediction;
}

}  // namespace clarinet
