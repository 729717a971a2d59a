// What torchvision does for each detection after its heads: choosing and pasting masks, and finding
// keypoints.
#include <limits>

#include "vision/torchvision/boxes.hpp"

namespace clarinet::vision {
namespace {

using namespace schema;

/// The row of a tensor that a Loop's iteration works on.
Pattern this_iteration(const Pattern& x) {
  return term(Form::Rows, {x, term(Form::Iteration, {})}).such_that([](const Use& use) {
    return use->made.shape().size() + 1 == use->arguments[0].shape().size();
  });
}

/// PyTorch's interpolate, to a height and a width.
Pattern resized(const Pattern& x, const Pattern& sizes, Interpolation mode) {
  return node<ResizeDef>({x, term(Form::Join, {anything(), sizes})},
                         [mode](const ResizeDef& op) {
                           return op.mode == mode && op.axes.empty() &&
                                  op.coordinates == Coordinates::HalfPixel && op.border == Border::Clamp &&
                                  op.aspect == Aspect::Stretch && !op.antialias &&
                                  op.cubic_coefficient == ResizeDef{}.cubic_coefficient;
                         })
      .such_that([](const Use& use) {
        const Dims shape = use->arguments[0].shape();
        return shape.size() == 4 &&
               use->arguments[1]->arguments[0].value().elements == Dims{shape[0], shape[1]};
      });
}

Pattern along(const Pattern& x, const Pattern& indices, int axis) {
  return node<GatherDef>({x, indices}, [axis](const GatherDef& op) { return op.axis == axis; });
}

Pattern sliced(const Pattern& x, int axis, const Pattern& start, const Pattern& end) {
  return term(Op::Slice, {x, start, end, static_cast<double>(axis), 1});
}

/// The first place of each row's largest value, as the importer lowers ArgMax.
Pattern place_of_largest(const Pattern& x) {
  const Pattern is_best =
      term(Function::Or, {term(Function::Equal, {x, term(Form::Largest, {x})}), term(Function::IsNan, {x})});
  const Pattern places = term(Form::ToInteger, {term(Op::Iota, {anything()})});
  return term(Form::ToInteger,
              {term(Form::Least, {term(Op::Where, {is_best, places, std::numeric_limits<int>::max()})})});
}

/// Whether a Loop runs once for each row of maps [R,C,H,W] and of boxes [R,4], all from outside it.
bool is_per_box(const Recognition& out, const Use& loop, const Use& maps, const Use& boxes) {
  const Dims shape = maps.shape();
  return maps.graph == &out.graph && boxes.graph == &out.graph && shape.size() == 4 &&
         ops::all_fixed({shape.begin() + 1, shape.end()}) && boxes.shape() == Dims{shape[0], 4} &&
         maps.value().dtype == DType::F32 && size(shape[0]).matches(loop->arguments[0]);
}

}  // namespace

Replacement selected_masks(Recognition& out, const Use& root) {
  Slot logits;
  Slot labels;
  if (!root.is(Form::Rows) || !term(Function::Sigmoid, {logits}).matches(root->arguments[0])) return {};
  const Dims shape = logits.shape();
  if (shape.size() != 4 || shape[2] * shape[3] != root->numbers[0] ||
      !(labels + range(shape[0]) * size(shape[1])).matches(root->arguments[1]) ||
      labels.shape() != Dims{shape[0]})
    return {};
  // Only a suppression's labels are sure to be among the classes.
  const auto [values, count] = out.rows_of({logits, labels});
  if (!count || out.counted(labels)->role != Role::Labels) return {};
  const Use masks = out.add(Function::Sigmoid, {out.add(SelectMasksDef{}, values)});
  return {out.reshaped(masks, root.shape(), true), count, Role::Masks};
}

Replacement pasted_masks(Recognition& out, const Use& root) {
  if (!root.is(Form::Stack) || root.shape().size() != 3) return {};
  Slot masks;
  Slot boxes;
  Slot growth;
  // The image's width and height.
  std::array<Slot, 2> limits;
  const auto centre = [&](int axis) { return (column(boxes, axis + 2) + column(boxes, axis)) * 0.5; };
  const auto reach = [&](int axis) { return side(boxes, axis) * 0.5 * number(growth); };
  const Pattern box = this_iteration(term(
      Form::ToInteger,
      {columns({centre(0) - reach(0), centre(1) - reach(1), centre(0) + reach(0), centre(1) + reach(1)})}));
  const auto of_two = [](Form form, const Pattern& a, const Pattern& b) {
    return term(form, {term(Form::Join, {a, b})});
  };
  const auto extent = [&](int axis) { return of_two(Form::Largest, side(box, axis) + 1, 1); };
  const auto first = [&](int axis) { return of_two(Form::Largest, column(box, axis), 0); };
  const auto end = [&](int axis) { return of_two(Form::Least, column(box, axis + 2) + 1, limits[axis]); };
  const auto inside = [&](const Pattern& x, int axis) {
    return sliced(x, 1 - axis, first(axis) - column(box, axis), end(axis) - column(box, axis));
  };
  const auto zeros = [](const Pattern& height, const Pattern& width) {
    return term(Form::Fill, {0, term(Form::Join, {height, width})});
  };

  const Pattern border = anything().such_that(
      [](const Use& pads) { return pads.value().elements == Dims{0, 0, 1, 1, 0, 0, 1, 1}; });
  const Pattern bordered =
      node<PadDef>({masks, border}, [](const PadDef& op) { return op.mode == PadMode::Constant; });
  const Pattern stretched = along(
      along(
          resized(this_iteration(bordered), term(Form::Join, {extent(1), extent(0)}), Interpolation::Linear),
          0, 0),
      0, 0);
  const Pattern tall = term(Form::Join, {zeros(first(1), anything()), inside(inside(stretched, 1), 0),
                                         zeros(limits[1] - end(1), anything())});
  const Pattern wide = node<ConcatDef>(
      {zeros(anything(), first(0)), sliced(tall, 0, 0, limits[1]), zeros(anything(), limits[0] - end(0))},
      [](const ConcatDef& op) { return op.axis == 1; });
  if (!sliced(wide, 1, 0, limits[0]).matches(root->arguments[1]) || !is_per_box(out, root, masks, boxes))
    return {};
  const Shape shape = ops::to_shape({masks.shape()[1], masks.shape()[2], masks.shape()[3]});
  const auto mask_side = static_cast<double>(shape[1]);
  if (shape[0] != 1 || shape[1] != shape[2] || !Pattern{(mask_side + 2) / mask_side}.matches(growth))
    return {};
  const auto [values, count] = out.rows_of({masks, boxes});
  const Use pasted = out.add(PasteMasksDef{}, {values[0], values[1], out.vector_of({limits[1], limits[0]})});
  return {.value = out.add(SqueezeDef{.axes = {1}}, {pasted}),
          .count = count,
          .role = Role::Masks,
          .unpasted = values[0]};
}

Replacement keypoints(Recognition& out, const Use& root) {
  if (!root.is(Form::Stack) || root.shape().size() < 2 || !root.shape().back().fixed()) return {};
  const std::int64_t points = root.shape().back().value();
  Slot maps;
  Slot boxes;
  Slot stretched;
  Slot width;
  const auto extent = [&](int axis) {
    return term(Function::Clip, {side(boxes, axis), 1, std::numeric_limits<double>::infinity()});
  };
  const auto pixels = [&](int axis) { return this_iteration(term(Function::Ceil, {extent(axis)})); };
  const Pattern sizes = term(Form::ToInteger, {term(Form::Join, {pixels(1), pixels(0)})});
  const Pattern heat =
      along(resized(this_iteration(maps), sizes, Interpolation::Cubic), 0, 1).into(stretched);
  const Pattern place =
      place_of_largest(heat).such_that([&](const Use& use) { return use.count() == points; });
  const Pattern x = term(Function::Mod, {place, width});
  const Pattern y = term(Form::ToFloat, {(place - x) / width});
  const auto in_image = [&](const Pattern& pixel, int axis) {
    return (0.5 + pixel) * (this_iteration(extent(axis)) / pixels(axis)) +
           this_iteration(column(boxes, axis));
  };
  // The export takes every keypoint's row and column from every map, and then the diagonal of that cube.
  const Pattern scores = rows(along(along(heat, term(Form::ToInteger, {y}), 1), x, 2),
                              range(points) * size(points * points + points + 1), 1);
  const Pattern positions = term(
      Form::Join, {in_image(term(Form::ToFloat, {x}), 0), in_image(y, 1), term(Form::Fill, {1, anything()})});
  const bool gives_scores = root.shape().size() == 2;
  if (!(gives_scores ? scores : positions).matches(root->arguments[1]) ||
      !size(stretched->made.shape().back()).matches(width))
    return {};
  // The body sees the maps under other names for their sizes.
  const Use outer_maps = maps->made;
  if (!is_per_box(out, root, outer_maps, boxes) || outer_maps.shape()[1] != points) return {};
  const auto [values, count] = out.rows_of({outer_maps, boxes});
  const Use part = out.add(SliceDef{}, {out.add(KeypointsDef{}, values), out.integers({gives_scores ? 3 : 0}),
                                        out.integers({gives_scores ? 4 : 3}), out.integers({1})});
  return {out.reshaped(part, root.shape(), true), count, gives_scores ? Role::None : Role::Keypoints};
}

}  // namespace clarinet::vision
