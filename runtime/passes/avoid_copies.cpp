#include <algorithm>

#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

bool is_slice(const Node* node) { return node != nullptr && node->op.AsSlice() != nullptr; }

/// Where a Slice starts, if it takes neighbours on this axis and all of the others.
std::optional<ops::Dim> start_of(const Graph& graph, const Node& slice, int axis) {
  const ops::Layout whole = ops::Layout::row_major(graph.value(slice.inputs[0]).shape);
  const std::optional<ops::Layout> place = slice.def->view(graph.view(slice), whole);
  if (!place || whole.pitches[axis] == 0) return std::nullopt;
  const ops::Dim start = floor_div(place->offset, whole.pitches[axis]);
  const ops::Layout wanted = whole.sliced(axis, start, place->shape[axis]);
  return place->shape == wanted.shape && place->same_places(wanted) ? std::optional{start} : std::nullopt;
}

/// How far a Concat rolls the tensor that both its inputs are slices of, if that is all it does.
std::optional<std::int64_t> roll_of(const Graph& graph, const Node& concat, int axis) {
  const Node* tail = graph.producer(concat.inputs[0]);
  const Node* head = graph.producer(concat.inputs[1]);
  if (!is_slice(tail) || !is_slice(head) || tail->inputs[0] != head->inputs[0]) return std::nullopt;
  const ops::Dim& moved = graph.value(concat.inputs[0]).shape[axis];
  const ops::Dim& rest = graph.value(concat.inputs[1]).shape[axis];
  if (!moved.fixed() || moved + rest != graph.value(tail->inputs[0]).shape[axis] ||
      start_of(graph, *tail, axis) != rest || start_of(graph, *head, axis) != ops::Dim{0})
    return std::nullopt;
  return moved.value();
}

}  // namespace

std::optional<Edit> flatten_channels_last(const Graph& graph, const Node& node) {
  const schema::MatMulDef* product = node.op.AsMatMul();
  const Node* flatten = product == nullptr ? nullptr : sole_producer(graph, node.inputs[0]);
  if (flatten == nullptr || (flatten->op.AsFlatten() == nullptr && flatten->op.AsReshape() == nullptr))
    return std::nullopt;
  const ops::Value& map = graph.value(flatten->inputs[0]);
  const ops::Value& weights = graph.value(node.inputs[1]);
  const Node* source = graph.producer(flatten->inputs[0]);
  if (source == nullptr || source->def->view != nullptr || map.rank() != 4 || !weights.is_constant ||
      weights.rank() != 2) {
    return std::nullopt;
  }
  const ops::Dim pixels = map.shape[2] * map.shape[3];
  const ops::Dim& channels = map.shape[1];
  if (!pixels.fixed() || !channels.fixed() || pixels.value() < 2 || channels.value() < 2 ||
      graph.value(node.inputs[0]).shape != ops::Dims{map.shape[0], channels * pixels}) {
    return std::nullopt;
  }

  Edit edit{graph, node};
  Node permuted = node;
  const ValueId last = edit.compute(schema::TransposeDef{.order = {0, 2, 3, 1}}, {flatten->inputs[0]});
  permuted.inputs[0] = edit.compute(schema::FlattenDef{}, {last});
  const Shape split = product->transpose_b ? Shape{-1, channels.value(), pixels.value()}
                                           : Shape{channels.value(), pixels.value(), -1};
  const schema::TransposeDef swap{.order =
                                      product->transpose_b ? std::vector{0, 2, 1} : std::vector{1, 0, 2}};
  permuted.inputs[1] =
      edit.reshape(edit.compute(swap, {edit.reshape(node.inputs[1], split)}), ops::to_shape(weights.shape));
  return edit.remove(*flatten).add(std::move(permuted));
}

