#pragma once

#include <array>
#include <filesystem>

#include "clarinet/session.hpp"

// Files of tensors and photos, and reading the outputs of classifiers and detectors. Link clarinet::io.
namespace CLARINET_API clarinet {

/// Any version, order and endianness. float64 becomes f32; int16, uint16 and uint32 become the next wider
/// type.
Tensor load_npy(const std::filesystem::path& path);
/// The array of this name in a .npz file, or else its only one.
Tensor load_npz(const std::filesystem::path& path, const std::string& name);
std::vector<std::string> names_in_npz(const std::filesystem::path& path);

/// The contents of a .npy file, in logical order.
std::string to_npy(const Tensor& tensor);

/// A JPEG, PNG, BMP, WebP or TIFF as u8 [height, width, 3] in RGB, turned upright as its EXIF data says.
Tensor load_image(const std::filesystem::path& path);

/// Relative to their folder, and in order.
struct FolderListing {
  std::vector<std::filesystem::path> images;
  /// Other files, hidden ones, and links to a folder that is listed already.
  std::vector<std::filesystem::path> skipped;
};

/// What lies below a folder and the folders that it links to. Throws if there is no image.
FolderListing list_folder(const std::filesystem::path& folder);

inline std::vector<std::filesystem::path> images_in(const std::filesystem::path& folder) {
  return list_folder(folder).images;
}

/// The contents of a PNG file.
std::string to_png(const Tensor& image);

/// Where preprocess() takes its result from: the input's point (x, y) is the image's
/// (left + step * x, top + step_down * y). The two steps differ only for a fit that stretches or rounds.
struct Fit {
  std::int64_t height = 0;
  std::int64_t width = 0;
  double left = 0;
  double top = 0;
  double step = 1;
  double step_down = step;
};
Fit fit_of(const Tensor& image, const TensorInfo& input);

/// The part of an image that preprocess() takes, at the size that it gives.
Tensor fit_image(const Tensor& image, const TensorInfo& input);

/// Makes an image into the given input on the host, as its preprocessing says. Without one, the image is
/// scaled to cover the input's fixed size, if it has one, and a float input gets values from 0 to 1.
Tensor preprocess(const Tensor& image, const TensorInfo& input);

/// A tensor as the given input. Numbers change to the input's type if that is of the same kind and holds them
/// all, and a missing batch axis is added.
Tensor as_input(const Tensor& tensor, const TensorInfo& input);

/// A .npy or .npz file through as_input(), or an image through preprocess().
Tensor load_input(const std::filesystem::path& path, const TensorInfo& input);

struct ClassScore {
  int index = 0;
  double probability = 0;
};

/// The likeliest classes in one image's scores. Those that all lie from 0 to 1 are taken as they are, unless
/// they are known to be logits, as TensorInfo::holds_logits says. Logits get a softmax.
std::vector<ClassScore> top_classes(const Tensor& scores, int count, bool are_logits = false);

/// From UTF-8 text with one name a line.
std::vector<std::string> load_class_names(const std::filesystem::path& path);

struct Detection {
  /// x1, y1, x2, y2: in the pixels of the image from a Predictor or for_frames(), and else of the model's
  /// input.
  std::array<float, 4> box{};
  std::int64_t label = 0;
  float score = 0;
  /// Its place in the batch.
  std::int64_t image = 0;
  /// [height, width] over `mask_area`, or without that over the box or, if pasted, the whole image. Empty if
  /// the model gives none. paste_mask() gives the pixels that it covers.
  Tensor mask;
  std::optional<std::array<float, 4>> mask_area = std::nullopt;
  /// Masks means probabilities. Logits count above 0, and boxed ones only inside the box.
  Role mask_role = Role::Masks;
  /// x, y and a score.
  std::vector<std::array<float, 3>> keypoints = {};
  /// In radians, by which the box is turned about its centre, from x toward y.
  std::optional<float> angle = std::nullopt;
};

/// Whether the model's outputs have the roles of boxes, labels and scores.
bool is_detector(const Model& model);
std::vector<Detection> detections_of(const Model& model, const TensorMap& outputs);

/// The box's four corners, x and y, turned by its angle.
std::array<std::array<float, 2>, 4> corners_of(const Detection& detection);

/// The points that a detection's mask covers in an image of `height` by `width`, in whose pixels the
/// detection is.
class MaskArea {
 public:
  MaskArea(const Detection& detection, std::int64_t height, std::int64_t width);

  bool covers(double x, double y) const;
  /// Left, top, right and bottom of the image's pixels that it may cover.
  const std::array<std::int64_t, 4>& bounds() const { return bounds_; }

 private:
  Tensor mask_;
  std::array<float, 4> over_;
  std::array<float, 4> within_;
  std::array<std::int64_t, 4> bounds_{};
  double threshold_;
};

/// bool [height, width]
Tensor paste_mask(const Detection& detection, std::int64_t height, std::int64_t width);

/// The class's name, or else its number.
std::string class_name(const Model& model, std::int64_t label);

/// A copy of the image with each detection's mask, box, keypoints, name and score on it.
Tensor draw_detections(const Tensor& image, const std::vector<Detection>& detections, const Model& model);
/// The same with a map [height, width] over it: of classes if it holds integers, and else of depths.
Tensor draw_map(const Tensor& image, const Tensor& map);

}  // namespace CLARINET_API clarinet
