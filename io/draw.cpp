#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/fail.hpp"
#include "io/image_batch.hpp"
#include "io/text.hpp"

namespace clarinet {
namespace {

using Colour = std::array<std::uint8_t, 3>;
using Rectangle = std::array<float, 4>;

constexpr std::array<Colour, 8> palette{{{255, 214, 10},
                                         {255, 92, 92},
                                         {64, 200, 255},
                                         {96, 230, 120},
                                         {255, 150, 40},
                                         {220, 130, 255},
                                         {70, 235, 215},
                                         {255, 140, 200}}};

class Canvas {
 public:
  explicit Canvas(const Tensor& image) : image_{image.clone()} {
    check_image(image_);
    pixels_ = image_.values<std::uint8_t>();
  }

  const Tensor& image() const { return image_; }
  std::int64_t height() const { return image_.shape()[0]; }
  std::int64_t width() const { return image_.shape()[1]; }

  /// Mixes in the colour by `opacity(x, y)` at the centre of each pixel of the area.
  template <class Opacity>
  void blend(const Rectangle& area, const Colour& colour, const Opacity& opacity) {
    const auto bound = [](float at, std::int64_t size) {
      return std::llround(std::fmin(std::fmax(at, 0), size));
    };
    for (std::int64_t y = bound(area[1], height()); y < bound(area[3], height()); ++y) {
      for (std::int64_t x = bound(area[0], width()); x < bound(area[2], width()); ++x) {
        const double share = opacity(static_cast<double>(x) + 0.5, static_cast<double>(y) + 0.5);
        for (std::size_t channel = 0; share > 0 && channel < colour.size(); ++channel) {
          std::uint8_t& level = pixels_[(y * width() + x) * colour.size() + channel];
          level = static_cast<std::uint8_t>(std::lround(level + share * (colour[channel] - level)));
        }
      }
    }
  }

  void fill(const Rectangle& area, const Colour& colour) {
    blend(area, colour, [](double /*x*/, double /*y*/) { return 1.0; });
  }

  /// With round ends, so that one of no length is a dot.
  void line(const std::array<float, 2>& from, const std::array<float, 2>& to, float thickness,
            const Colour& colour) {
    const double across = to[0] - from[0];
    const double down = to[1] - from[1];
    const float reach = thickness / 2 + 1;
    const Rectangle area{std::min(from[0], to[0]) - reach, std::min(from[1], to[1]) - reach,
                         std::max(from[0], to[0]) + reach, std::max(from[1], to[1]) + reach};
    blend(area, colour, [&](double x, double y) {
      const double along = std::fmin(
          std::fmax(((x - from[0]) * across + (y - from[1]) * down) / (across * across + down * down), 0), 1);
      const double apart_x = x - from[0] - along * across;
      const double apart_y = y - from[1] - along * down;
      return std::fmin(std::fmax(thickness / 2 + 0.5 - std::sqrt(apart_x * apart_x + apart_y * apart_y), 0),
                       1);
    });
  }

 private:
  Tensor image_;
  std::span<std::uint8_t> pixels_;
};

Colour colour_of(std::int64_t label) { return palette[static_cast<std::size_t>(label) % palette.size()]; }

void draw_mask(Canvas& canvas, const Detection& detection) {
  const MaskArea area{detection, canvas.height(), canvas.width()};
  Rectangle bounds{};
  std::ranges::copy(area.bounds(), bounds.begin());
  canvas.blend(bounds, colour_of(detection.label),
               [&](double x, double y) { return area.covers(x, y) ? 0.55 : 0; });
}

void draw_outline(Canvas& canvas, const Detection& detection, float thickness) {
  const Colour colour = colour_of(detection.label);
  const auto [left, top, right, bottom] = detection.box;
  const auto corners = corners_of(detection);
  const std::array<Rectangle, 4> sides{{{left, top, right, top + thickness},
                                        {left, bottom - thickness, right, bottom},
                                        {left, top, left + thickness, bottom},
                                        {right - thickness, top, right, bottom}}};
  for (int i = 0; i < 4; ++i)
    detection.angle ? canvas.line(corners[i], corners[(i + 1) % 4], thickness, colour)
                    : canvas.fill(sides[i], colour);
  for (const auto& [x, y, score] : detection.keypoints) {
    if (score >= 0.5F) canvas.line({x, y}, {x, y}, 3 * thickness + 1, colour);
  }
}

void draw_label(Canvas& canvas, const std::string& text, const Detection& detection, float scale) {
  const TextImage letters = render_text(text, 8 + 5 * static_cast<int>(scale));
  const auto width = static_cast<float>(letters.width);
  const auto height = static_cast<float>(letters.height);
  const std::array<float, 2> corner = corners_of(detection)[0];
  const float left =
      std::round(std::fmax(std::fmin(corner[0], static_cast<float>(canvas.width()) - width), 0));
  const float top = std::round(std::fmax(corner[1] - height, 0));
  const Rectangle area{left, top, left + width, top + height};
  canvas.fill(area, colour_of(detection.label));
  canvas.blend(area, {0, 0, 0}, [&](double x, double y) {
    return letters.coverage[static_cast<std::size_t>(y - top) * letters.width +
                            static_cast<std::size_t>(x - left)] /
           255.0;
  });
}

}  // namespace

Tensor draw_detections(const Tensor& image, const std::vector<Detection>& detections, const Model& model) {
  Canvas canvas{image};
  const float scale = std::clamp(
      std::round(static_cast<float>(std::max(canvas.width(), canvas.height())) / 420), 1.0F, 64.0F);
  for (const Detection& detection : detections) {
    if (detection.mask.size() > 0) draw_mask(canvas, detection);
  }
  // The best come last, so that they stay legible.
  for (const Detection& detection : std::views::reverse(detections)) {
    draw_outline(canvas, detection, scale);
    draw_label(canvas, fmt::format("{} {:.0f}%", class_name(model, detection.label), 100 * detection.score),
               detection, scale);
  }
  return canvas.image();
}

Tensor draw_map(const Tensor& image, const Tensor& map) {
  Canvas canvas{image};
  if (map.shape() != Shape{canvas.height(), canvas.width()})
    fail(ErrorKind::Input, "the map is {}, expected the image's {}x{}", to_string(map.shape()),
         canvas.height(), canvas.width());
  const Tensor numbers = map.cast(DType::F32).in_format(Format::Bfyx);
  const std::span<const float> values = numbers.values<float>();
  const auto [lowest, highest] = std::ranges::minmax(values);
  const std::span<std::uint8_t> levels = canvas.image().values<std::uint8_t>();
  for (std::size_t i = 0; i < levels.size(); ++i) {
    const float value = values[i / colours];
    const float grey = std::fmin(std::fmax(255 * (value - lowest) / (highest - lowest), 0.0F), 255.0F);
    levels[i] = static_cast<std::uint8_t>(
        is_float(map.dtype()) ? std::lround(grey)
                              : (levels[i] + colour_of(std::llround(value))[i % colours]) / 2);
  }
  return canvas.image();
}

}  // namespace clarinet
