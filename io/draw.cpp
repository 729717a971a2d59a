#include <fmt/format.h>
#include <stb_easy_font.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "clarinet/io.hpp"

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
  explicit Canvas(const Tensor& image) : image_{image.clone()}, pixels_{image_.values<std::uint8_t>()} {}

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
        for (std::size_t channel = 0; channel < colour.size(); ++channel) {
          std::uint8_t& level = pixels_[(y * width() + x) * colour.size() + channel];
          level = static_cast<std::uint8_t>(std::lround(level + share * (colour[channel] - level)));
        }
      }
    }
  }

  void fill(const Rectangle& area, const Colour& colour) {
    blend(area, colour, [](double /*x*/, double /*y*/) { return 1.0; });
  }

 private:
  Tensor image_;
  std::span<std::uint8_t> pixels_;
};

void draw_mask(Canvas& canvas, const Detection& detection, const Colour& colour) {
  const MaskArea area{detection, canvas.height(), canvas.width()};
  canvas.blend(detection.box, colour, [&](double x, double y) { return area.covers(x, y) ? 0.55 : 0; });
}

void draw_label(Canvas& canvas, std::string text, const Rectangle& box, const Colour& colour, float scale) {
  // The font has printable ASCII only.
  std::ranges::replace_if(text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  const float width = scale * static_cast<float>(stb_easy_font_width(text.data()) + 3);
  const float height = scale * 12;
  const float left = std::fmax(std::fmin(box[0], static_cast<float>(canvas.width()) - width), 0);
  const float top = std::fmax(box[1] - height, 0);
  canvas.fill({left, top, left + width, top + height}, colour);
  // Each stroke is four corners of x, y and two unused values.
  std::vector<std::array<float, 16>> strokes(16 * text.size());
  strokes.resize(stb_easy_font_print(2, 2, text.data(), nullptr, strokes.data(),
                                     static_cast<int>(sizeof(strokes[0]) * strokes.size())));
  for (const auto& stroke : strokes) {
    canvas.fill({left + scale * stroke[0], top + scale * stroke[1], left + scale * stroke[8],
                 top + scale * stroke[9]},
                {0, 0, 0});
  }
}

}  // namespace

Tensor draw_detections(const Tensor& image, const std::vector<Detection>& detections, const Model& model) {
  // This checks the image, and changes nothing.
  Canvas canvas{fit_image(image, {"image", DType::U8, {"height", "width", 3}})};
  const auto colour_of = [](const Detection& detection) {
    return palette[static_cast<std::size_t>(detection.label) % palette.size()];
  };
  const float scale =
      std::max(1.0F, std::round(static_cast<float>(std::max(canvas.width(), canvas.height())) / 420));
  for (const Detection& detection : detections) {
    if (detection.mask.size() > 0) draw_mask(canvas, detection, colour_of(detection));
  }
  // The best come last, so that they stay legible.
  for (const Detection& detection : std::views::reverse(detections)) {
    const auto [left, top, right, bottom] = detection.box;
    for (const Rectangle& side : {Rectangle{left, top, right, top + scale},
                                  {left, bottom - scale, right, bottom},
                                  {left, top, left + scale, bottom},
                                  {right - scale, top, right, bottom}}) {
      canvas.fill(side, colour_of(detection));
    }
    draw_label(canvas, fmt::format("{} {:.0f}%", class_name(model, detection.label), 100 * detection.score),
               detection.box, colour_of(detection), scale);
  }
  return canvas.image();
}

}  // namespace clarinet
