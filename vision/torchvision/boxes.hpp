#pragma once

#include "clarinet/detector_stages.hpp"
#include "vision/recognition.hpp"

// torchvision's arithmetic on boxes, found among terms.
namespace clarinet::vision {

/// The side of each box along x (0) or y (1).
inline Pattern side(const Pattern& boxes, int axis) { return column(boxes, axis + 2) - column(boxes, axis); }

struct Decoding {
  Slot boxes;
  Slot deltas;
  schema::DecodeBoxesDef coding;
};

std::optional<Decoding> as_decoding(const Use& decoded);

struct Clipping {
  Slot boxes;
  Slot height;
  Slot width;

  Pattern pattern();
};

/// The map [1,C,H,W] that a use lists by y, x and then channel.
std::optional<Use> as_map(const Use& listed);

/// The maps that a pyramid's anchors belong to, with what Anchors needs to make those.
struct Pyramid {
  std::vector<Use> deltas;
  schema::AnchorsDef anchors;
  Use image;
};

/// From each level's anchors and deltas, both listed by y, x and then anchor.
std::optional<Pyramid> as_pyramid(Recognition& out, const std::vector<Use>& anchors,
                                  const std::vector<Use>& deltas);

}  // namespace clarinet::vision
