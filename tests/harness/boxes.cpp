#include "tests/harness/boxes.hpp"

#include <cmath>

namespace clarinet::tests {

Tensor seeded_scores(const Shape& shape, unsigned seed) {
  Tensor scores = seeded(shape, DType::F32, seed, 0.5 / std::sqrt(3.0));
  for (float& score : scores.values<float>()) score = std::floor((score + 0.5F) * 512) / 512;
  return scores;
}

Tensor seeded_boxes(Shape shape, double extent, unsigned seed) {
  shape.push_back(4);
  Tensor boxes = seeded(shape, DType::F32, seed, 0.5 / std::sqrt(3.0));
  for (std::int64_t first = 0; first < boxes.size(); first += 4) {
    const double side = extent * std::exp2(-5 * (boxes.real(first + 2) + 0.5));
    const std::array sides{side, side * std::exp2(boxes.real(first + 3))};
    for (int axis = 0; axis < 2; ++axis) {
      const double centre = extent * (boxes.real(first + axis) + 0.5);
      boxes.set_real(first + axis, centre - sides[axis] / 2);
      boxes.set_real(first + 2 + axis, centre + sides[axis] / 2);
    }
  }
  return boxes;
}

}  // namespace clarinet::tests
