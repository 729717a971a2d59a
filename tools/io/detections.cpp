#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "clarinet/io.hpp"

namespace clarinet {
namespace {

const TensorInfo* with_role(const Model& model, Role role) {
  const auto found = std::ranges::find(model.outputs(), role, &TensorInfo::role);
  return found == model.outputs().end() ? nullptr : &*found;
}

/// A mask's value at a point, given as fractions of its sides.
double probability_at(const Tensor& mask, double across, double down) {
  const double x = across * static_cast<double>(mask.shape()[1]) - 0.5;
  const double y = down * static_cast<double>(mask.shape()[0]) - 0.5;
  const auto at = [&](double row, double column) {
    const auto index = [&](double place, int axis) {
      return std::clamp<std::int64_t>(std::llround(std::floor(place)), 0, mask.shape()[axis] - 1);
    };
    return mask.real(index(row, 0) * mask.shape()[1] + index(column, 1));
  };
  const double right = x - std::floor(x);
  return std::lerp(std::lerp(at(y, x), at(y, x + 1), right), std::lerp(at(y + 1, x), at(y + 1, x + 1), right),
                   y - std::floor(y));
}

}  // namespace

bool is_detector(const Model& model) {
  return std::ranges::all_of(std::array{Role::Boxes, Role::Labels, Role::Scores},
                             [&](Role role) { return with_role(model, role) != nullptr; });
}

std::vector<Detection> detections_of(const Model& model, const TensorMap& outputs) {
  require(is_detector(model),
          "found no outputs with the roles of boxes, labels and scores, expected a detector");
  for (const TensorInfo& info : model.outputs()) {
    if (info.role != Role::None && !outputs.contains(info.name))
      fail(ErrorKind::Input, "output '{}' is missing, expected all of a run's", info.name);
  }
  const std::int64_t count = outputs.at(with_role(model, Role::Scores)->name).size();
  const auto output = [&](Role role) -> const Tensor* {
    const TensorInfo* info = with_role(model, role);
    if (info == nullptr) return nullptr;
    const Tensor& tensor = outputs.at(info->name);
    const Shape& shape = tensor.shape();
    const bool fits = role == Role::Masks
                          ? shape.size() >= 3 &&
                                tensor.size() == count * shape.back() * shape[shape.size() - 2] &&
                                shape[0] == count
                          : tensor.size() == count * (role == Role::Boxes ? 4 : 1);
    require(fits, "output '{}' has the shape {}, expected one row for each of the {} scores", info->name,
            to_string(shape), count);
    return &tensor;
  };
  const auto [boxes, labels, scores, images, masks] =
      std::array{output(Role::Boxes), output(Role::Labels), output(Role::Scores), output(Role::Images),
                 output(Role::Masks)};
  std::vector<Detection> detections(count);
  for (std::int64_t i = 0; i < count; ++i) {
    Detection& detection = detections[i];
    for (int corner = 0; corner < 4; ++corner)
      detection.box[corner] = static_cast<float>(boxes->real(4 * i + corner));
    detection.label = labels->integer(i);
    detection.score = static_cast<float>(scores->real(i));
    if (images != nullptr) detection.image = images->integer(i);
    if (masks != nullptr)
      detection.mask = masks->cropped(0, i, 1).reshaped({masks->shape().end() - 2, masks->shape().end()});
  }
  return detections;
}

bool covers(const Detection& detection, std::int64_t height, std::int64_t width, double x, double y) {
  const bool is_pasted = detection.mask.shape() == Shape{height, width};
  const std::array<float, 4> over =
      is_pasted ? std::array<float, 4>{0, 0, static_cast<float>(width), static_cast<float>(height)}
                : detection.box;
  const double across = (x - over[0]) / (over[2] - over[0]);
  const double down = (y - over[1]) / (over[3] - over[1]);
  return detection.mask.size() > 0 && across >= 0 && across <= 1 && down >= 0 && down <= 1 &&
         probability_at(detection.mask, across, down) > 0.5;
}

std::string class_name(const Model& model, std::int64_t label) {
  return label >= 0 && label < std::ssize(model.class_names()) ? model.class_names()[label]
                                                               : std::to_string(label);
}

}  // namespace clarinet
