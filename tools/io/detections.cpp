#include <algorithm>

#include "base/fail.hpp"
#include "clarinet/io.hpp"

namespace clarinet {
namespace {

const TensorInfo* with_role(const Model& model, Role role) {
  const auto found = std::ranges::find(model.outputs(), role, &TensorInfo::role);
  return found == model.outputs().end() ? nullptr : &*found;
}

}  // namespace

bool is_detector(const Model& model) {
  return std::ranges::all_of(std::array{Role::Boxes, Role::Labels, Role::Scores},
                             [&](Role role) { return with_role(model, role) != nullptr; });
}

std::vector<Detection> detections_of(const Model& model, const TensorMap& outputs) {
  require(is_detector(model),
          "found no outputs with the roles of boxes, labels and scores, expected a detector");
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

std::string class_name(const Model& model, std::int64_t label) {
  return label >= 0 && label < std::ssize(model.class_names()) ? model.class_names()[label]
                                                               : std::to_string(label);
}

}  // namespace clarinet
