#pragma once

#include <variant>

#include "clarinet/io.hpp"

// From photos and frames to results in their own pixels. Link clarinet::io.
namespace CLARINET_API clarinet {

/// A file that load_image() reads, or u8 [height, width, 3].
using Image = std::variant<std::filesystem::path, Tensor>;

struct Prediction {
  std::int64_t height = 0;
  std::int64_t width = 0;
  /// Best first.
  std::vector<Detection> detections;
  /// As if the image had run alone. A map of classes or depths is [height, width].
  TensorMap outputs;
};

struct PredictorOptions {
  /// The images of one run, for a model whose batch is free, or is 1 and provably can be more. 0 means up to
  /// 8 for the former, and leaves the latter as it is.
  int batch = 0;
  /// Whether tensors that are given have blue first.
  bool bgr = false;
  /// Whether the outputs include those that a head reads, and pasted masks.
  bool own_outputs = false;
  /// The input that takes the images, if not the first that can.
  std::string input = {};
  SessionOptions session = {};
};

/// A model with its image pipeline and its head. Threads may share it.
class Predictor {
 public:
  explicit Predictor(const Model& model, const Device& device = Device::best(),
                     const CompileOptions& compile_options = {}, const PredictorOptions& options = {});

  std::vector<Detection> detect(const Image& image) const;
  std::vector<std::vector<Detection>> detect(const std::vector<Image>& images) const;
  Prediction predict(const Image& image) const;
  /// Decodes on all cores, and fills the model's batch.
  std::vector<Prediction> predict(const std::vector<Image>& images) const;

  /// Gives an image's result, or throws its error.
  using Outcome = std::function<Prediction()>;
  /// For more images than memory holds. `prepare` is called on any thread, and what it returns is called on
  /// this one, in the images' order. If either throws, the rest are left.
  void for_each(const std::vector<Image>& images,
                const std::function<std::function<void()>(std::size_t index, const Outcome&)>& prepare) const;

  /// The steps of predict(), for a session of one's own: the model with its pipeline, one image's inputs for
  /// it, and its result.
  const Model& model() const;
  const CompiledModel& compiled() const;
  TensorMap inputs_of(const Tensor& image) const;
  Prediction prediction_of(const Tensor& image, const TensorMap& outputs) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace CLARINET_API clarinet
