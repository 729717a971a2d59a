#pragma once

#include "clarinet/session.hpp"

// Running a model on a camera's or a video decoder's 8-bit frames.
namespace CLARINET_API clarinet {

enum class Pixels : std::uint8_t { Rgb, Bgr, Nv12 };

struct FrameOptions {
  Pixels pixels = Pixels::Rgb;
  /// The size that frames are scaled to. 0 takes the model's, and if it has none they stay as they are.
  int height = 0;
  int width = 0;
  /// In place of the model's own fit: whether a frame keeps its proportions between bars, or is stretched.
  std::optional<bool> letterbox = std::nullopt;
  /// The bars' level, in place of the model's. Given alone, it asks for a letterbox.
  std::optional<std::uint8_t> fill = std::nullopt;
  /// For NV12: the colours of ITU-R 709, as in HD video, and not 601.
  bool bt709 = false;
  /// For NV12: levels from 0 to 255, as in JPEG, and not from 16 to 235.
  bool full_range = false;
  /// If not, the outputs that a head reads are not returned, and masks are not pasted, which saves their
  /// transfer.
  bool own_outputs = true;
};

/// The same model behind the steps that convert, fit and normalise a frame of any size on the device, and
/// with its head. Its results are in the frame's pixels. It takes "frame", u8 [height, width, 3]; or for NV12
/// "frame" [height, width] and "chroma" [height / 2, width / 2, 2].
Model for_frames(const Model& model, const FrameOptions& options = {});

/// In the program's own memory.
struct Frame {
  Pixels pixels = Pixels::Rgb;
  std::int64_t height = 0;
  std::int64_t width = 0;
  const void* data = nullptr;
  /// The bytes from one row to the next. 0 means no gaps.
  std::int64_t stride = 0;
  /// For NV12: the plane of U and V, with the same stride, unless it follows the last row of `data`.
  const void* chroma = nullptr;
};

/// Views of the frame, for a model from for_frames().
TensorMap inputs_of(const Frame& frame);

}  // namespace CLARINET_API clarinet
