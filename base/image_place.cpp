// Where each fit puts an image. The sizes round as those of the models' makers do.
#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/image_input.hpp"

namespace clarinet {
namespace {

/// Along one axis, in the pixels of the model's input.
struct Span {
  double input = 0;
  double start = 0;
  double length = 0;
};
using Spans = std::array<Span, 2>;
using Sides = std::array<double, 2>;

/// `fit` takes an axis: 0 for y and 1 for x.
template <class Fit>
Spans on_both_axes(const Fit& fit) {
  return {fit(0), fit(1)};
}

Span whole(double length) { return {length, 0, length}; }

double rounded(const Preprocessing& steps, double value) {
  return steps.rounds_down ? std::floor(value) : std::nearbyint(value);
}

Spans letterboxed(const Preprocessing& steps, const Sides& wanted, const Sides& own) {
  const double gain = std::min(wanted[0] / own[0], wanted[1] / own[1]);
  return on_both_axes([&](int axis) {
    const double length = std::max(rounded(steps, own[axis] * gain), 1.0);
    const double bars =
        steps.multiple > 0 ? std::fmod(wanted[axis] - length, steps.multiple) : wanted[axis] - length;
    return Span{length + bars, steps.centred ? std::floor(bars / 2) : 0, length};
  });
}

Spans cropped(const Preprocessing& steps, const Sides& wanted, const Sides& own) {
  const Sides least{std::round(wanted[0] / steps.crop_fraction), std::round(wanted[1] / steps.crop_fraction)};
  const int tight = least[0] * own[1] >= least[1] * own[0] ? 0 : 1;
  return on_both_axes([&](int axis) {
    const double length =
        steps.fit == Fitting::Stretch ? least[axis] : std::floor(least[tight] * own[axis] / own[tight]);
    return Span{wanted[axis], -rounded(steps, (length - wanted[axis]) / 2), length};
  });
}

Spans by_short_side(const Preprocessing& steps, const Sides& own) {
  const double shorter = std::min(own[0], own[1]);
  const double longer = std::max(own[0], own[1]);
  const bool is_limited = steps.long_side > 0 && longer / shorter * steps.height > steps.long_side;
  const double side = is_limited ? steps.long_side * shorter / longer : steps.height;
  const double multiple = std::max(steps.multiple, 1);
  return on_both_axes([&](int axis) {
    double length =
        axis == (own[1] < own[0] ? 1 : 0) ? std::nearbyint(side) : std::floor(side * longer / shorter);
    if (std::nearbyint(side) == shorter) length = own[axis];
    return whole(std::max(length - std::fmod(length, multiple), multiple));
  });
}

Spans spans_of(const Preprocessing& steps, const Sides& own) {
  const Sides wanted{steps.height > 0 ? steps.height : own[0], steps.width > 0 ? steps.width : own[1]};
  const Sides gains{wanted[0] / own[0], wanted[1] / own[1]};
  switch (steps.fit.value_or(Fitting::Cover)) {
    case Fitting::Letterbox: return letterboxed(steps, wanted, own);
    case Fitting::Crop:
    case Fitting::Stretch: return cropped(steps, wanted, own);
    case Fitting::ShortSide: return by_short_side(steps, own);
    case Fitting::LeastScaling: {
      const double gain = gains[std::abs(1 - gains[1]) < std::abs(1 - gains[0]) ? 1 : 0];
      const double multiple = std::max(steps.multiple, 1);
      return on_both_axes([&](int axis) {
        return whole(std::max(std::nearbyint(gain * own[axis] / multiple), 1.0) * multiple);
      });
    }
    default: {
      const double gain = std::max(gains[0], gains[1]) / steps.crop_fraction;
      return on_both_axes([&](int axis) {
        return Span{wanted[axis], (wanted[axis] - gain * own[axis]) / 2, gain * own[axis]};
      });
    }
  }
}

}  // namespace

void check_fit(const Preprocessing& steps) {
  require(std::min({steps.height, steps.width, steps.multiple, steps.long_side}) >= 0,
          "the photo's size is {}x{}, with a multiple of {} and a long side of {}, expected none below 0",
          steps.height, steps.width, steps.multiple, steps.long_side);
  require(steps.crop_fraction >= 0.1F && steps.crop_fraction <= 1,
          "the crop fraction is {}, expected 0.1 to 1", steps.crop_fraction);
  require(steps.crop_fraction == 1 || steps.fit <= Fitting::Crop || steps.fit == Fitting::Stretch,
          "the crop fraction is {}, expected none for a fit that keeps the whole photo", steps.crop_fraction);
}

FittedImage fit_sizes(const Preprocessing& steps, std::int64_t height, std::int64_t width) {
  constexpr std::int64_t longest_side = 1 << 22;
  if (std::min(height, width) < 1 || std::max(height, width) > longest_side || height * width > most_pixels)
    fail(ErrorKind::Input, "the image is {}x{}, expected 1 to {} pixels, and at most {} a side", width,
         height, most_pixels, longest_side);
  const Sides own{static_cast<double>(height), static_cast<double>(width)};
  const Spans spans = spans_of(steps, own);
  if (spans[0].input * spans[1].input > most_pixels)
    fail(ErrorKind::Input, "the model needs an image of {}x{}, expected 1 to {} pixels", spans[1].input,
         spans[0].input, most_pixels);
  FittedImage fitted{std::llround(spans[0].input), std::llround(spans[1].input)};
  for (int corner = 0; corner < 4; ++corner) {
    const int axis = 1 - corner % 2;
    fitted.place.origin[corner] = static_cast<float>(spans[axis].start);
    fitted.place.scale[corner] = static_cast<float>(own[axis] / spans[axis].length);
    fitted.place.size[corner] = static_cast<float>(own[axis]);
  }
  return fitted;
}

}  // namespace clarinet
