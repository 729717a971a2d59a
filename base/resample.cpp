#include "base/resample.hpp"

#include <cmath>
#include <map>
#include <numeric>

namespace clarinet {
namespace {

using schema::LevelRounding;
using Colour = std::array<float, colours>;

/// The image's pixels that one of the input's is made from along an axis, with their weights. None between
/// bars.
using Window = std::vector<std::pair<std::int64_t, float>>;

std::vector<Window> windows_along(int axis, std::int64_t count, const ImagePlace& place,
                                  const schema::FitImagesDef& how) {
  const float widening = how.antialias ? std::max(place.scale[axis], 1.0F) : 1;
  const float support = (how.filter == ImageFilter::Bicubic ? 2.0F : 1.0F) * widening;
  const std::int64_t size = std::llround(place.size[axis]);
  std::vector<Window> windows(count);
  for (std::int64_t at = 0; at < count; ++at) {
    const float centre = (static_cast<float>(at) + 0.5F - place.origin[axis]) * place.scale[axis];
    const bool is_inside = centre > 0 && centre < place.size[axis];
    if (!is_inside) continue;
    float total = 0;
    for (auto i = std::llround(std::floor(centre - support + 0.5F));
         static_cast<float>(i) <= centre + support - 0.5F; ++i) {
      if (how.rounding == LevelRounding::Pillow && (i < 0 || i >= size)) continue;
      const float weight =
          filter_at(how.filter, how.antialias, (static_cast<float>(i) + 0.5F - centre) / widening);
      total += windows[at].emplace_back(std::clamp<std::int64_t>(i, 0, size - 1), weight).second;
    }
    for (auto& [index, weight] : windows[at])
      weight = how.rounding == LevelRounding::OpenCv ? std::nearbyint(2048 * weight) : weight / total;
  }
  return windows;
}

/// A half rounds up, even where the weights fall a little short of it.
float level_of(float value) { return std::clamp(std::floor(value + 0.5005F), 0.0F, 255.0F); }

/// OpenCV's weights have 11 bits, and it drops bits from the sums along x and from each product along y.
template <class Read>
Colour blend(const Window& window, LevelRounding rounding, bool along_y, const Read& read) {
  const bool as_open_cv = rounding == LevelRounding::OpenCv;
  Colour sum{};
  for (const auto& [index, weight] : window) {
    for (int channel = 0; channel < colours; ++channel) {
      const double product = double{weight} * read(index)[channel];
      sum[channel] += static_cast<float>(as_open_cv && along_y ? std::floor(product / 65536) : product);
    }
  }
  for (float& level : sum) {
    if (as_open_cv) level = along_y ? level_of(level / 4) : std::floor(level / 16);
    if (rounding == LevelRounding::Pillow || (rounding == LevelRounding::Once && along_y))
      level = level_of(level);
  }
  return sum;
}

}  // namespace

schema::FitImagesDef resampling_for(const ImageInput& input) {
  const bool antialias = input.steps.antialias == true;
  LevelRounding rounding = antialias ? LevelRounding::Pillow : LevelRounding::OpenCv;
  if (input.steps.fit == Fitting::Cover || (!antialias && input.steps.filter == ImageFilter::Bicubic))
    rounding = LevelRounding::Once;
  return {.filter = input.steps.filter.value_or(ImageFilter::Bicubic),
          .antialias = antialias,
          .rounding = input.steps.unrounded ? LevelRounding::Never : rounding,
          .fill = input.steps.fill,
          .reverses = input.steps.bgr && input.channels > 1,
          .grey = input.channels == 1};
}

float filter_at(ImageFilter filter, bool antialias, float distance) {
  const float x = std::abs(distance);
  if (filter == ImageFilter::Bilinear) return std::max(1 - x, 0.0F);
  const float a = antialias ? -0.5F : -0.75F;
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

Tensor resample(const std::uint8_t* pixels, const FittedImage& fitted, const schema::FitImagesDef& how) {
  const std::vector<Window> columns = windows_along(0, fitted.width, fitted.place, how);
  const std::vector<Window> rows = windows_along(1, fitted.height, fitted.place, how);
  const std::int64_t pitch = colours * std::llround(fitted.place.size[0]);
  Tensor result{DType::F32, {how.grey ? 1 : colours, fitted.height, fitted.width}};
  const std::span<float> levels = result.values<float>();
  // The image's rows, scaled along x, for as long as a window holds them.
  std::map<std::int64_t, std::vector<Colour>> scaled;
  for (std::int64_t y = 0; y < fitted.height; ++y) {
    std::vector<const Colour*> held;
    if (!rows[y].empty()) scaled.erase(scaled.begin(), scaled.lower_bound(rows[y].front().first));
    Window window = rows[y];
    for (auto& [row, weight] : window) {
      std::vector<Colour>& line = scaled[row];
      const std::uint8_t* start = pixels + row * pitch;
      while (line.size() < columns.size())
        line.push_back(blend(columns[line.size()], how.rounding, false,
                             [&](std::int64_t x) { return start + colours * x; }));
      row = std::ssize(held);
      held.push_back(line.data());
    }
    for (std::int64_t x = 0; x < fitted.width; ++x) {
      Colour colour =
          blend(window, how.rounding, true, [&](std::int64_t row) -> const Colour& { return held[row][x]; });
      if (window.empty() || columns[x].empty()) colour.fill(how.fill);
      if (how.reverses) std::ranges::reverse(colour);
      if (how.grey)
        colour[0] = level_of(std::inner_product(colour.begin(), colour.end(), grey_weights.begin(), 0.0F));
      for (std::int64_t channel = 0; channel < result.shape()[0]; ++channel)
        levels[(channel * fitted.height + y) * fitted.width + x] = colour[channel];
    }
  }
  return result;
}

}  // namespace clarinet
