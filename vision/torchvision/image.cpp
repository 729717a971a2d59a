// The steps between an image and a detector's first layer.
#include <algorithm>

#include "vision/recognition.hpp"

namespace clarinet::vision {

using namespace schema;

/// Blending and normalising commute, and in that order they are one launch.
Replacement resized_image(Recognition& out, const Use& root) {
  if (!root.is(Op::Resize) || !root->arguments[0].is(Function::Div)) return {};
  const ResizeDef& op = *root->node->op.AsResize();
  const Dims shape = root->arguments[0].shape();
  if (op.border == Border::Zero || op.coordinates == Coordinates::CropAndResize || shape.size() != 4 ||
      root.shape()[1] != shape[1])
    return {};
  Slot image;
  Slot mean;
  Slot deviation;
  const Pattern by_channel = anything().such_that(
      [&](const Use& use) { return use.value().is_constant && use.shape() == Dims{shape[1], 1, 1}; });
  if (!((image - by_channel.into(mean)) / by_channel.into(deviation)).matches(root->arguments[0]) ||
      !is_float(image.value().dtype) || image.count() != root->arguments[0].count() || shape[0] != 1 ||
      image.shape().size() < 3 || !std::equal(shape.begin() + 1, shape.end(), image.value().shape.end() - 3))
    return {};
  std::vector<Use> inputs = root->arguments;
  inputs[0] = out.reshaped(image, shape);
  return {out.add(Function::Div, {out.add(Function::Sub, {out.add(op, inputs), mean}), deviation})};
}

Replacement empty_padding(Recognition& out, const Use& root) {
  if (!root.is(Op::Pad) || root->arguments[1].value().elements != Dims(2 * root.shape().size())) return {};
  // A view, so that the input keeps its own term.
  return {out.add(ReshapeDef{.allow_zero = true}, {root.input(0), out.add(ShapeOfDef{}, {root.input(0)})})};
}

}  // namespace clarinet::vision
