// The steps between an image and a detector's first layer.
#include <algorithm>

#include "runtime/recognise/rebuild.hpp"

namespace clarinet::recognition {

using namespace schema;

/// Blending and normalising commute, and in that order they are one launch.
std::optional<Replacement> resized_image(Rebuild& out, const Use& root) {
  if (!root.is(Op::Resize) || !root->arguments[0].is(Function::Div)) return std::nullopt;
  const ResizeDef& op = *root->node->op.AsResize();
  const Dims shape = root->arguments[0].shape();
  if (op.border == Border::Zero || op.coordinates == Coordinates::CropAndResize || shape.size() != 4 ||
      root.shape()[1] != shape[1])
    return std::nullopt;
  Slot image;
  Slot mean;
  Slot deviation;
  const Pattern by_channel = anything().such_that(
      [&](const Use& use) { return use.value().is_constant && use.shape() == Dims{shape[1], 1, 1}; });
  if (!((image - by_channel.into(mean)) / by_channel.into(deviation)).matches(root->arguments[0]) ||
      !is_float(image.value().dtype) || image.count() != root->arguments[0].count() || shape[0] != 1 ||
      image.shape().size() < 3 || !std::equal(shape.begin() + 1, shape.end(), image.value().shape.end() - 3))
    return std::nullopt;
  std::vector<Value> inputs;
  for (const Use& input : root->arguments)
    inputs.push_back(input.term != nullptr ? out.value_of(input) : Value{});
  inputs[0] = out.reshaped(out.value_of(image), shape);
  const Value centred = out.add(Function::Sub, {out.add(op, inputs), out.value_of(mean)});
  return Replacement{out.add(Function::Div, {centred, out.value_of(deviation)})};
}

std::optional<Replacement> empty_padding(Rebuild& out, const Use& root) {
  if (!root.is(Op::Pad) || root->arguments[1].value().elements != Dims(2 * root.shape().size()))
    return std::nullopt;
  // A view, so that the input keeps its own term.
  const Value x = out.value_of(root->arguments[0]);
  return Replacement{
      out.builder.add(ReshapeDef{.allow_zero = true}, {x, out.add(ShapeOfDef{}, {x})}, out.name)};
}

}  // namespace clarinet::recognition
