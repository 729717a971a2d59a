#pragma once

#include "base/packed_frames.hpp"
#include "clarinet/predictor.hpp"

namespace clarinet {

/// The images of one run, one after another in memory that later runs use again.
class ImageBatch {
 public:
  /// A free batch grows only while the model's input has at most this many pixels.
  explicit ImageBatch(const PackedModel& model, std::int64_t most_input_pixels = 0)
      : model_{model}, most_input_pixels_{most_input_pixels} {}

  std::size_t size() const { return places_.size(); }
  void clear();
  /// Whether an image may join those that are here.
  bool has_room_for(const FittedImage& image) const;
  /// Gives the memory that the caller fills with its pixels.
  Tensor add(const FittedImage& image);
  /// For one dense image that needs no copy.
  void hold(const FittedImage& image, const Tensor& pixels);
  void remove_last() { places_.pop_back(); }

  TensorMap inputs() const;
  Prediction prediction(std::size_t index, const TensorMap& outputs) const;

 private:
  std::int64_t end() const;

  const PackedModel& model_;
  std::int64_t most_input_pixels_;
  std::vector<FittedImage> places_;
  /// [pixels, 3]
  Tensor memory_;
  std::optional<Tensor> held_;
};

/// Throws unless it is u8 [height, width, 3].
void check_image(const Tensor& image);

}  // namespace clarinet
