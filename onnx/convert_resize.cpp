#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

Interpolation mode_of(const NodeImport& node) {
  return node.choice<Interpolation>("mode", {{"nearest", Interpolation::Nearest},
                                             {"linear", Interpolation::Linear},
                                             {"bilinear", Interpolation::Linear},
                                             {"cubic", Interpolation::Cubic}});
}

/// Integers are blended as floats, and rounded.
Value resized(NodeImport& node, const ResizeDef& op, std::vector<Value> inputs) {
  const DType dtype = node.info(0).dtype;
  if (is_float(dtype) || op.mode == Interpolation::Nearest) return node.add(op, inputs);
  inputs[0] = node.exactly_as(DType::F32, inputs[0]);
  return node.as(dtype, node.add(op, inputs)(Function::Round));
}

/// Upsample, and Resize before opset 11.
Value by_scales(NodeImport& node) {
  const std::vector<float> given = node.reals("scales");
  const Value scales = given.empty() ? node.input(1) : node.constant(Tensor::of({std::ssize(given)}, given));
  const std::optional<Tensor> known = node.builder().contents(scales);
  bool may_shrink = !known;
  for (std::int64_t i = 0; known && i < known->size(); ++i) may_shrink |= known->real(i) < 1;
  const bool rounds_up = may_shrink && node.opset() == 10 && mode_of(node) == Interpolation::Nearest;
  return resized(node,
                 {.mode = mode_of(node),
                  .coordinates = Coordinates::Asymmetric,
                  .rounding = rounds_up ? Rounding::CeilIfShrinking : Rounding::Floor},
                 {node.input(0), {}, scales});
}

Value resize(NodeImport& node) {
  if (node.opset() < 11) return by_scales(node);
  const ResizeDef op{
      .axes = node.small_integers("axes"),
      .mode = mode_of(node),
      .coordinates = node.choice<Coordinates>("coordinate_transformation_mode",
                                              {{"half_pixel", Coordinates::HalfPixel},
                                               {"half_pixel_symmetric", Coordinates::HalfPixelSymmetric},
                                               {"pytorch_half_pixel", Coordinates::PytorchHalfPixel},
                                               {"align_corners", Coordinates::AlignCorners},
                                               {"asymmetric", Coordinates::Asymmetric},
                                               {"tf_half_pixel_for_nn", Coordinates::TfHalfPixel},
                                               {"tf_crop_and_resize", Coordinates::CropAndResize}}),
      .rounding = node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::PreferFloor},
                                                         {"round_prefer_ceil", Rounding::PreferCeil},
                                                         {"floor", Rounding::Floor},
                                                         {"ceil", Rounding::Ceil}}),
      .border = node.flag("exclude_outside") ? Border::Exclude : Border::Clamp,
      .aspect = node.choice<Aspect>("keep_aspect_ratio_policy", {{"stretch", Aspect::Stretch},
                                                                 {"not_larger", Aspect::NotLarger},
                                                                 {"not_smaller", Aspect::NotSmaller}}),
      .antialias = node.flag("antialias"),
      .cubic_coefficient = node.real("cubic_coeff_a", ResizeDef{}.cubic_coefficient),
      .extrapolation = node.real("extrapolation_value", 0)};
  const Value region = op.coordinates == Coordinates::CropAndResize ? Value{node.input(1)} : Value{};
  return resized(node, op, {node.input(0), node.optional_input(3), node.optional_input(2), region});
}

Value grid_sample(NodeImport& node) {
  const GridSampleDef op{
      .mode = node.choice<Interpolation>("mode", {{"linear", Interpolation::Linear},
                                                  {"bilinear", Interpolation::Linear},
                                                  {"nearest", Interpolation::Nearest},
                                                  {"cubic", Interpolation::Cubic},
                                                  {"bicubic", Interpolation::Cubic}}),
      .border = node.choice<SampleBorder>("padding_mode", {{"zeros", SampleBorder::Zero},
                                                           {"border", SampleBorder::Clamp},
                                                           {"reflection", SampleBorder::Reflect}}),
      .align_corners = node.flag("align_corners")};
  return node.add(op, node.inputs());
}

Value roi_align(NodeImport& node) {
  PyramidRoiAlignDef op = roi_align_attributes(node);
  op.scales = {node.real("spatial_scale", 1)};
  return node.add(op, {node.input(1), node.input(2), {}, node.input(0)});
}

}  // namespace

PyramidRoiAlignDef roi_align_attributes(const NodeImport& node) {
  return {.pooled_h = node.small_integer("output_height", 1),
          .pooled_w = node.small_integer("output_width", 1),
          .aligned =
              node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                                      {{"half_pixel", true}, {"output_half_pixel", false}}),
          .sampling_ratio = node.small_integer("sampling_ratio", 0),
          .maximum = node.choice<bool>("mode", {{"avg", false}, {"max", true}})};
}

void add_resize_converters(Converters& converters) {
  converters.insert(
      {{"Resize", resize}, {"Upsample", by_scales}, {"GridSample", grid_sample}, {"RoiAlign", roi_align}});
}

}  // namespace clarinet::importer
