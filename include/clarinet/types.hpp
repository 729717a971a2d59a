#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "clarinet/error.hpp"

namespace CLARINET_API clarinet {

// Those of schema/model.fbs that any program meets. The generated header uses these, and checks their values.
namespace schema {
/// F8 is e4m3, for the weights and levels inside a quantised model.
enum class DType : std::uint8_t { F32, F16, I64, I32, I8, U8, Bool, F8 };
enum class Format : std::uint8_t { Bfyx, Byxf, Yxfb, Fyxb };
enum class Role : std::uint8_t {
  None,
  Boxes,
  Labels,
  Scores,
  Masks,
  Images,
  Keypoints,
  Angles,
  MaskLogits,
  BoxedMaskLogits,
  MaskAreas,
  ClassMap,
  DepthMap
};
enum class Fitting : std::uint8_t { Cover, Crop, Letterbox, Stretch, ShortSide, LeastScaling };
enum class ImageFilter : std::uint8_t { Bilinear, Bicubic };

struct PreprocessingDef {
  std::int32_t height = 0;
  std::int32_t width = 0;
  float crop_fraction = 1;
  std::vector<float> mean = {};
  std::vector<float> deviation = {};
  std::optional<Fitting> fit = std::nullopt;
  std::optional<ImageFilter> filter = std::nullopt;
  std::optional<bool> antialias = std::nullopt;
  bool bgr = false;
  std::uint8_t fill = 114;
  bool centred = true;
  bool rounds_down = false;
  std::int32_t multiple = 0;
  std::int32_t long_side = 0;
  bool unrounded = false;
};
}  // namespace schema

using schema::DType;
using schema::Fitting;
using schema::Format;
using schema::ImageFilter;
using schema::Role;

/// Sizes in logical order: batch, feature, y, x for an image, whatever its format.
using Shape = std::vector<std::int64_t>;

inline constexpr int max_rank = 8;
/// Of one tensor, since kernels index with 32 bits.
inline constexpr std::int64_t most_elements = (std::int64_t{1} << 31) - (1 << 20);

/// An axis of a model's input: a fixed size, or a name whose size each run chooses.
struct Axis {
  Axis(std::int64_t fixed_size) : size{fixed_size} {}
  Axis(int fixed_size) : size{fixed_size} {}
  Axis(std::string size_name) : name{std::move(size_name)} {}
  Axis(const char* size_name) : name{size_name} {}

  std::int64_t size = 0;
  std::string name;
};

/// Changes to a detector's last suppression step. Those left out keep the model's values.
struct DetectionOptions {
  std::optional<float> score_threshold = std::nullopt;
  std::optional<float> iou_threshold = std::nullopt;
  /// For each image.
  std::optional<int> max_detections = std::nullopt;
};

std::size_t size_of(DType dtype);
bool is_float(DType dtype);

/// Throws if a size is negative or the product overflows.
std::int64_t element_count(const Shape& shape);

/// The axes from slowest to fastest. Throws if the format needs another rank.
std::vector<int> axis_order(Format format, std::size_t rank);

std::string to_string(DType dtype);
std::string to_string(Format format);
std::string to_string(const Shape& shape);
std::string to_string(const std::vector<Axis>& shape);

}  // namespace CLARINET_API clarinet
