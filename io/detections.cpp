#include <algorithm>
#include <cmath>
#include <complex>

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
    const bool is_matrix = role == Role::Keypoints || role == Role::Masks || role == Role::MaskLogits ||
                           role == Role::BoxedMaskLogits;
    const bool fits =
        is_matrix ? shape.size() >= 3 && tensor.size() == count * shape.back() * shape[shape.size() - 2] &&
                        shape[0] == count
                  : tensor.size() == count * (role == Role::Boxes || role == Role::MaskAreas ? 4 : 1);
    require(fits, "output '{}' has the shape {}, expected one row for each of the {} scores", info->name,
            to_string(shape), count);
    return &tensor;
  };
  const Role mask_role = output(Role::MaskLogits) != nullptr        ? Role::MaskLogits
                         : output(Role::BoxedMaskLogits) != nullptr ? Role::BoxedMaskLogits
                                                                    : Role::Masks;
  const auto [boxes, labels, scores, images, masks, areas, keypoints, angles] =
      std::array{output(Role::Boxes), output(Role::Labels),    output(Role::Scores),    output(Role::Images),
                 output(mask_role),   output(Role::MaskAreas), output(Role::Keypoints), output(Role::Angles)};
  const auto number = [](const Tensor* tensor, std::int64_t at) {
    return static_cast<float>(tensor->real(at));
  };
  const auto box = [&](const Tensor* tensor, std::int64_t row) {
    return std::array{number(tensor, 4 * row), number(tensor, 4 * row + 1), number(tensor, 4 * row + 2),
                      number(tensor, 4 * row + 3)};
  };
  std::vector<Detection> detections(count);
  for (std::int64_t i = 0; i < count; ++i) {
    Detection& detection = detections[i] = {.box = box(boxes, i),
                                            .label = labels->integer(i),
                                            .score = number(scores, i),
                                            .mask_role = mask_role};
    if (images != nullptr) detection.image = images->integer(i);
    if (masks != nullptr)
      detection.mask = masks->cropped(0, i, 1).reshaped({masks->shape().end() - 2, masks->shape().end()});
    if (areas != nullptr) detection.mask_area = box(areas, i);
    if (angles != nullptr) detection.angle = number(angles, i);
    const std::int64_t values = keypoints == nullptr ? 0 : keypoints->shape().back();
    for (std::int64_t point = 0; values >= 2 && point < keypoints->shape().end()[-2]; ++point) {
      const std::int64_t first = (i * keypoints->shape().end()[-2] + point) * values;
      detection.keypoints.push_back({number(keypoints, first), number(keypoints, first + 1),
                                     values > 2 ? number(keypoints, first + 2) : 1});
    }
  }
  return detections;
}

std::array<std::array<float, 2>, 4> corners_of(const Detection& detection) {
  const auto [left, top, right, bottom] = detection.box;
  std::array<std::array<float, 2>, 4> corners{{{left, top}, {right, top}, {right, bottom}, {left, bottom}}};
  if (!detection.angle) return corners;
  const std::complex<float> centre{(left + right) / 2, (top + bottom) / 2};
  for (auto& [x, y] : corners) {
    const std::complex<float> turned =
        centre +
        (std::complex{x, y} - centre) * std::complex{std::cos(*detection.angle), std::sin(*detection.angle)};
    std::tie(x, y) = std::pair{turned.real(), turned.imag()};
  }
  return corners;
}

MaskArea::MaskArea(const Detection& detection, std::int64_t height, std::int64_t width)
    : mask_{detection.mask.cast(DType::F32).in_format(Format::Bfyx)},
      over_{detection.mask_area.value_or(detection.box)},
      threshold_{detection.mask_role == Role::Masks ? 0.5 : 0} {
  if (!detection.mask_area && mask_.shape() == Shape{height, width})
    over_ = {0, 0, static_cast<float>(width), static_cast<float>(height)};
  const std::array<float, 4>& box = detection.box;
  within_ = detection.mask_role == Role::BoxedMaskLogits ? box : over_;
  // A pasted mask may reach a little past its box.
  const float margin = 2 + 0.05F * std::max(box[2] - box[0], box[3] - box[1]);
  for (int i = 0; i < 4; ++i) {
    const float near_box =
        i < 2 ? std::fmax(within_[i], box[i] - margin) : std::fmin(within_[i], box[i] + margin);
    const float edge = detection.mask_role == Role::Masks ? near_box : within_[i];
    bounds_[i] = std::llround(
        std::fmin(std::fmax(i < 2 ? std::floor(edge) : std::ceil(edge), 0), i % 2 == 0 ? width : height));
  }
}

bool MaskArea::covers(double x, double y) const {
  const double across = (x - over_[0]) / (over_[2] - over_[0]);
  const double down = (y - over_[1]) / (over_[3] - over_[1]);
  const bool is_inside = x >= within_[0] && x <= within_[2] && y >= within_[1] && y <= within_[3] &&
                         std::isfinite(across + down);
  if (!is_inside || mask_.size() == 0) return false;
  const Between rows{down, mask_.shape()[0]};
  const Between columns{across, mask_.shape()[1]};
  const std::span<const float> values = mask_.values<float>();
  const auto in_row = [&](std::int64_t row) {
    return columns.blend(values[row * mask_.shape()[1] + columns.first],
                         values[row * mask_.shape()[1] + columns.second]);
  };
  return rows.blend(in_row(rows.first), in_row(rows.second)) > threshold_;
}

Tensor paste_mask(const Detection& detection, std::int64_t height, std::int64_t width) {
  Tensor pasted{DType::Bool, {height, width}};
  const MaskArea area{detection, height, width};
  const std::span<bool> pixels = pasted.values<bool>();
  for (std::int64_t y = area.bounds()[1]; y < area.bounds()[3]; ++y) {
    for (std::int64_t x = area.bounds()[0]; x < area.bounds()[2]; ++x)
      pixels[y * width + x] = area.covers(static_cast<double>(x) + 0.5, static_cast<double>(y) + 0.5);
  }
  return pasted;
}

std::string class_name(const Model& model, std::int64_t label) {
  return label >= 0 && label < std::ssize(model.class_names()) ? model.class_names()[label]
                                                               : std::to_string(label);
}

}  // namespace clarinet
