#include <algorithm>

#include "runtime/passes/rules.hpp"

namespace clarinet::rules {

using namespace schema;

std::optional<Dim> slice_start(const Use& slice, int axis) {
  const ops::Layout whole = ops::Layout::row_major(slice.input(0).shape());
  const std::optional<ops::Layout> place = slice.node()->def->view(slice.graph->view(*slice.node()), whole);
  if (!place || whole.pitches[axis] == 0) return std::nullopt;
  const Dim start = floor_div(place->offset, whole.pitches[axis]);
  const ops::Layout wanted = whole.sliced(axis, start, place->shape[axis]);
  return place->shape == wanted.shape && place->same_places(wanted) ? std::optional{start} : std::nullopt;
}

Edit flatten_channels_last(Rewriter& out, const Use& root) {
  Slot map;
  Slot weights;
  if (!made_by({Op::MatMul}, {made_by({Op::Flatten, Op::Reshape}, {map}).used_once(), constant(weights)})
           .matches(root) ||
      map.node() == nullptr || map.node()->def->view != nullptr || map.value().rank() != 4 ||
      weights.value().rank() != 2)
    return {};
  const Dims shape = map.shape();
  if (!ops::all_fixed({shape[1], shape[2] * shape[3]})) return {};
  const std::int64_t channels = shape[1].value();
  const std::int64_t pixels = (shape[2] * shape[3]).value();
  if (pixels < 2 || channels < 2 || root.input(0).shape() != Dims{shape[0], channels * pixels}) return {};
  const Use flat = out.add(FlattenDef{}, {out.add(TransposeDef{.order = {0, 2, 3, 1}}, {map})});
  const Use swapped =
      root.attributes<MatMulDef>().transpose_b
          ? out.add(TransposeDef{.order = {0, 2, 1}}, {out.reshape(weights, {-1, channels, pixels})})
          : out.add(TransposeDef{.order = {1, 0, 2}}, {out.reshape(weights, {channels, pixels, -1})});
  return out.add_like(*root.node(), {flat, out.reshape(swapped, ops::to_shape(weights.shape()))});
}

Edit drop_expand(Rewriter& out, const Use& root) {
  if (root.node()->def->as_step == nullptr || root.node()->inputs.size() != 2) return {};
  for (const int side : {0, 1}) {
    std::vector inputs{root.input(0), root.input(1)};
    if (!made_by({Op::Expand}).matches(inputs[side]) || inputs[1 - side].shape() != root.shape()) continue;
    inputs[side] = inputs[side].input(0);
    return out.add_like(*root.node(), inputs);
  }
  return {};
}

Edit extend_earlier_concat(Rewriter& out, const Use& root) {
  const Pattern concat = made_by({Op::Concat});
  if (!concat.matches(root) || out.graph.origin(root.id) != Origin::Device) return {};
  Node node = *root.node();
  for (const Node* other : out.graph.readers(node.inputs[0])) {
    const Use earlier = out.use(other->outputs[0]);
    const auto shared = std::ssize(other->inputs);
    if (!concat.matches(earlier) ||
        earlier.attributes<ConcatDef>().axis != root.attributes<ConcatDef>().axis || shared < 2 ||
        shared >= std::ssize(node.inputs) ||
        !std::equal(other->inputs.begin(), other->inputs.end(), node.inputs.begin()) ||
        !out.graph.comes_before(*other, *root.node()))
      continue;
    node.inputs.erase(node.inputs.begin() + 1, node.inputs.begin() + shared);
    node.inputs[0] = earlier.id;
    return out.add_all(node)[0];
  }
  return {};
}

Edit rejoin_slices(Rewriter& out, const Use& root) {
  if (!made_by({Op::Concat}).matches(root) || out.graph.origin(root.id) != Origin::Device) return {};
  const int axis = ops::checked_axis(root.attributes<ConcatDef>().axis, root.shape().size());
  Node node = *root.node();
  for (std::size_t first = 0; first < node.inputs.size(); ++first) {
    if (!made_by({Op::Slice}).matches(root.input(first))) continue;
    const Use whole = root.input(first).input(0);
    Dim covered = 0;
    for (std::size_t i = first; i < node.inputs.size(); ++i) {
      const Use part = root.input(i);
      if (!made_by({Op::Slice}).matches(part) || part.input(0).id != whole.id ||
          slice_start(part, axis) != covered)
        break;
      covered = covered + part.shape()[axis];
      if (covered != whole.shape()[axis]) continue;
      node.inputs.erase(node.inputs.begin() + static_cast<std::ptrdiff_t>(first) + 1,
                        node.inputs.begin() + static_cast<std::ptrdiff_t>(i) + 1);
      node.inputs[first] = whole.id;
      return out.add_all(node)[0];
    }
  }
  return {};
}

Edit gather_only_slice(Rewriter& out, const Use& root) {
  Slot indices;
  Slot gathered;
  const auto is_slice = [&](const Node* reader) {
    return made_by({Op::Slice}).matches(out.use(reader->outputs[0]));
  };
  if (!made_by({Op::Slice}, {made_by({Op::Gather}, {anything(), constant(indices)}).into(gathered)})
           .matches(root) ||
      out.graph.origin(gathered.id) != Origin::Device || out.graph.is_returned(gathered.id) ||
      !std::ranges::all_of(out.graph.readers(gathered.id), is_slice) || indices.value().rank() != 1)
    return {};
  const int axis = ops::checked_axis(gathered.attributes<GatherDef>().axis, root.shape().size());
  const Dim count = root.shape()[axis];
  const std::optional<Dim> start = slice_start(root, axis);
  if (!start || !start->fixed() || !count.fixed() || count == 0) return {};
  const Tensor own = indices.value().data->cropped(0, start->value(), count.value()).clone();
  return out.add(gathered.node()->op, {gathered.input(0), out.constant(own)});
}

Edit join_roll(Rewriter& out, const Use& root) {
  Slot tail;
  Slot head;
  if (!made_by({Op::Concat}, {made_by({Op::Slice}).into(tail), made_by({Op::Slice}).into(head)})
           .matches(root) ||
      root.node()->inputs.size() != 2 || out.graph.origin(root.id) != Origin::Device)
    return {};
  const int axis = ops::checked_axis(root.attributes<ConcatDef>().axis, root.shape().size());
  Use source = tail.input(0);
  const Dim shift = tail.shape()[axis];
  if (source.id != head.input(0).id || !shift.fixed() || root.shape()[axis] != source.shape()[axis] ||
      slice_start(tail, axis) != head.shape()[axis] || slice_start(head, axis) != Dim{0})
    return {};
  Shape pads(2 * root.shape().size());
  Slot earlier_pads;
  if (made_by({Op::Pad}, {anything(), constant(earlier_pads)}).matches(source) &&
      source.attributes<PadDef>().mode == PadMode::Wrap && source.input(0).shape() == root.shape()) {
    pads = ops::to_shape(earlier_pads.value().sizes());
    source = source.input(0);
  }
  pads[axis] += shift.value();
  pads[root.shape().size() + axis] -= shift.value();
  return out.add(PadDef{.mode = PadMode::Wrap}, {source, out.integers(pads)});
}

}  // namespace clarinet::rules