std::optional<Edit> drop_expand(const Graph& graph, const Node& node) {
  if (node.def->as_step == nullptr || node.inputs.size() != 2) return std::nullopt;
  for (const int side : {0, 1}) {
    const Node* expand = graph.producer(node.inputs[side]);
    if (expand == nullptr || expand->op.AsExpand() == nullptr ||
        graph.value(node.inputs[1 - side]).shape != graph.value(node.outputs[0]).shape) {
      continue;
    }
    Node direct = node;
    direct.inputs[side] = expand->inputs[0];
    return Edit{graph, node}.add(std::move(direct));
  }
  return std::nullopt;
}

std::optional<Edit> extend_earlier_concat(const Graph& graph, const Node& node) {
  const schema::ConcatDef* op = node.op.AsConcat();
  if (op == nullptr || graph.origin(node.outputs[0]) != Origin::Device) return std::nullopt;
  for (const Node* other : graph.readers(node.inputs[0])) {
    const auto shared = std::ssize(other->inputs);
    if (other->op.AsConcat() == nullptr || other->op.AsConcat()->axis != op->axis || shared < 2 ||
        shared >= std::ssize(node.inputs) ||
        !std::equal(other->inputs.begin(), other->inputs.end(), node.inputs.begin()) ||
        !graph.comes_before(*other, node))
      continue;
    Node extended = node;
    extended.inputs.erase(extended.inputs.begin() + 1, extended.inputs.begin() + shared);
    extended.inputs[0] = other->outputs[0];
    return Edit{graph, node}.add(std::move(extended));
  }
  return std::nullopt;
}

std::optional<Edit> gather_only_slice(const Graph& graph, const Node& node) {
  const Node* gather = is_slice(&node) ? graph.producer(node.inputs[0]) : nullptr;
  if (gather == nullptr || gather->op.AsGather() == nullptr ||
      graph.origin(node.inputs[0]) != Origin::Device || graph.is_returned(node.inputs[0]) ||
      !std::ranges::all_of(graph.readers(node.inputs[0]), is_slice))
    return std::nullopt;
  const ops::Value& indices = graph.value(gather->inputs[1]);
  if (!indices.is_constant || !indices.data || indices.rank() != 1) return std::nullopt;
  const ops::Dims& shape = graph.value(node.outputs[0]).shape;
  const int axis = ops::checked_axis(gather->op.AsGather()->axis, shape.size());
  const std::optional<ops::Dim> start = start_of(graph, node, axis);
  if (!start || !start->fixed() || !shape[axis].fixed() || shape[axis] == 0) return std::nullopt;
  Edit edit{graph, node};
  const ValueId own = edit.constant(indices.data->cropped(0, start->value(), shape[axis].value()).clone());
  return edit.add(make_node(node.name, gather->op, {gather->inputs[0], own}, node.outputs));
}

std::optional<Edit> join_roll(const Graph& graph, const Node& node) {
  const schema::ConcatDef* op = node.op.AsConcat();
  if (op == nullptr || node.inputs.size() != 2 || graph.origin(node.outputs[0]) != Origin::Device)
    return std::nullopt;
  const ops::Dims& shape = graph.value(node.outputs[0]).shape;
  const int axis = ops::checked_axis(op->axis, shape.size());
  const std::optional<std::int64_t> shift = roll_of(graph, node, axis);
  if (!shift) return std::nullopt;
  ValueId source = graph.producer(node.inputs[0])->inputs[0];
  Shape pads(2 * shape.size());
  const Node* earlier = graph.producer(source);
  if (earlier != nullptr && earlier->op.AsPad() != nullptr &&
      earlier->op.AsPad()->mode == schema::PadMode::Wrap && graph.value(earlier->inputs[0]).shape == shape &&
      graph.value(earlier->inputs[1]).is_constant) {
    pads = ops::to_shape(graph.value(earlier->inputs[1]).sizes());
    source = earlier->inputs[0];
  }
  pads[axis] += *shift;
  pads[shape.size() + axis] -= *shift;
  Edit edit{graph, node};
  const ValueId amounts = edit.integers(pads);
  return edit.add(make_node(node.name, Builder::to_union(schema::PadDef{.mode = schema::PadMode::Wrap}),
                            {source, amounts}, node.outputs));
}

}  // namespace clarinet::runtime
