#include <algorithm>

#include "base/fail.hpp"
#include "clarinet/io.hpp"

namespace clarinet {
namespace {

const TensorInfo* with_role(const Model& model, Role role) {
  const auto found = std::ranges::find(model.outputs(), role, &TensorInfo::role);
  return found == model.outputs().end() ? nullptr : &*found;
}

/// The two pixels of a mask's side that a point lies between, given as a fraction of that side.
struct Between {
  Between(double fraction, std::int64_t size) {
    const double place =
        std::clamp(fraction * static_cast<double>(size) - 0.5, 0.0, static_cast<double>(size - 1));
    first = static_cast<std::int64_t>(place);
    second = std::min(first + 1, size - 1);
    share = place - static_cast<double>(first);
  }

  double blend(double of_first, double of_second) const { return of_first + share * (of_second - of_first); }

  std::int64_t first;
  std::int64_t second;
  double share;
};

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

MaskArea::MaskArea(const Detection& detection, std::int64_t height, std::int64_t width)
    : mask_{detection.mask.cast(DType::F32)}, over_{detection.box} {
  if (mask_.shape() == Shape{height, width})
    over_ = {0, 0, static_cast<float>(width), static_cast<float>(height)};
}

bool MaskArea::covers(double x, double y) const {
  const double across = (x - over_[0]) / (over_[2] - over_[0]);
  const double down = (y - over_[1]) / (over_[3] - over_[1]);
  const bool is_inside = across >= 0 && across <= 1 && down >= 0 && down <= 1;
  if (!is_inside || mask_.size() == 0) return false;
  const Between rows{down, mask_.shape()[0]};
  const Between columns{across, mask_.shape()[1]};
  const std::span<const float> values = mask_.values<float>();
  const auto in_row = [&](std::int64_t row) {
    return columns.blend(values[row * mask_.shape()[1] + columns.first],
                         values[row * mask_.shape()[1] + columns.second]);
  };
  return rows.blend(in_row(rows.first), in_row(rows.second)) > 0.5;
}

std::string class_name(const Model& model, std::int64_t label) {
  return label >= 0 && label < std::ssize(model.class_names()) ? model.class_names()[label]
                                                               : std::to_string(label);
}

}  // namespace clarinet
