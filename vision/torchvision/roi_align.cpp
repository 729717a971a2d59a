// torchvision's MultiScaleRoIAlign: each level aligns its own boxes, and scatters them into the result.
#include <numbers>

#include "vision/torchvision/boxes.hpp"

namespace clarinet::vision {
namespace {

using namespace schema;

/// RoiAlign over rows of an image index and a box.
Pattern aligned(const Pattern& regions, Slot& map) {
  return node<PyramidRoiAlignDef>({term(Form::Part, {regions}, {5, 1, 5}),
                                   term(Form::ToInteger, {column(regions, 0, 5)}), nothing(), map},
                                  [](const PyramidRoiAlignDef& op) {
                                    return op.preset == RoiPreset::Torchvision && op.scales.size() == 1 &&
                                           !op.box_order && !op.normalized && !op.level_rule && !op.sampling;
                                  });
}

Pattern of_first_image(Slot& boxes) {
  return term(Form::Interleave, {term(Form::Fill, {0, anything()}), boxes}, {1, 4});
}

Replacement pooled(Recognition& out, const PyramidRoiAlignDef& op, const Use& boxes,
                   const std::vector<Use>& maps) {
  auto [inputs, count] = out.rows_of({boxes});
  inputs.insert(inputs.end(), {count ? out.counted(boxes)->images : Use{}, {}});
  inputs.append_range(maps);
  return {out.add(op, inputs), count};
}

Replacement over_levels(Recognition& out, const Use& root) {
  // From the coarsest level to the finest.
  std::vector<Use> scatters;
  for (Use rest = root; rest.is(Op::ScatterElements); rest = rest->arguments[0]) {
    constexpr std::size_t most_levels = 12;
    if (scatters.size() == most_levels) return {};
    scatters.push_back(rest);
  }
  Slot boxes;
  Slot canonical_size;
  Slot canonical_level;
  Slot finest;
  Slot coarsest;
  const Pattern extent = term(Function::Sqrt, {side(boxes, 0) * side(boxes, 1)}) / number(canonical_size);
  const Pattern octave = term(Function::Log, {extent}) / std::numbers::ln2 + number(canonical_level) + 1e-6;
  const Pattern clamped =
      term(Function::Clip, {term(Function::Floor, {octave}), number(finest), number(coarsest)});
  const Pattern levels = term(Form::ToInteger, {clamped}) - number(finest);

  PyramidRoiAlignDef op;
  std::vector<Use> maps;
  for (std::size_t level = 0; level < scatters.size(); ++level) {
    Slot map;
    Slot result;
    const Pattern own = non_zero(term(Function::Equal, {levels, static_cast<double>(level)}));
    const Pattern scatter = node<ScatterElementsDef>(
        {level == 0 ? term(Form::Fill, {0, anything()}) : anything(), term(Form::Stretch, {own}),
         aligned(rows(of_first_image(boxes), own, 5), map).into(result)},
        [](const ScatterElementsDef& each) { return each.axis == 0 && each.update == Update::Replace; });
    if (!scatter.matches(scatters[scatters.size() - 1 - level])) return {};
    const PyramidRoiAlignDef& own_op = *result->node->op.AsPyramidRoiAlign();
    const auto sampling_of = [](const PyramidRoiAlignDef& each) {
      return std::tie(each.pooled_h, each.pooled_w, each.aligned, each.sampling_ratio, each.maximum);
    };
    if (level == 0) op = own_op;
    if (sampling_of(op) != sampling_of(own_op)) return {};
    // A map past the coarsest level gets no box.
    if (std::cmp_greater(level, coarsest.whole() - finest.whole())) continue;
    if (level > 0) op.scales.push_back(own_op.scales[0]);
    maps.push_back(map);
  }
  if (std::ssize(maps) != coarsest.real() - finest.real() + 1 ||
      canonical_level.whole() != canonical_level.real() || boxes.shape().size() != 2 ||
      root.shape()[0] != boxes.shape()[0])
    return {};
  op.min_level = finest.whole();
  op.canonical_size = canonical_size.real();
  op.canonical_level = canonical_level.whole();
  return pooled(out, op, boxes, maps);
}

}  // namespace

Replacement roi_align(Recognition& out, const Use& root) {
  if (root.is(Op::ScatterElements)) return over_levels(out, root);
  Slot boxes;
  Slot map;
  if (!root.is(Op::PyramidRoiAlign) || !aligned(of_first_image(boxes), map).matches(root) ||
      boxes.shape().size() != 2)
    return {};
  return pooled(out, *root->node->op.AsPyramidRoiAlign(), boxes, {map});
}

}  // namespace clarinet::vision
