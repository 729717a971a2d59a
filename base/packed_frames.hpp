#pragma once

#include "base/image_input.hpp"

// The form of for_frames() that takes several images of any sizes, with one plan for all.
namespace CLARINET_API clarinet {

struct PackedOptions {
  bool bgr = false;
  /// The input that takes images, if not the first that can.
  std::string input;
  /// For a model whose batch is free, or is 1 and can be widened.
  int batch = 1;
  bool widens = false;
  /// Whether outputs that a head reads are returned, and pasted masks stay so.
  bool own_outputs = false;
};

struct PackedModel {
  /// u8 [pixels, 3]: one image after another.
  static constexpr const char* pixels = "frame/pixels";
  /// f32 [images, 13], of ImagePlace.
  static constexpr const char* places = "frame/places";
  /// u8 [height, width, 0], which only gives the size of the model's input if that is free.
  static constexpr const char* input_size = "frame/size";

  Model model;
  Preprocessing steps;
  /// The most images of a run, and whether there must be a place for each.
  int batch = 1;
  bool batch_is_fixed = true;
  bool size_is_fixed = true;
};

PackedModel for_packed_frames(const Model& model, const PackedOptions& options);

}  // namespace CLARINET_API clarinet
