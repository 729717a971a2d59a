#include "ops/core/op.hpp"
#include "ops/core/window.hpp"

namespace clarinet::ops {
namespace {

/// Either form, as offsets and sizes.
struct Box {
  std::vector<int> offsets;
  Dims sizes;

  explicit Box(const NodeView& node) {
    const auto& op = node.attributes<schema::CropDef>();
    const Dims& whole = node.input(0).shape;
    const bool by_size = !op.size.empty();
    require(by_size ? op.lower.empty() && op.upper.empty() : op.offsets.empty(),
            "found parts of both forms, expected size with offsets, or lower with upper");
    offsets = by_size ? per_axis("offsets", op.offsets, whole.size(), 0)
                      : per_axis("lower", op.lower, whole.size(), 0);
    const std::vector<int> given = by_size            ? per_axis("size", op.size, whole.size(), 1)
                                   : op.upper.empty() ? offsets
                                                      : per_axis("upper", op.upper, whole.size(), 0);
    for (std::size_t axis = 0; axis < whole.size(); ++axis) {
      sizes.push_back(by_size ? given[axis] : whole[axis] - offsets[axis] - given[axis]);
      const std::int64_t needed = std::int64_t{offsets[axis]} + given[axis] + (by_size ? 0 : 1);
      node.expect(0, !below(whole[axis], needed), "at least {} on axis {} to hold the crop", needed, axis);
    }
  }
};

std::vector<TensorType> infer(const NodeView& node) { return {{node.input(0).dtype, Box{node}.sizes}}; }

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Box box{node};
  copy_by_coordinate(data_of(node, 0), outputs[0], [&](Shape at) {
    for (std::size_t axis = 0; axis < at.size(); ++axis) at[axis] += box.offsets[axis];
    return at;
  });
}

std::optional<Layout> view(const NodeView& node, const Layout& input) {
  const Box box{node};
  Layout layout = input;
  for (int axis = 0; axis < std::ssize(box.sizes); ++axis)
    layout = layout.sliced(axis, box.offsets[axis], box.sizes[axis]);
  return layout;
}

}  // namespace

DEFINE_OPERATOR(Crop) { return {.semantics = {infer, reference}, .flow = Flow::Copies, .view = view}; }

}  // namespace clarinet::ops
