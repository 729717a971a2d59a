#include "ops/resize/taps.hpp"

#include <algorithm>
#include <cmath>

namespace clarinet::ops {
namespace {

using schema::Border;
using schema::Coordinates;
using schema::Interpolation;
using schema::ResizeDef;
using schema::Rounding;

/// Where an output index lies in the input.
double source_of(const ResizeDef& op, const ResizedAxis& axis, double index) {
  const auto input = static_cast<double>(axis.input.value());
  const auto output = static_cast<double>(axis.output.value());
  const auto unscaled = [&](double place) -> double {
    // A scale is an f32, and only a quotient in f32 takes 1 over a third for 3. A ratio of sizes is exact.
    if (axis.denominator == 1) return static_cast<float>(place / axis.numerator);
    return place * axis.denominator / axis.numerator;
  };
  double half_pixel = unscaled(index + 0.5) - 0.5;
  if (op.mode != Interpolation::Nearest) {
    // Weights are as PyTorch rounds them, since a deep network magnifies any difference in its input.
    half_pixel =
        static_cast<float>(static_cast<float>(axis.denominator / axis.numerator) * (index + 0.5) - 0.5);
  }
  const double span = (axis.region_end - axis.region_start) * (input - 1);
  switch (op.coordinates) {
    case Coordinates::HalfPixelSymmetric: {
      // In f32 as ONNX Runtime does it, which decides on which side of a pixel's edge a place falls.
      const auto scale = static_cast<float>(axis.numerator / axis.denominator);
      const float share = static_cast<float>(output) / (scale * static_cast<float>(input));
      return static_cast<float>(static_cast<float>(input / 2) * (1 - share) + (index + 0.5) / scale - 0.5);
    }
    case Coordinates::PytorchHalfPixel: return output > 1 ? half_pixel : 0;
    case Coordinates::AlignCorners: return output > 1 ? index * (input - 1) / (output - 1) : 0;
    case Coordinates::Asymmetric: return unscaled(index);
    case Coordinates::TfHalfPixel: return unscaled(index + 0.5);
    case Coordinates::CropAndResize:
      return static_cast<float>(axis.region_start * (input - 1) +
                                (output > 1 ? index * span / (output - 1) : span / 2));
    default: return half_pixel;
  }
}

double nearest_to(Rounding rounding, double source, bool shrinks) {
  // 9 over the f32 nearest to 1.2 is still a tie, as in ONNX Runtime.
  constexpr double slack = 1e-6;
  switch (rounding) {
    case Rounding::CeilIfShrinking: return shrinks ? std::ceil(source) : std::floor(source);
    case Rounding::PreferCeil: return std::floor(source + 0.5 + slack);
    case Rounding::Floor: return std::floor(source);
    case Rounding::Ceil: return std::ceil(source);
    default: return std::ceil(source - 0.5 - slack);
  }
}

}  // namespace

double filter_weight(const ResizeDef& op, double distance) {
  if (op.mode == Interpolation::Linear) return std::max(0.0, 1 - distance);
  const double a = op.cubic_coefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a : 0;
}

int fixed_tap_count(const ResizeDef& op) {
  if (op.mode == Interpolation::Nearest) return 1;
  if (op.antialias) return 0;
  return op.mode == Interpolation::Linear ? 2 : 4;
}

Taps::Taps(const ResizeDef& op, const ResizedAxis& axis) : count{fixed_tap_count(op)} {
  const auto last = static_cast<double>(axis.input.value() - 1);
  // Antialiasing widens the filter as much as the axis shrinks.
  const double narrowing = op.antialias ? std::min(1.0, axis.numerator / axis.denominator) : 1;
  if (count == 0) count = 2 * std::llround(std::ceil((op.mode == Interpolation::Linear ? 1 : 2) / narrowing));
  const auto inside = [&](double index) { return static_cast<std::int32_t>(std::clamp(index, 0.0, last)); };
  for (std::int64_t index = 0; index < axis.output.value(); ++index) {
    const double source = source_of(op, axis, static_cast<double>(index));
    const bool is_inside = source >= 0 && source <= last;
    if (op.coordinates == Coordinates::CropAndResize && !is_inside) {
      taps.insert(taps.end(), count, {-1, 0});
    } else if (op.mode == Interpolation::Nearest) {
      taps.push_back({inside(nearest_to(op.rounding, source, axis.numerator < axis.denominator)), 1});
    } else {
      double sum = 0;
      for (std::int64_t tap = 1 - count / 2; tap <= count / 2; ++tap) {
        const double at = std::floor(source) + static_cast<double>(tap);
        const double weight = filter_weight(op, std::abs(at - source) * narrowing);
        const bool exists = op.border == Border::Clamp || (at >= 0 && at <= last);
        taps.push_back({inside(at), exists ? static_cast<float>(weight) : 0});
        if (exists || op.border == Border::Zero) sum += weight;
      }
      for (auto tap = taps.end() - count; tap != taps.end(); ++tap)
        tap->weight = static_cast<float>(tap->weight / sum);
    }
  }
}

}  // namespace clarinet::ops
